//! A user's hold on a source. When the last is gone, the source closes.
//!
//! All of a source's objects share one `Arc` reference, and [`Users`](super::users::Users) counts
//! them more cheaply than that would. Dropping one takes the source's lock.
#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::{fmt, io, ptr};

use bytes::Bytes;

use super::state::{Source, State};
use super::transport::Phase;
use crate::base::error::Abort;
use crate::base::lock::Guard;
use crate::driver::backend::{Core, Driver, Endpoint, Gate, Side, Wakeups};
use crate::driver::object::WaitClosed;
use crate::driver::object::quota::{Offer, Refusal};
use crate::driver::os::{Descriptor, Kind};

pub(crate) struct Object(ManuallyDrop<Arc<Source>>);

impl Object {
    pub(crate) fn new(core: &Arc<Core>, descriptor: Descriptor, kind: Kind) -> io::Result<Self> {
        let source = Arc::new(Source::new(core, Endpoint::new(descriptor, kind)));
        // Held until the back end knows the key, which an event may name at once.
        let mut state = source.lock();
        state.endpoint.key = core.poller.register(source.clone())?;
        let attached = core.poller.attach(&mut state.endpoint);
        drop(state);
        let object = Self(ManuallyDrop::new(source));
        attached.map(|()| object)
    }

    #[inline]
    pub(super) fn source(&self) -> &Arc<Source> {
        &self.0
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.lock().endpoint.kind
    }

    pub(crate) fn cancel(&self) {
        self.0.update(|state, wakeups| {
            // A close has aborted every operation already, and admits no more.
            if state.is_open() {
                self.0.cancels.add_one();
                state.abort_all(self.core(), Abort::Cancelled, wakeups);
            }
        });
    }

    pub(crate) fn close(&self) {
        Source::close(&self.0);
    }

    pub(crate) fn wait_closed(&self) -> WaitClosed {
        self.0.wait_closed()
    }

    #[inline]
    pub(crate) fn gate(&self) -> Gate {
        Gate::new(Some(&self.0.cancels))
    }

    #[inline(always)]
    pub(in crate::driver) fn offer(
        &self,
        gate: Option<&Gate>,
        offer: Offer<'_>,
    ) -> Result<(), Refusal> {
        let mut state = self.0.lock();
        if gate.is_some_and(|gate| !gate.lets_through(self.core(), &self.0.cancels)) {
            return Err(Refusal::NotNow);
        }
        // A corked source is open, and will send without being told.
        if state.endpoint.is_corked
            && !state.endpoint.kind.keeps_boundaries()
            && state.output.outbox.extend_lone_batch(&offer)
        {
            return Ok(());
        }
        self.offer_in_general(state, offer)
    }

    #[inline(never)]
    fn offer_in_general(
        &self,
        mut state: Guard<'_, State>,
        offer: Offer<'_>,
    ) -> Result<(), Refusal> {
        let mut wakeups = Wakeups::default();
        // Queuing affects nothing but the output, so there is no need for a whole update.
        let (mut transport, _, output) = state.parts(self.core());
        let result = output.offer(&mut transport, offer, &mut wakeups);
        drop(state);
        wakeups.deliver_last(self.core());
        result
    }

    /// Makes one plain call if the output is clear, and gives the count, which may be 0.
    pub(crate) fn send_lent(&self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let mut state = self.0.lock();
        let (mut transport, _, output) = state.parts(self.core());
        output.send_lent(&mut transport, slices)
    }

    pub(crate) fn queued(&self) -> usize {
        self.0.lock().output.outbox.queued()
    }

    pub(crate) fn set_queue_limit(&self, limit: usize) {
        self.0.update(|state, wakeups| {
            state.output.outbox.quota.get_or_insert_default().limit = limit;
            state.output.outbox.accept_waiters(wakeups);
        });
    }

    /// Puts bytes back for the next read.
    pub(crate) fn unread(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.0.update(|state, _| state.input.receiver.inbox.unread_foreign(bytes));
        }
    }

    /// Makes a call that does not block, during which the descriptor cannot be closed.
    pub(crate) fn with_descriptor<T>(
        &self,
        call: impl FnOnce(&Descriptor) -> io::Result<T>,
    ) -> io::Result<T> {
        let state = self.0.lock();
        if state.is_open() {
            state.endpoint.descriptor().calling(call)
        } else {
            Err(Abort::Closed.into())
        }
    }

    /// Empties the inbox, and has `flush` empty the system's buffer, with no read in between.
    pub(crate) fn discard_input(&self, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.0.update(|state, _| {
            let inbox = &mut state.input.receiver.inbox;
            while let Some(bytes) = inbox.pop_chunk() {
                inbox.discard(bytes);
            }
            flush()
        })
    }

    /// Gives up the abandoned and queued writes, and has `flush` empty the system's buffer, with no
    /// write in between.
    pub(crate) fn discard_output(&self, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.0.update(|state, wakeups| {
            let (mut transport, _, output) = state.parts(self.core());
            output.discard(&mut transport, wakeups);
            flush()
        })
    }

    /// Keeps up to `most` of the descriptors that come with a Unix stream's bytes.
    #[cfg_attr(windows, expect(dead_code))]
    pub(crate) fn keep_descriptors(&self, most: usize) {
        self.0.update(|state, _| {
            if state.is_open() {
                state.endpoint.kind = Kind::FdPassing;
                state.input.receiver.passed_descriptors().most = most;
                // A receive that the system performs would close them.
                Driver::cancel(self.core(), &mut state.endpoint, Side::Input);
            }
        });
    }

    #[cfg_attr(windows, expect(dead_code))]
    pub(crate) fn take_descriptors(&self) -> io::Result<Vec<Descriptor>> {
        let mut state = self.0.lock();
        if !state.is_open() {
            return Err(Abort::Closed.into());
        } else if state.endpoint.kind != Kind::FdPassing {
            let cause = "the stream keeps no descriptors until `keep_descriptors` is called";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let passed = state.input.receiver.passed_descriptors();
        let (waiting, some_were_lost) =
            (mem::take(&mut passed.waiting), mem::take(&mut passed.some_were_lost));
        drop(state);
        let cause = "more descriptors arrived than the stream or the process may hold";
        if some_were_lost {
            Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause))
        } else {
            Ok(waiting)
        }
    }
}

impl Clone for Object {
    #[inline]
    fn clone(&self) -> Self {
        self.0.users.add();
        // SAFETY: the copy is counted in `users`, and only the last user drops the reference.
        Self(unsafe { ptr::read(&self.0) })
    }
}

impl Drop for Object {
    #[inline]
    fn drop(&mut self) {
        let state = self.0.lock();
        let was_last = self.0.users.remove();
        drop(state);
        if was_last {
            // SAFETY: this was the last user, and the field is not used again.
            begin_draining(unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}

/// An operation's object, with its source locked. An operation that ends can so let go of the object
/// without taking the lock a second time.
pub(super) struct Locked<'a> {
    state: Guard<'a, State>,
    object: &'a mut Option<Object>,
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn new(object: &'a mut Option<Object>) -> Option<Self> {
        // SAFETY: the object keeps the source alive, and stays borrowed for as long as the guard
        // lives. Only `release` ends it, and that drops the guard before the source can go.
        let source = unsafe { &*Arc::as_ptr(object.as_ref()?.source()) };
        Some(Self { state: source.lock(), object })
    }

    #[inline(always)]
    pub(super) fn parts(&mut self) -> (&Source, &mut State) {
        (self.object.as_ref().expect("`new` has seen it").source(), &mut self.state)
    }

    /// Unlocks the source, and leaves `None` in the object's place.
    #[inline(always)]
    pub(super) fn release(self) {
        let mut object = ManuallyDrop::new(self.object.take().expect("`new` has seen it"));
        let was_last = object.0.users.remove();
        drop(self.state);
        if was_last {
            // SAFETY: as in `Object::drop`, which is not run.
            begin_draining(unsafe { ManuallyDrop::take(&mut object.0) });
        }
    }
}

#[inline(never)]
fn begin_draining(source: Arc<Source>) {
    source.update(|state, _| {
        if state.is_open() {
            // No more can be written, so there is nothing to wait for.
            (state.status.phase, state.endpoint.is_corked) = (Phase::Draining, false);
        }
    });
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let described = self.with_descriptor(|descriptor| Ok(format!("{descriptor:?}")));
        f.write_str(described.as_deref().unwrap_or("closed"))
    }
}
