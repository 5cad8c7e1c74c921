//! A file's state, and the one way to change it.
//!
//! Every change is made in [`Shared::update`], which then launches the calls that are due, cancels
//! those that are unwanted, and releases a closed file once all that it has accepted is done.

use std::any::Any;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::requests::Requests;
use super::streamed::{Streamed, Surroundings};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::backend::{Core, Driver, FILE_THREADS, OwnedOp, Registered, Wakeups};
use crate::driver::object::release_signal::{Loss, ReleaseSignal};
use crate::driver::os::file::{File, Request};
use crate::driver::stream::Intake;
use crate::scheduler::CancelCount;

pub(super) struct Shared {
    pub(super) core: Arc<Core>,
    /// By which it was opened, for a dump.
    pub(super) path: Option<PathBuf>,
    /// A dump finds the file that a task waits for by the address of this.
    pub(super) cancels: CancelCount,
    /// It has a lock of its own, which may be taken under the file's.
    pub(super) intake: Arc<Intake>,
    pub(super) state: Lock<State>,
}

pub(super) struct State {
    /// The descriptor and the place in the registry, until the release.
    pub(super) attached: Option<(Arc<File>, u32)>,
    pub(super) is_open: bool,
    pub(super) requests: Requests,
    pub(super) streamed: Streamed,
    pub(super) release_signal: ReleaseSignal,
}

impl State {
    /// The descriptor and the key, for an operation that is new.
    pub(super) fn open(&self) -> Result<(&Arc<File>, u32), Abort> {
        let (file, key) = self.attached.as_ref().filter(|_| self.is_open).ok_or(Abort::Closed)?;
        Ok((file, *key))
    }
}

impl Shared {
    pub(super) fn open_file(&self) -> Result<Arc<File>, Abort> {
        Ok(self.state.lock().open()?.0.clone())
    }

    /// Changes the state, takes the steps that follow, and then wakes whom they concern.
    pub(super) fn update<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.update_into(&mut wakeups, change);
        wakeups.deliver_last(&self.core);
        result
    }

    fn update_into<R>(
        self: &Arc<Self>,
        wakeups: &mut Wakeups,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state, wakeups);
        self.advance(&mut state, wakeups);
        result
    }

    pub(super) fn advance(self: &Arc<Self>, state: &mut State, wakeups: &mut Wakeups) {
        let State { attached, requests, streamed, .. } = state;
        let Some((file, key)) = attached else { return };
        let (core, key) = (&self.core, *key);
        let mut refused = Vec::new();
        // A request that finishes may let the streamed side make another.
        loop {
            streamed.advance(&mut Surroundings { core, key, file, requests }, wakeups);
            if !requests.has_due() {
                break;
            }
            while let Some((id, request)) = requests.next_call(wakeups) {
                let call = Box::new(FileCall { file: self.clone(), id, request });
                match Driver::launch(core, call, &FILE_THREADS, wakeups) {
                    Ok(receipt) => requests.set_receipt(id, receipt),
                    Err(call) => refused.extend((call as Box<dyn Any>).downcast::<FileCall>()),
                }
            }
        }
        let mut to_cancel = std::mem::take(&mut requests.to_cancel);
        to_cancel.retain(|&id| {
            let receipt = requests.unwanted_call(id);
            receipt.is_some_and(|receipt| !Driver::cancel_operation(core, receipt, wakeups))
        });
        // Only a runner can do what is left.
        if !to_cancel.is_empty() || !refused.is_empty() {
            requests.to_cancel = to_cancel;
            for call in refused {
                requests.after_call(call.id, call.request);
            }
            Driver::resume_on_runner(core, key);
        }
        if !state.is_open && requests.are_finished() && streamed.is_idle() {
            self.release(state, key, wakeups);
        }
    }

    fn release(&self, state: &mut State, key: u32, wakeups: &mut Wakeups) {
        state.attached = None;
        if let Some(cause) = state.streamed.outbox.take_loss() {
            state.release_signal.note_loss(Loss::new(&self.core, cause, false), wakeups);
        }
        self.core.poller.registry.remove(key);
        state.release_signal.raise(wakeups);
    }

    /// Ends the operations that have futures. After [`Abort::Closed`], later ones fail too.
    pub(super) fn abort_all(self: &Arc<Self>, cause: Abort) {
        self.intake.abort_all(cause);
        self.update(|state, wakeups| {
            let streamed = &mut state.streamed;
            state.is_open &= cause != Abort::Closed;
            streamed.is_corked = false;
            streamed.outbox.abort_all(cause, streamed.is_held(), wakeups);
            state.requests.abort_all(cause);
        });
    }
}

impl Registered for Shared {
    fn name(&self) -> Option<String> {
        Some(self.path.as_ref().map_or("a file".to_owned(), |path| format!("the file {path:?}")))
    }

    fn queued_bytes(&self) -> usize {
        self.state.lock().streamed.outbox.unsent()
    }

    fn close(self: Arc<Self>) {
        self.abort_all(Abort::Closed);
    }

    fn let_go(self: Arc<Self>) {
        self.close();
    }

    fn is_delivering(&self) -> bool {
        let state = self.state.lock();
        !state.streamed.outbox.is_idle() || !state.requests.positioned_writes.is_empty()
    }

    fn resume(self: Arc<Self>, wakeups: &mut Wakeups) {
        self.update_into(wakeups, |state, _| state.streamed.is_corked = false);
    }
}

/// One system call of a request.
struct FileCall {
    file: Arc<Shared>,
    id: usize,
    request: Box<Request>,
}

impl OwnedOp for FileCall {
    fn native(&mut self) -> Option<&mut Request> {
        Some(&mut self.request)
    }

    fn perform(&mut self) -> io::Result<usize> {
        self.request.perform()
    }

    fn finish(self: Box<Self>, result: io::Result<usize>, wakeups: &mut Wakeups) {
        let Self { file, id, mut request } = *self;
        request.record(result);
        file.update_into(wakeups, |state, _| state.requests.after_call(id, request));
    }
}
