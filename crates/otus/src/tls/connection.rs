//! What the clones and operations of one stream share. The sender outlives it while there is
//! something left to send.

use std::sync::{Arc, MutexGuard};

use super::overdue::Overdue;
use super::sender::{Sender, lock};
use super::session::Session;
use super::turns::Turns;
use crate::base::lock::Lock;
use crate::buf::Chunk;
use crate::driver::{Core, Gate};
use crate::executor::Handle;
use crate::io::Stream;
use crate::scheduler::CancelCount;

pub(super) struct Connection<S: Stream> {
    pub(super) sender: Arc<Sender<S>>,
    pub(super) readers: Turns,
    pub(super) overdue: Lock<Overdue>,
    pub(super) cancels: CancelCount,
}

impl<S: Stream> Connection<S> {
    pub(super) fn new(handle: Handle, transport: S, session: Session) -> Arc<Self> {
        let (readers, overdue, cancels) = Default::default();
        Arc::new(Self {
            sender: Sender::new(handle, transport, session),
            readers,
            overdue,
            cancels,
        })
    }

    pub(super) fn core(&self) -> &Arc<Core> {
        &self.sender.handle.core
    }

    pub(super) fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.sender.session)
    }

    pub(super) fn gate(&self) -> Gate {
        Gate::new(Some(&self.cancels))
    }

    pub(super) fn cancel(&self) {
        self.sender.hand_over(|outbox, deferred| {
            self.cancels.add_one();
            outbox.cancel_all(deferred);
        });
        self.readers.wake_all();
    }

    pub(super) fn unread(&self, bytes: bytes::Bytes) {
        // Empty bytes can have an owner too, whose drop must not run under the lock.
        if !bytes.is_empty() {
            self.session().unread(bytes);
            self.readers.wake_front();
        }
    }

    /// Decrypts what has been received, and sees that any answer of the protocol's own is sent.
    pub(super) fn absorb(&self, records: &[Chunk]) {
        let mut session = self.session();
        session.absorb(self.core(), records);
        if session.protocol.wants_write() {
            drop(session);
            self.sender.hand_over(|outbox, _| outbox.has_backlog = !outbox.has_failed());
        }
    }
}

impl<S: Stream> Drop for Connection<S> {
    fn drop(&mut self) {
        self.sender.release();
    }
}
