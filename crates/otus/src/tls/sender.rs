//! What has been promised to the peer and has not gone out yet.
//!
//! It belongs to the connection, not to an operation, because a record that is left out or cut
//! short makes every later one unreadable. Whoever has the writing turn drives it.

use std::io;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use super::session::Session;
use crate::buf::Payload;
use crate::io::WriteStream;

/// The most plaintext that is encrypted ahead of the transport.
const PIECE: usize = 64 * 1024;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Sender<S: WriteStream> {
    flight: Option<S::WriteAll<Vec<u8>>>,
    /// A dropped write, and how much of it has been sealed.
    orphan: Option<(Payload, usize)>,
    phase: Phase<S::Shutdown>,
}

enum Phase<F> {
    Open,
    /// The closing alert is sealed.
    Notifying,
    ShuttingDown(F),
    Ended,
    Broken(io::ErrorKind, String),
}

impl<S: WriteStream> Sender<S> {
    pub(super) fn new() -> Self {
        Self { flight: None, orphan: None, phase: Phase::Open }
    }

    /// Encrypts the piece at `offset`, and gives its length.
    pub(super) fn seal(
        &self,
        session: &Mutex<Session>,
        payload: &Payload,
        offset: usize,
    ) -> io::Result<usize> {
        if !matches!(self.phase, Phase::Open) {
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, "TLS: a write after shutdown"));
        }
        lock(session).seal(&payload.slices(offset, PIECE))
    }

    pub(super) fn adopt(&mut self, payload: Payload, sealed: usize) {
        self.orphan = Some((payload, sealed));
    }

    /// Seals the closing alert, unless that has been done. Returns whether it did.
    pub(super) fn end(&mut self, session: &Mutex<Session>) -> bool {
        let is_open = matches!(self.phase, Phase::Open);
        if is_open {
            lock(session).protocol.send_close_notify();
            self.phase = Phase::Notifying;
        }
        is_open
    }

    /// Fails every later write.
    pub(super) fn give_up(&mut self, error: &io::Error) {
        *self = Self { phase: Phase::Broken(error.kind(), error.to_string()), ..Self::new() };
    }

    /// Ready once nothing is left to send.
    pub(super) fn poll_flush(
        &mut self,
        transport: &S,
        session: &Mutex<Session>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        if let Phase::Broken(kind, cause) = &self.phase {
            let message = format!("TLS: an earlier write failed: {cause}");
            return Poll::Ready(Err(io::Error::new(*kind, message)));
        }
        let result = ready!(self.send(transport, session, cx));
        Poll::Ready(result.inspect_err(|error| self.give_up(error)))
    }

    fn send(
        &mut self,
        transport: &S,
        session: &Mutex<Session>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            if let Some(flight) = &mut self.flight {
                ready!(Pin::new(flight).poll(cx))?;
                self.flight = None;
            }
            if let Some((payload, mut sealed)) = self.orphan.take()
                && sealed < payload.len()
            {
                sealed += self.seal(session, &payload, sealed)?;
                self.orphan = Some((payload, sealed));
            }
            let records = lock(session).take_records();
            match (records, &mut self.phase) {
                (Some(records), Phase::Open | Phase::Notifying) => {
                    self.flight = Some(transport.write_all(records));
                }
                (None, Phase::Notifying) => self.phase = Phase::ShuttingDown(transport.shutdown()),
                (_, Phase::ShuttingDown(shutdown)) => match ready!(Pin::new(shutdown).poll(cx)) {
                    // A peer that had closed answers the alert with a reset.
                    Err(error) if error.kind() != io::ErrorKind::NotConnected => {
                        return Poll::Ready(Err(error));
                    }
                    _ => self.phase = Phase::Ended,
                },
                _ => return Poll::Ready(Ok(())),
            }
        }
    }
}
