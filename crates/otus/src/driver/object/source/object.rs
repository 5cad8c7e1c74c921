//! A user's hold on a source. When the last is gone, the source closes.
//!
//! Each operation holds an object. They all share one `Arc` reference and have a count of their own,
//! so that making and dropping one costs an atomic instruction each, and not two.
#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;
use std::{fmt, io, ptr};

use bytes::Bytes;

use super::state::{Source, State};
use super::transport::Phase;
use crate::base::error::Abort;
use crate::base::lock::Guard;
use crate::driver::backend::{Core, Endpoint, Gate, Registered, Wakeups};
use crate::driver::object::WaitClosed;
use crate::driver::os::{self, Descriptor, Kind};
use crate::driver::stream::{Offer, Progress, Refusal};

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

    /// An object for a source that has others, unless the last of them has gone.
    pub(super) fn another(source: &Arc<Source>) -> Option<Self> {
        source.users.try_update(Relaxed, Relaxed, |users| (users > 0).then(|| users + 1)).ok()?;
        // SAFETY: as in `clone`. The users' reference is still there, since there was a user.
        Some(Self(ManuallyDrop::new(unsafe { ptr::read(source) })))
    }

    /// An object for a source that has none left.
    pub(super) fn first_again(source: &Arc<Source>) -> Option<Self> {
        source.users.compare_exchange(0, 1, Relaxed, Relaxed).ok()?;
        Some(Self(ManuallyDrop::new(source.clone())))
    }

    #[inline]
    pub(super) fn source(&self) -> &Arc<Source> {
        &self.0
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(in crate::driver) fn name(&self) -> Option<String> {
        self.0.name()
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
        self.0.update(|state, wakeups| {
            // After a `reset` it is closed to every user already, and what it has left is still owed.
            if !(state.status.phase == Phase::Draining && state.status.ends_with_reset) {
                state.close(self.core(), wakeups);
            }
        });
    }

    /// Closes for every user once the outbox has been delivered, and then resets the connection.
    pub(crate) fn reset(&self) {
        self.0.update(|state, wakeups| {
            state.status.ends_with_reset |= state.is_open();
            state.begin_draining(self.core(), wakeups);
        });
    }

    /// Like `close`, but always with a reset.
    pub(crate) fn cut(&self) {
        self.0.update(|state, wakeups| {
            state.status.ends_with_reset = true;
            state.close(self.core(), wakeups);
        });
    }

    /// Notes that the user has a duplicate of the descriptor, with which the connection may live on.
    pub(crate) fn note_duplicate(&self) {
        self.0.lock().status.has_duplicate = true;
    }

    pub(crate) fn progress(&self) -> Progress {
        self.0.lock().parts(self.core()).0.progress()
    }

    /// Counts a stream on top of this one that has been dropped, until it has finished sending.
    pub(in crate::driver) fn count_writer_above(&self, step: i8) {
        let writers = &mut self.0.lock().status.writers_above;
        *writers = writers.wrapping_add_signed(step);
    }

    pub(crate) fn has_writer_above(&self) -> bool {
        self.0.lock().status.writers_above > 0
    }

    /// How long ago there was traffic in either direction. Noting that starts with the first call.
    pub(crate) fn since_last_traffic(&self) -> Duration {
        let now = NonZeroU64::MIN.saturating_add(self.core().clock.now());
        let mut state = self.0.lock();
        state.parts(self.core()).0.time_traffic();
        let last = state.status.last_traffic.get_or_insert(now);
        Duration::from_nanos(now.get().saturating_sub(last.get()))
    }

    /// How long ago a TCP peer last took bytes, if the system can tell. It answers in real time, which
    /// means nothing on a manual clock.
    pub(crate) fn since_last_delivery(&self) -> Option<Duration> {
        let since = self.with_descriptor(|socket| Ok(socket.since_last_delivery())).ok()?;
        since.filter(|_| !self.core().clock.is_manual())
    }

    /// Whether all that is queued waits only for the end of the present batch of jobs.
    pub(in crate::driver) fn is_only_corked(&self) -> bool {
        let state = self.0.lock();
        state.endpoint.is_corked && state.endpoint.output.ready
    }

    /// Fails if the source has been closed, or if its TCP connection is over.
    pub(crate) fn check_alive(&self) -> io::Result<()> {
        let is_tcp = self.kind() == Kind::TcpStream;
        if self.with_descriptor(|descriptor| Ok(is_tcp && descriptor.is_hung_up()))? {
            return Err(io::Error::from_raw_os_error(os::CONNECTION_RESET));
        }
        Ok(())
    }

    pub(crate) fn wait_closed(&self) -> WaitClosed {
        self.0.update(|state, _| {
            let is_released = state.status.phase == Phase::Released || state.status.is_parting;
            state.release_signal.subscribe(self.core(), is_released)
        })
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
        self.0.update(|state, wakeups| state.output.outbox.set_limit(limit, wakeups));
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
            state.input.discard_inbox();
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
                state.input.receiver.passed_descriptors().most = Some(most);
            }
        });
    }

    #[cfg_attr(windows, expect(dead_code))]
    pub(crate) fn take_descriptors(&self) -> io::Result<Vec<Descriptor>> {
        let mut state = self.0.lock();
        if !state.is_open() {
            return Err(Abort::Closed.into());
        } else if state.input.receiver.passed_descriptors().most.is_none() {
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
        if self.0.users.fetch_add(1, Relaxed) > isize::MAX.cast_unsigned() {
            // Leaked objects could otherwise make the count wrap around.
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
            unsafe { ManuallyDrop::take(&mut self.0) }.let_go();
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let described = self.with_descriptor(|descriptor| Ok(format!("{descriptor:?}")));
        f.write_str(described.as_deref().unwrap_or("closed"))
    }
}
