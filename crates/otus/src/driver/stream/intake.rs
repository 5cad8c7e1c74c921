//! The reading side of a stream that gets its input by polling something else, as TLS polls its
//! transport.
//!
//! The read that has the turn asks the [`Supplier`] for more. The supplier is given the intake as
//! its waker, so it does not matter which read asked it last.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;

use super::inbox::Inbox;
use super::overdue::Overdue;
use super::readers::Readers;
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::backend::{Core, Wakeups};
use crate::scheduler::CancelCount;

/// A user's hold on whatever fills an [`Intake`]. No lock of the intake's is held during these calls.
pub(crate) trait Supplier: Send + Sync {
    fn intake(&self) -> &Arc<Intake>;

    fn cancels(&self) -> &CancelCount;

    /// Is ready once it has called [`Intake::supply`]. A failure goes to one read.
    fn poll_supply(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// No read is left, so what `poll_supply` has started is to be dropped.
    fn stop_supplying(&self);
}

pub(crate) struct Intake {
    pub(super) core: Arc<Core>,
    pub(super) state: Lock<IntakeState>,
}

#[derive(Default)]
pub(super) struct IntakeState {
    pub(super) inbox: Inbox,
    pub(super) readers: Readers,
    /// The supplier was not ready, and has not said since that it may be.
    pub(super) awaits_supplier: bool,
    /// The [`most`](super::Consumer::most) of the read that asked it last.
    pub(super) most_wanted: usize,
    pub(super) is_closed: bool,
    /// All the bytes that have been supplied.
    pub(super) supplied: u64,
    pub(super) overdue: Overdue,
}

impl Intake {
    pub(crate) fn new(core: &Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core: core.clone(), state: Lock::default() })
    }

    /// Changes the state, and then wakes the read that has the turn if it can get on.
    pub(super) fn update<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut IntakeState, &mut Wakeups) -> R,
    ) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.update_into(&mut wakeups, change);
        wakeups.deliver_last(&self.core);
        result
    }

    /// Like `update`, for a caller that holds a lock of its own.
    pub(super) fn update_into<R>(
        self: &Arc<Self>,
        wakeups: &mut Wakeups,
        change: impl FnOnce(&mut IntakeState, &mut Wakeups) -> R,
    ) -> R {
        let state = &mut *self.state.lock();
        let result = change(state, wakeups);
        loop {
            let can_get_on = |need| !state.awaits_supplier || state.inbox.satisfies(need);
            if state.readers.need().is_some_and(can_get_on) {
                state.readers.wake_first(wakeups);
            }
            if !state.readers.watch_turn(&self.core, || Waker::from(self.clone()), wakeups) {
                break;
            }
        }
        if let Some(spent) = state.inbox.take_spent(!state.readers.is_empty()) {
            wakeups.discard(spent);
        }
        result
    }

    /// Adds chunks, of which none is empty or has an owner of a user's. With `end`, the stream ends cleanly after it, and for good if that is true.
    pub(crate) fn supply(
        self: &Arc<Self>,
        chunks: impl IntoIterator<Item = Bytes>,
        end: Option<bool>,
    ) {
        let mut wakeups = Wakeups::default();
        self.supply_into(chunks, end, &mut wakeups);
        wakeups.deliver_last(&self.core);
    }

    /// Like `supply`, for a caller that holds a lock of its own.
    pub(in crate::driver) fn supply_into(
        self: &Arc<Self>,
        chunks: impl IntoIterator<Item = Bytes>,
        end: Option<bool>,
        wakeups: &mut Wakeups,
    ) {
        self.update_into(wakeups, |state, _| {
            for bytes in chunks {
                state.supplied += bytes.len() as u64;
                state.inbox.push(bytes);
            }
            if let Some(is_final) = end {
                state.inbox.finish(None, is_final);
            }
            state.awaits_supplier = false;
        });
    }

    /// Like `supply`, for one chunk from a stream of the user's.
    pub(crate) fn supply_foreign(self: &Arc<Self>, bytes: Bytes) {
        self.update(|state, _| {
            state.supplied += bytes.len() as u64;
            state.inbox.push_foreign(bytes);
            state.awaits_supplier = false;
        });
    }

    pub(in crate::driver) fn most_wanted(&self) -> usize {
        self.state.lock().most_wanted
    }

    /// Puts bytes back for the next read.
    pub(crate) fn unread(self: &Arc<Self>, bytes: Bytes) {
        // Empty bytes can have an owner too, whose drop must not run under the lock.
        if !bytes.is_empty() {
            self.update(|state, _| state.inbox.unread_foreign(bytes));
        }
    }

    /// Ends the reads that have begun. After [`Abort::Closed`], later ones fail too.
    pub(crate) fn abort_all(self: &Arc<Self>, cause: Abort) {
        self.update(|state, wakeups| {
            state.is_closed |= cause == Abort::Closed;
            state.readers.abort_all(cause, state.inbox.satisfies(1), wakeups);
        });
    }
}

impl Wake for Intake {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.update(|state, _| state.awaits_supplier = false);
    }
}
