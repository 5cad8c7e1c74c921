//! Files, whose calls name an offset and cannot be waited for by readiness.
//!
//! A [`Request`] is one operation, with its buffer. It belongs to its future until the first poll,
//! and then to the file's [`State`], which lends it to a [`Flight`] for each system call. A flight
//! keeps the request and the descriptor until it lands, whatever becomes of the future.
//!
//! The position of streamed operations is kept here, not in the kernel. A read moves it only when
//! its result is taken, which is why a dropped read loses nothing.

mod flight;
mod operation;
mod options;
mod raw;
mod request;
mod send;
mod state;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io, mem};

use bytes::Bytes;
use slab::Slab;

pub(super) use flight::Flight;
pub(crate) use operation::Operation;
pub(crate) use options::Options;
pub(crate) use raw::Raw;
pub(crate) use request::{Action, Opening, Request};
#[cfg(windows)]
pub(super) use send::Part;
pub(crate) use send::{Excerpt, Sending};

use super::Core;
use super::wakeups::Wakeups;
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::unwind::for_all;
use state::State;

/// A context's files.
#[derive(Default)]
pub(super) struct Files(Lock<Registry>);

#[derive(Default)]
struct Registry {
    /// Each stays here until it is closed and its flights have landed.
    open: Slab<Arc<Shared>>,
    /// Requests that a runner must look at, because the thread that changed them could not go on.
    mailbox: Vec<(Arc<Shared>, u64)>,
    closed: bool,
}

impl Files {
    pub(super) fn close_all(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        let open: Vec<_> = registry.open.iter().map(|(_, file)| file.clone()).collect();
        drop(registry);
        for_all(open, |file| file.close());
    }

    pub(super) fn are_released(&self) -> bool {
        self.0.lock().open.is_empty()
    }

    pub(super) fn attend(&self) {
        let mail = mem::take(&mut self.0.lock().mailbox);
        for_all(mail, |(file, ticket)| {
            file.update(|state, wakeups| state.resume(ticket, &file, wakeups))
        });
    }
}

struct Shared {
    core: Arc<Core>,
    /// Counts the cancels, so that an operation can tell that one came before its first poll.
    epoch: AtomicU32,
    state: Lock<State>,
}

impl Shared {
    /// Changes the state, takes the steps that follow, and then wakes whom they concern.
    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, &mut Wakeups) -> R) -> R {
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
        state.advance(self, wakeups);
        result
    }

    fn close(self: &Arc<Self>) {
        self.update(|state, wakeups| {
            state.is_open = false;
            state.abort_all(Abort::Closed, self, wakeups);
        });
    }
}

/// A user's hold on a file. When the last is gone, the file closes.
#[derive(Clone)]
pub(crate) struct Object(Arc<Hold>);

struct Hold(Arc<Shared>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.update(|state, _| state.is_open = false);
    }
}

impl Object {
    pub(crate) fn new(core: &Arc<Core>, raw: Raw, position: u64) -> io::Result<Self> {
        let object = Self::register(core, State::new(Some(raw), position));
        object.raw().map(|_| object).map_err(|_| Abort::ContextDropped.into())
    }

    /// A file that has no descriptor, to carry out an [`Action::Open`].
    pub(crate) fn unopened(core: &Arc<Core>) -> Self {
        Self::register(core, State::new(None, 0))
    }

    fn register(core: &Arc<Core>, state: State) -> Self {
        let file =
            Arc::new(Shared { core: core.clone(), epoch: 0.into(), state: Lock::new(state) });
        file.update(|state, _| {
            let mut registry = core.poller.files.0.lock();
            state.is_open = !registry.closed;
            state.key = state.is_open.then(|| registry.open.insert(file.clone()));
        });
        Self(Arc::new(Hold(file)))
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    fn epoch(&self) -> u32 {
        self.shared().epoch.load(Relaxed)
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.shared().core
    }

    pub(crate) fn cancel(&self) {
        let file = self.shared();
        file.update(|state, wakeups| state.abort_all(Abort::Cancelled, file, wakeups));
    }

    pub(crate) fn close(&self) {
        self.shared().close();
    }

    /// Puts bytes back for the next streamed read.
    pub(crate) fn unread(&self, bytes: Bytes) {
        // Empty bytes may have an owner too, which must not be dropped under the lock.
        if !bytes.is_empty() {
            self.shared().update(|state, wakeups| state.unread(bytes, wakeups));
        }
    }

    /// The descriptor, for the length of one call.
    pub(crate) fn raw(&self) -> io::Result<Arc<Raw>> {
        let state = self.shared().state.lock();
        state.raw.clone().filter(|_| state.is_open).ok_or_else(|| Abort::Closed.into())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.raw() {
            Ok(raw) => raw.file.fmt(f),
            Err(_) => f.write_str("closed"),
        }
    }
}
