//! The protocol's state. Nothing here does I/O.

use std::io::{self, BufRead, IoSlice, Write};
use std::sync::Arc;

use rustls::IoState;

use super::collector::Collector;
use super::error::{failed, truncated};
use crate::buf::Chunk;
use crate::driver::Core;
use crate::driver::layer::Pieces;

/// The most that rustls takes from us at once.
const MOST_READ_AHEAD: usize = 4096;

pub(super) struct Session {
    pub(super) protocol: rustls::Connection,
    /// For its pool.
    core: Arc<Core>,
    end: Option<End>,
}

/// What follows the plaintext.
enum End {
    Clean,
    Cut,
    Failed(rustls::Error),
}

impl Session {
    pub(super) fn new(core: &Arc<Core>, mut protocol: rustls::Connection) -> Self {
        // The layer bounds it instead, by sealing a piece only when the last has gone.
        protocol.set_buffer_limit(None);
        Self { protocol, core: core.clone(), end: None }
    }

    /// Notes that the transport has ended.
    pub(super) fn cut(&mut self) {
        self.end.get_or_insert(End::Cut);
    }

    /// Decrypts what the transport has received, into as few chunks as it can.
    pub(super) fn open(&mut self, received: &[Chunk]) -> Pieces {
        let mut unread: usize = received.iter().map(|chunk| chunk.len()).sum();
        let (mut chunks, mut records) = (received.iter(), &[][..]);
        let mut plaintext = Pieces::new();
        let mut opened = Collector::new(&self.core, |bytes| plaintext.push(bytes));
        while unread > 0 && self.end.is_none() {
            while records.is_empty() {
                records = chunks.next().expect("some bytes are unread");
            }
            unread -= records.len();
            let state = match self.protocol.read_tls(&mut records) {
                Ok(_) => self.protocol.process_new_packets(),
                Err(_) => Err(rustls::InvalidMessage::MessageTooLarge.into()),
            };
            unread += records.len();
            let mut left = state.as_ref().map_or(0, IoState::plaintext_bytes_to_read);
            // rustls may hold the start of a record that the rest will complete.
            let later = if unread == 0 { 0 } else { unread + MOST_READ_AHEAD };
            let mut reader = self.protocol.reader();
            while let Ok(piece @ [_, ..]) = reader.fill_buf() {
                let len = piece.len();
                left = left.saturating_sub(len);
                opened.push(piece, left + later);
                reader.consume(len);
            }
            self.end = match state {
                Ok(state) => state.peer_has_closed().then_some(End::Clean),
                Err(error) => Some(End::Failed(error)),
            };
        }
        opened.finish_piece();
        plaintext
    }

    /// How the input ended, if no more plaintext will come.
    pub(super) fn end(&self) -> Option<io::Result<()>> {
        Some(match self.end.as_ref()? {
            End::Clean => Ok(()),
            End::Cut => Err(truncated()),
            End::Failed(_) => self.check(),
        })
    }

    /// Fails if the protocol has, which ends both directions.
    pub(super) fn check(&self) -> io::Result<()> {
        match &self.end {
            Some(End::Failed(error)) => Err(failed(error.clone())),
            _ => Ok(()),
        }
    }

    /// Encrypts, and gives the count. The records are numbered, so now they must all be sent.
    pub(super) fn seal(&mut self, plaintext: &[IoSlice<'_>]) -> io::Result<usize> {
        self.check()?;
        match self.protocol.writer().write_vectored(plaintext)? {
            0 => Err(io::ErrorKind::WriteZero.into()),
            count => Ok(count),
        }
    }

    /// Lends the records that wait to `send`, which gives how many bytes it took.
    pub(super) fn lend_records(
        &mut self,
        send: impl FnMut(&[IoSlice<'_>]) -> io::Result<usize>,
    ) -> io::Result<()> {
        struct Lent<F>(F);
        impl<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>> Write for Lent<F> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0(&[IoSlice::new(bytes)])
            }

            fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
                self.0(slices)
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        self.protocol.write_tls(&mut Lent(send)).map(drop)
    }

    /// The records that wait to be sent, in pieces.
    pub(super) fn take_records(&mut self) -> Pieces {
        let mut pieces = Pieces::new();
        let mut records = Collector::new(&self.core, |bytes| pieces.push(bytes));
        while self.protocol.wants_write() {
            self.protocol.write_tls(&mut records).expect("a collector takes every write");
        }
        records.finish_piece();
        pieces
    }
}
