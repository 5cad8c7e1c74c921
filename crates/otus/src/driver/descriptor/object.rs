//! A user's hold on a descriptor. When the last is gone, the descriptor closes.
//!
//! All of a descriptor's objects share one `Arc` reference, so that making an operation costs one
//! atomic instruction rather than two.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::{fmt, io, ptr};

use bytes::Bytes;
use socket2::SockRef;

use super::{Descriptor, Kind, Phase, State};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::driver::{Core, sys};

pub(crate) struct Object(ManuallyDrop<Arc<Descriptor>>);

impl Object {
    /// Takes on `raw`, which must be non-blocking.
    pub(crate) fn new(core: &Arc<Core>, raw: sys::Raw, kind: Kind) -> io::Result<Self> {
        core.poller.check_origin()?;
        let state = State {
            raw: Some(raw),
            kind,
            key: 0,
            phase: Phase::Open,
            in_mailbox: false,
            input: Default::default(),
            output: Default::default(),
            rare: None,
        };
        let descriptor = Arc::new(Descriptor {
            core: core.clone(),
            users: AtomicU32::new(1),
            epoch: AtomicU32::new(0),
            state: Lock::new(state),
        });
        // Held until the back end knows the key, which an event may name at once.
        let mut state = descriptor.lock();
        let mut registry = core.poller.registry.lock();
        if registry.closed {
            return Err(Abort::ContextDropped.into());
        }
        state.key = registry.descriptors.insert(descriptor.clone()) as u32;
        drop(registry);
        let attached = cfg_select! {
            unix => state.attach_or_forgo_events(core),
            _ => core.poller.engine.attach(&mut state),
        };
        drop(state);
        let object = Self(ManuallyDrop::new(descriptor));
        attached.map(|()| object)
    }

    #[inline]
    pub(super) fn descriptor(&self) -> &Arc<Descriptor> {
        &self.0
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    #[inline]
    pub(super) fn epoch(&self) -> u32 {
        self.0.epoch.load(Relaxed)
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.lock().phase == Phase::Open
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.lock().kind
    }

    pub(crate) fn cancel(&self) {
        self.0.update(|state, wakeups| {
            // A close has aborted every operation already, and admits no more.
            if state.phase == Phase::Open {
                self.0.abort_all(state, Abort::Cancelled, wakeups);
            }
        });
    }

    pub(crate) fn close(&self) {
        self.0.close();
    }

    /// Puts bytes back for the next read.
    pub(crate) fn unread(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.0.update(|state, _| state.input.inbox.unread_foreign(bytes));
        }
    }

    /// Makes a call that does not block, while the number cannot be closed.
    pub(crate) fn with_raw<T>(
        &self,
        call: impl FnOnce(&sys::Raw) -> io::Result<T>,
    ) -> io::Result<T> {
        let state = self.0.lock();
        if state.phase == Phase::Open { call(state.raw()) } else { Err(Abort::Closed.into()) }
    }

    pub(crate) fn with_socket<T>(
        &self,
        call: impl FnOnce(SockRef<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.with_raw(|raw| call(sys::as_socket(raw)))
    }
}

impl Clone for Object {
    #[inline]
    fn clone(&self) -> Self {
        if self.0.users.fetch_add(1, Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        // SAFETY: the copy is counted in `users`, and only the last user drops the reference.
        Self(unsafe { ptr::read(&self.0) })
    }
}

impl Drop for Object {
    #[inline]
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last user, and the field is not used again.
            unsafe { ManuallyDrop::take(&mut self.0) }.retire();
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.with_raw(|raw| Ok(format!("{raw:?}"))).unwrap_or_else(|_| "closed".to_owned()),
        )
    }
}
