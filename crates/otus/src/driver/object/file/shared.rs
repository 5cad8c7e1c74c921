//! A file's state, and the one way to change it.
//!
//! Every change is made in [`Shared::update`], which then launches the calls that are due, cancels
//! those that are unwanted, and releases a closed file once its last request is done.

use std::any::Any;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::requests::Requests;
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::backend::{Core, Driver, FILE_THREADS, OwnedOp, Registered, Wakeups};
use crate::driver::object::release_signal::ReleaseSignal;
use crate::driver::os::file::{File, Request};
use crate::scheduler::CancelCount;

pub(super) struct Shared {
    pub(super) core: Arc<Core>,
    /// By which it was opened, for a dump.
    pub(super) path: Option<PathBuf>,
    pub(super) cancels: CancelCount,
    pub(super) state: Lock<State>,
}

pub(super) struct State {
    /// `None` once released.
    pub(super) file: Option<Arc<File>>,
    pub(super) is_open: bool,
    /// The place in the registry, until the release.
    pub(super) key: Option<u32>,
    pub(super) requests: Requests,
    pub(super) release_signal: ReleaseSignal,
}

impl Shared {
    /// Changes the state, takes the steps that follow, and then wakes whom they concern.
    pub(super) fn update<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.update_into(&mut wakeups, change);
        wakeups.deliver(&self.core);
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
        let (requests, mut needs_runner) = (&mut state.requests, false);
        for id in std::mem::take(&mut requests.to_cancel) {
            if requests
                .unwanted_call(id)
                .is_some_and(|receipt| !Driver::cancel_operation(&self.core, receipt, wakeups))
            {
                requests.to_cancel.push(id);
                needs_runner = true;
            }
        }
        let mut refused = Vec::new();
        while let Some((id, request)) = requests.next_call(wakeups) {
            let call = Box::new(FileCall { file: self.clone(), id, request });
            match Driver::launch(&self.core, call, &FILE_THREADS, wakeups) {
                Ok(receipt) => requests.set_receipt(id, receipt),
                Err(call) => refused.extend((call as Box<dyn Any>).downcast::<FileCall>()),
            }
        }
        if let Some(key) = state.key.filter(|_| needs_runner || !refused.is_empty()) {
            refused.into_iter().for_each(|call| requests.after_call(call.id, call.request));
            Driver::resume_on_runner(&self.core, key);
        }
        requests.trim();
        if !state.is_open && requests.are_finished() {
            state.file = None;
            state.key.take().into_iter().for_each(|key| self.core.poller.registry.remove(key));
            state.release_signal.raise(wakeups);
        }
    }
}

impl Registered for Shared {
    fn name(&self) -> Option<String> {
        Some(self.path.as_ref().map_or("a file".to_owned(), |path| format!("the file {path:?}")))
    }

    fn queued_bytes(&self) -> usize {
        self.state.lock().requests.quota.queued
    }

    fn close(self: Arc<Self>) {
        self.update(|state, wakeups| {
            (state.is_open, state.requests.is_corked) = (false, false);
            state.requests.abort_all(Abort::Closed, wakeups);
        });
    }

    fn resume(self: Arc<Self>, wakeups: &mut Wakeups) {
        self.update_into(wakeups, |state, _| state.requests.is_corked = false);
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
