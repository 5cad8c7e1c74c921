//! A user's hold on a file. When the last is gone, the file closes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, Waker};
use std::{fmt, io, mem};

use bytes::Bytes;

use super::requests::{Owner, Requests};
use super::shared::{Shared, State};
use super::streamed::{Fill, Message, Streamed};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::buf::BLOCK;
use crate::driver::backend::{Core, Driver, Gate, Wakeups};
use crate::driver::object::release_signal::ReleaseSignal;
use crate::driver::object::{WaitClosed, source};
use crate::driver::os::file::{File, Request};
use crate::driver::stream::{
    Admission, FULL_BATCH, Intake, Offer, Outbox, Refusal, Sink, Supplier,
};
use crate::scheduler::CancelCount;

/// A read that goes to the disk or to another thread costs more, so further into a file it takes more.
const MOST_PER_FILL: usize = 4 * BLOCK;
/// Reads give way each time that they have taken this much from the cache, also under an executor that
/// keeps no share.
const MOST_IN_A_ROW: usize = 1024 * 1024;

#[derive(Clone)]
pub(crate) struct Object(Arc<Hold>);

struct Hold {
    shared: Arc<Shared>,
    /// If the file is a pipe or a terminal, this does its reads and writes.
    pipe: Option<source::Object>,
    read_in_a_row: AtomicUsize,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.update(|state, _| state.is_open = false);
    }
}

impl Object {
    pub(crate) fn new(
        core: &Arc<Core>,
        file: File,
        path: Option<PathBuf>,
        position: u64,
    ) -> io::Result<Self> {
        let pipe = file.as_pipe()?.map(|(pipe, kind)| source::Object::new(core, pipe, kind));
        let (pipe, intake) = (pipe.transpose()?, Intake::new(core));
        let state = Lock::new(State {
            attached: None,
            is_open: true,
            requests: Requests::default(),
            streamed: Streamed::new(intake.clone(), position),
            release_signal: ReleaseSignal::default(),
        });
        let cancels = CancelCount::default();
        let shared = Arc::new(Shared { core: core.clone(), path, cancels, intake, state });
        let mut state = shared.state.lock();
        let key = core.poller.register(shared.clone())?;
        state.attached = Some((Arc::new(file), key));
        drop(state);
        Ok(Self(Arc::new(Hold { shared, pipe, read_in_a_row: AtomicUsize::new(0) })))
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    #[inline]
    pub(in crate::driver) fn pipe(&self) -> Option<&source::Object> {
        self.0.pipe.as_ref()
    }

    #[inline]
    pub(in crate::driver) fn supplier(&self) -> Arc<dyn Supplier> {
        self.0.clone()
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.shared().core
    }

    pub(crate) fn gate(&self) -> Gate {
        Gate::new(Some(self.cancels()))
    }

    pub(crate) fn cancel(&self) {
        self.cancels().add_one();
        self.shared().abort_all(Abort::Cancelled);
        if let Some(pipe) = self.pipe() {
            pipe.cancel();
        }
    }

    /// A check that fails once `cancel` has been called, for an operation of several steps.
    pub(crate) fn watch_cancels(&self) -> impl Fn() -> Result<(), Abort> + use<> {
        let (gate, shared) = (self.gate(), self.shared().clone());
        move || gate.check_cancels(Some(&shared.cancels))
    }

    pub(crate) fn close(&self) {
        self.shared().abort_all(Abort::Closed);
        if let Some(pipe) = self.pipe() {
            // Unlike `close`, this delivers what is queued, as the close of any file does.
            pipe.reset();
        }
    }

    pub(crate) fn wait_closed(&self) -> WaitClosed {
        if let Some(pipe) = self.pipe() {
            return pipe.wait_closed();
        }
        let state = &mut *self.shared().state.lock();
        state.release_signal.subscribe(self.core(), state.attached.is_none())
    }

    #[inline(never)]
    pub(in crate::driver) fn offer(
        &self,
        gate: Option<&Gate>,
        offer: Offer<'_>,
    ) -> Result<(), Refusal> {
        let (core, cancels) = (self.core(), self.cancels());
        if core.origin.is_inherited() {
            return Err(Refusal::Failed(Abort::Inherited.into()));
        }
        self.shared().update(|state, _| {
            if gate.is_some_and(|gate| !gate.lets_through(core, cancels)) {
                return Err(Refusal::NotNow);
            }
            let (_, key) = state.open().map_err(|cause| Refusal::Failed(cause.into()))?;
            let streamed = &mut state.streamed;
            let was_idle = streamed.outbox.is_idle();
            streamed.follow_reads(core);
            streamed.outbox.offer(core, offer, true, streamed.is_held())?;
            if streamed.outbox.queued() >= FULL_BATCH {
                streamed.is_corked = false;
            } else if was_idle {
                streamed.is_corked = true;
                Driver::resume_after_batch(core, key);
            }
            Ok(())
        })
    }

    pub(in crate::driver) fn queued(&self) -> usize {
        self.shared().state.lock().streamed.outbox.queued()
    }

    pub(in crate::driver) fn set_queue_limit(&self, limit: usize) {
        self.shared().update(|state, wakeups| state.streamed.outbox.set_limit(limit, wakeups));
    }

    pub(in crate::driver) fn unread(&self, bytes: Bytes) {
        self.shared().intake.unread(bytes);
    }

    /// If the file has queued or dropped writes left, gives a flag that is set when they are done. It
    /// wakes nobody itself, so it may be called under another object's lock.
    pub(in crate::driver) fn watch_unawaited_writes(
        &self,
        waker: impl FnOnce() -> Waker,
    ) -> Option<Arc<AtomicBool>> {
        let state = &mut *self.shared().state.lock();
        let (_, key) = state.open().ok()?;
        state.streamed.has_unawaited_writes(&state.requests).then(|| {
            Driver::resume_on_runner(self.core(), key);
            let are_done = Arc::new(AtomicBool::new(false));
            let step = Message::Tell(are_done.clone(), waker());
            state.streamed.follow_unawaited_writes(step, self.core(), &state.requests);
            are_done
        })
    }

    /// The descriptor, for the length of one call.
    pub(crate) fn open_file(&self) -> io::Result<Arc<File>> {
        Ok(self.shared().open_file()?)
    }
}

impl Sink for Object {
    type Message = Message;

    fn core(&self) -> &Arc<Core> {
        self.core()
    }

    fn cancels(&self) -> &CancelCount {
        &self.shared().cancels
    }

    fn update_outbox<R>(
        &self,
        message: Option<Message>,
        change: impl FnOnce(&mut Outbox<Message>, Option<Admission<Message>>, bool, &mut Wakeups) -> R,
    ) -> R {
        self.shared().update(|state, wakeups| {
            let State { streamed, requests, is_open, .. } = state;
            let admission = message.map(|message| {
                if !*is_open {
                    return Admission::Answered(message, Err(Abort::Closed.into()));
                }
                streamed.prepare_for(&message, self.core(), requests);
                Admission::Admitted(message)
            });
            let is_held = streamed.is_held();
            change(&mut streamed.outbox, admission, is_held, wakeups)
        })
    }
}

impl Supplier for Hold {
    #[inline]
    fn intake(&self) -> &Arc<Intake> {
        &self.shared.intake
    }

    #[inline]
    fn cancels(&self) -> &CancelCount {
        &self.shared.cancels
    }

    fn poll_supply(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.read_in_a_row.load(Relaxed) >= MOST_IN_A_ROW {
            self.read_in_a_row.store(0, Relaxed);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut state = self.shared.state.lock();
        let file = state.open()?.0.clone();
        let streamed = &mut state.streamed;
        if !streamed.may_fill() {
            return Poll::Pending;
        } else if let Fill::Failed(error) = mem::replace(&mut streamed.fill, Fill::Cached) {
            streamed.fill = Fill::Idle;
            return Poll::Ready(Err(error));
        }
        let offset = streamed.offset;
        drop(state);

        // What is read ahead could go stale, so a read that names its count gets no more.
        let wanted = self.shared.intake.most_wanted();
        let mut request = Request::fill(file.clone(), offset, wanted.min(BLOCK));
        request.perform_cached();
        self.read_in_a_row.fetch_add(request.moved, Relaxed);
        if request.is_over() {
            self.shared.update(|state, wakeups| state.streamed.finish_fill(*request, wakeups));
            return Poll::Ready(Ok(()));
        } else if offset >= BLOCK as u64 {
            request = Request::fill(file, offset, wanted.min(MOST_PER_FILL));
        }
        self.shared.update(|state, _| {
            let id = state.requests.admit(&self.shared.core, request, Owner::Streamed);
            state.streamed.fill = Fill::Requested(id);
        });
        Poll::Pending
    }

    /// A read that has been launched ends by itself, and leaves its bytes to the next.
    fn stop_supplying(&self) {}
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.open_file() {
            Ok(open) => open.file.fmt(f),
            Err(_) => f.write_str("closed"),
        }
    }
}
