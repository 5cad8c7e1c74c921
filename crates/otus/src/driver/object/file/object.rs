//! A user's hold on a file. When the last is gone, the file closes.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;

use super::requests::Requests;
use super::shared::{Shared, State};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::backend::{Core, Driver, Gate, Registered};
use crate::driver::object::WaitClosed;
use crate::driver::object::quota::{Offer, Refusal};
use crate::driver::object::release_signal::ReleaseSignal;
use crate::driver::os::file::File;
use crate::scheduler::CancelCount;

#[derive(Clone)]
pub(crate) struct Object(Arc<Hold>);

struct Hold(Arc<Shared>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.update(|state, _| state.is_open = false);
    }
}

impl Object {
    pub(crate) fn new(
        core: &Arc<Core>,
        file: File,
        path: Option<PathBuf>,
        position: u64,
    ) -> io::Result<Self> {
        let state = State {
            file: Some(Arc::new(file)),
            is_open: false,
            key: None,
            requests: Requests::new(position, core.poller.file_backlog.clone()),
            release_signal: ReleaseSignal::default(),
        };
        let shared = Arc::new(Shared {
            core: core.clone(),
            path,
            cancels: CancelCount::default(),
            state: Lock::new(state),
        });
        shared.update(|state, _| {
            state.key = Some(core.poller.register(shared.clone())?);
            state.is_open = true;
            Ok(Self(Arc::new(Hold(shared.clone()))))
        })
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.shared().core
    }

    pub(crate) fn cancel(&self) {
        self.shared().update(|state, wakeups| {
            self.shared().cancels.add_one();
            state.requests.abort_all(Abort::Cancelled, wakeups);
        });
    }

    /// A check that fails once `cancel` has been called, for an operation of several steps.
    pub(crate) fn watch_cancels(&self) -> impl Fn() -> Result<(), Abort> + use<> {
        let (gate, shared) = (self.gate(), self.shared().clone());
        move || gate.check_cancels(Some(&shared.cancels))
    }

    pub(crate) fn close(&self) {
        self.shared().clone().close();
    }

    pub(crate) fn wait_closed(&self) -> WaitClosed {
        self.shared()
            .update(|state, _| state.release_signal.subscribe(self.core(), state.key.is_none()))
    }

    pub(in crate::driver) fn gate(&self) -> Gate {
        Gate::new(Some(&self.shared().cancels))
    }

    #[inline(never)]
    pub(in crate::driver) fn offer(
        &self,
        gate: Option<&Gate>,
        offer: Offer<'_>,
    ) -> Result<(), Refusal> {
        let Shared { core, cancels, .. } = &**self.shared();
        if core.origin.is_inherited() {
            return Err(Refusal::Failed(Abort::Inherited.into()));
        }
        self.shared().update(|state, _| {
            let key = state.key.filter(|_| state.is_open);
            if gate.is_some_and(|gate| !gate.lets_through(core, cancels)) {
                return Err(Refusal::NotNow);
            }
            let key = key.ok_or_else(|| Refusal::Failed(Abort::Closed.into()))?;
            let was_corked = state.requests.is_corked;
            if state.requests.enqueue(offer, &state.file)? {
                core.work_started();
            }
            if state.requests.is_corked && !was_corked {
                Driver::resume_after_batch(core, key);
            }
            Ok(())
        })
    }

    pub(crate) fn queued(&self) -> usize {
        self.shared().state.lock().requests.quota.queued
    }

    pub(crate) fn set_queue_limit(&self, limit: usize) {
        self.shared().update(|state, wakeups| {
            state.requests.quota.limit = limit;
            state.requests.accept_waiters(wakeups);
        });
    }

    /// Puts bytes back for the next streamed read.
    pub(crate) fn unread(&self, bytes: Bytes) {
        // Empty bytes may have an owner too, which must not be dropped under the lock.
        if !bytes.is_empty() {
            self.shared().update(|state, wakeups| state.requests.position.put_back(bytes, wakeups));
        }
    }

    /// The descriptor, for the length of one call.
    pub(crate) fn open_file(&self) -> io::Result<Arc<File>> {
        let state = self.shared().state.lock();
        state.file.clone().filter(|_| state.is_open).ok_or_else(|| Abort::Closed.into())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.open_file() {
            Ok(open) => open.file.fmt(f),
            Err(_) => f.write_str("closed"),
        }
    }
}
