//! Work that no system call stands for, such as a look-up by a user's own name service.

use std::sync::Arc;
use std::task::Waker;

use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::backend::{Core, Registered, Wakeups};

/// Keeps `run` from returning, until it is dropped or the context is.
pub(crate) struct Outstanding(Arc<Shared>);

struct Shared {
    core: Arc<Core>,
    /// The place in the registry until it has ended, and whom to wake then.
    state: Lock<(Option<u32>, Option<Waker>)>,
}

impl Outstanding {
    pub(crate) fn new(core: &Arc<Core>) -> Result<Self, Abort> {
        let shared = Arc::new(Shared { core: core.clone(), state: Lock::default() });
        let mut state = shared.state.lock();
        state.0 = Some(core.poller.register(shared.clone())?);
        core.work_started();
        drop(state);
        Ok(Self(shared))
    }

    /// Fails if the context has been dropped, and otherwise has `waker` woken when it is.
    pub(crate) fn watch(&self, waker: &Waker) -> Result<(), Abort> {
        let waker = waker.clone();
        let mut state = self.0.state.lock();
        let (key, _replaced) = (state.0, state.1.replace(waker));
        drop(state);
        key.map(drop).ok_or(Abort::ContextDropped)
    }
}

impl Registered for Shared {
    fn close(self: Arc<Self>) {
        let (Some(key), waker) = std::mem::take(&mut *self.state.lock()) else { return };
        self.core.poller.registry.remove(key);
        let mut wakeups = Wakeups::default();
        wakeups.finish_work();
        waker.into_iter().for_each(|waker| wakeups.wake(waker));
        wakeups.deliver(&self.core);
    }
}

impl Drop for Outstanding {
    fn drop(&mut self) {
        let _unwoken = self.0.state.lock().1.take();
        self.0.clone().close();
    }
}
