//! The scope that fires at a time.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use pin_project_lite::pin_project;
use smallvec::SmallVec;

use super::{Cause, Interruptible, interrupt, running};
use crate::base::ambient::{self, Deadline, Patience, Trigger, Wait};
use crate::base::error::Abort;
use crate::base::grace;
use crate::context::system;
use crate::driver::{Alarm, Core, Watch};
use crate::executor::Operation;
use crate::scheduler::Clock;

pin_project! {
    /// The future of [`cancel_after`](super::FutureExt::cancel_after) and
    /// [`cancel_at`](super::FutureExt::cancel_at).
    #[must_use = "futures do nothing unless polled"]
    pub struct CancelAfter<F> {
        #[pin]
        future: Option<F>,
        duration: Duration,
        deadline: Option<Deadline>,
        alarms: Alarms,
        patience: Patience,
        // Whether the future is about to be dropped, and gets the last polls that `timeout` gives.
        is_in_grace: bool,
    }
}

impl<F> CancelAfter<F> {
    pub(super) fn after(future: F, duration: Duration) -> Self {
        Self {
            future: Some(future),
            duration,
            deadline: None,
            alarms: Alarms::default(),
            patience: Patience::default(),
            is_in_grace: false,
        }
    }

    pub(super) fn at(future: F, instant: Instant) -> Self {
        Self { deadline: Some(Deadline::new(instant, None)), ..Self::after(future, Duration::ZERO) }
    }

    pub(crate) fn inner(self: Pin<&mut Self>) -> Pin<&mut F> {
        running(self.project().future)
    }

    /// Whether this deadline has passed, and no scope that reaches a poll with `waker` has fired.
    pub(super) fn has_fired_alone(&self, waker: &Waker) -> bool {
        let has_fired = || Watch::check_on_this_thread().is_err();
        let own = self.deadline.as_ref().expect("the first poll starts it");
        let own = Trigger::Deadline(own, &|_| {});
        !ambient::polling_with(waker, has_fired)
            && ambient::scoped(own, &mut Patience::default(), waker, has_fired).0
    }
}

impl<F: Interruptible> Future for CancelAfter<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let waker = cx.waker();
        let deadline = this.deadline.get_or_insert_with(|| Clock::start_deadline(*this.duration));
        loop {
            let grace_from = this.is_in_grace.then(|| this.alarms.instant()).flatten();
            this.alarms.in_use = 0;
            let alarms = RefCell::new(&mut *this.alarms);
            let use_timers_of = |core: &dyn Any| {
                if let Some(core) = core.downcast_ref() {
                    alarms.borrow_mut().use_timers_of(core, deadline);
                }
            };
            let trigger = Trigger::Deadline(deadline, &use_timers_of);
            let mut poll = || {
                let poll = || running(this.future.as_mut()).poll(cx);
                ambient::scoped(trigger, this.patience, waker, poll)
            };
            let ((poll, wait), is_extended) = match grace_from {
                Some(instant) => grace::poll_after(instant, poll),
                None => (poll(), false),
            };
            if poll.is_ready() {
                this.alarms.all.clear();
                return poll;
            }
            let Some(cause) = deadline.fired else {
                // Its operations may have looked just before it fired, so they are polled again.
                deadline.fired = Some(ready!(this.alarms.poll(deadline, waker)));
                continue;
            };
            if !this.patience.has_run_out(wait, waker) {
                *this.is_in_grace = false;
                return Poll::Pending;
            } else if !*this.is_in_grace && cause == Abort::TimedOut && wait == Wait::Other {
                // A read that the scope does not reach may yet have input that came in time.
                *this.is_in_grace = true;
            } else if is_extended {
                return Poll::Pending;
            } else {
                this.alarms.all.clear();
                return Poll::Ready(interrupt(this.future, Cause(cause)));
            }
        }
    }
}

impl<O: Operation + Interruptible> Operation for CancelAfter<O> {}

impl<F> fmt::Debug for CancelAfter<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelAfter").finish_non_exhaustive()
    }
}

/// A scope belongs to no context, so it has an alarm in each context that its operations wait in.
#[derive(Default)]
struct Alarms {
    all: SmallVec<[Alarm; 1]>,
    /// How many of them the present poll has asked for. Those come first.
    in_use: usize,
}

impl Alarms {
    fn use_timers_of(&mut self, core: &Arc<Core>, deadline: &Deadline) {
        let known = self.all.iter().position(|alarm| Arc::ptr_eq(alarm.scheduler(), core));
        let position = known.unwrap_or_else(|| {
            self.all.push(Alarm::background(core, core.clock.resolve(deadline)));
            self.all.len() - 1
        });
        if position >= self.in_use {
            self.all.swap(position, self.in_use);
            self.in_use += 1;
        }
    }

    /// If no operation has named a context, this uses the one that this thread is in, or else the
    /// one that it used last, or else the system's.
    fn poll(&mut self, deadline: &Deadline, waker: &Waker) -> Poll<Abort> {
        if self.in_use == 0 {
            if ambient::is_in_submit() {
                // This is the thread that called `submit`. The next poll is on the handler's context.
                waker.wake_by_ref();
                return Poll::Pending;
            } else if let Some(core) = Core::current() {
                self.use_timers_of(&core, deadline);
            } else if self.all.is_empty() {
                let Ok(handle) = system() else { return Poll::Ready(Abort::ContextDropped) };
                self.use_timers_of(&handle.core, deadline);
            } else {
                self.in_use = self.all.len();
            }
        }
        self.all.truncate(self.in_use);
        for alarm in &mut self.all {
            if let Poll::Ready(outcome) = alarm.poll(waker) {
                return Poll::Ready(outcome.err().unwrap_or(Abort::TimedOut));
            }
        }
        Poll::Pending
    }

    fn instant(&self) -> Option<Instant> {
        self.all.first().map(|alarm| alarm.scheduler().clock.instant(alarm.deadline()))
    }
}
