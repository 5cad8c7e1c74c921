//! A session as the parts of a [`Layer`](crate::driver::layer::Layer), which does all the queuing and
//! waiting.

use std::io::{self, IoSlice};
use std::sync::{Arc, MutexGuard};
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;

use super::collector::LEAST_POOLED;
use super::session::Session;
use crate::base::grace;
use crate::base::mutex::Mutex;
use crate::buf::{BLOCK, Chunk};
use crate::driver::layer::{Encoder, Inlet, Pieces};
use crate::driver::stream::Intake;
use crate::io::{Chunks, ReadStream, Receiving};

pub(super) struct SharedSession(pub(super) Mutex<Session>);

impl SharedSession {
    pub(super) fn lock(&self) -> MutexGuard<'_, Session> {
        self.0.lock()
    }
}

impl Encoder for SharedSession {
    fn encode(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.lock().seal(slices)
    }

    fn encode_end(&self) {
        self.lock().protocol.send_close_notify();
    }

    fn has_output(&self) -> bool {
        self.lock().protocol.wants_write()
    }

    fn lend_output(&self, send: &dyn Fn(&[IoSlice<'_>]) -> io::Result<usize>) -> io::Result<()> {
        self.lock().lend_records(send)
    }

    fn take_output(&self) -> Pieces {
        self.lock().take_records()
    }
}

/// Decrypts what the transport receives.
pub(super) struct Opener<S: ReadStream> {
    pub(super) transport: Receiving<S>,
    pub(super) session: Arc<SharedSession>,
    /// A failure of the transport, which came behind records that have been supplied.
    pub(super) failure: Option<io::Error>,
}

impl<S: ReadStream> Inlet for Opener<S> {
    fn poll_supply(&mut self, intake: &Arc<Intake>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let end = self.session.lock().end();
        if let Some(end) = end {
            end?;
            intake.supply([], Some(true));
            return Poll::Ready(Ok(()));
        }
        self.failure.take().map_or(Ok(()), Err)?;
        let mut received = Ok(ready!(self.transport.poll_next(cx))?);
        let (mut records, mut len) = (SmallVec::<[Chunk; 4]>::new(), 0);
        // The transport cuts a large message wherever its own buffers end, so this also takes what
        // else it has at hand. A reader then gets fewer chunks, and answers with fewer calls.
        let has_ended = loop {
            match received {
                Ok(Some(chunk)) => {
                    len += chunk.len();
                    records.push(chunk);
                }
                Ok(None) => break true,
                Err(error) => {
                    self.failure = Some(error);
                    break false;
                }
            }
            if !(LEAST_POOLED..=BLOCK).contains(&len) || grace::is_overdue() {
                break false;
            }
            let Poll::Ready(next) = self.transport.poll_next(cx) else {
                Chunks::stop(&mut self.transport);
                break false;
            };
            received = next;
        };
        let mut session = self.session.lock();
        let plaintext = session.open(&records);
        if has_ended {
            session.cut();
        }
        drop(session);
        intake.supply(plaintext, None);
        Poll::Ready(Ok(()))
    }

    fn stop(&mut self) {
        Chunks::stop(&mut self.transport);
    }
}
