//! Blocking a thread on a future that is not a task.
//!
//! The future stays on the caller's stack, so it may borrow and need not be `Send`. Its waker makes
//! no job: it sets a flag, and ends the sleep of the one thread that can poll the future.

use std::any::type_name;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::parker::Parker;
use super::runner::Runner;
use super::{Activity, NEVER, Poller, Priority, Scheduler, TaskView, entry};
use crate::base::primitives::atomic::AtomicBool;
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire};
use crate::base::waits::Waits;
use crate::base::{ambient, grace};

/// So few jobs that it is not worth a lock to learn how many of them have a low priority.
const FEW_JOBS: usize = 16;

/// The waker of a future that a runner blocks on, and what a dump says of that future.
pub(super) struct Blocked<P: Poller> {
    woken: AtomicBool,
    scheduler: Weak<Scheduler<P>>,
    lane: usize,
    name: &'static str,
    waits: Waits,
}

impl<P: Poller> Blocked<P> {
    pub(super) fn view(&self, now: u64) -> TaskView {
        let activity = if self.woken.load(Acquire) { Activity::Ready } else { Activity::Waiting };
        TaskView { name: self.name, place: None, activity, waiting: self.waits.read(now) }
    }
}

impl<P: Poller> Wake for Blocked<P> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let is_elsewhere =
            |own: Option<&Runner<'_, P>>| own.is_none_or(|own| own.lane.index != self.lane);
        if !self.woken.swap(true, AcqRel)
            && entry::with_runner_of(self.scheduler.as_ptr(), is_elsewhere)
            && let Some(scheduler) = self.scheduler.upgrade()
        {
            scheduler.wake_lane(self.lane);
        }
    }
}

/// Polls `future` to its end. Meanwhile `runner` serves I/O and timers, and jobs if it takes them.
pub(super) fn drive<P: Poller, F: Future>(
    runner: &Runner<'_, P>,
    future: F,
) -> io::Result<F::Output> {
    let (scheduler, lane) = (Arc::downgrade(runner.scheduler), runner.lane.index);
    let (name, waits) = (type_name::<F>(), Waits::default());
    let state = Arc::new(Blocked { woken: AtomicBool::new(true), scheduler, lane, name, waits });
    let mut listing = scopeguard::guard(None, |key| {
        if let Some(key) = key {
            runner.scheduler.blocked.lock().remove(key);
        }
    });
    let (waker, is_woken) = (Waker::from(state.clone()), || state.woken.load(Acquire));
    let mut future = pin!(future);
    // The jobs that go before the future's next poll, as if it stood in the queue at normal priority.
    let mut ahead = 0;
    runner.take_global_jobs();
    loop {
        if ahead == 0 && is_woken() && state.woken.swap(false, AcqRel) {
            runner.become_busy();
            let poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
            // In a blocking call, the poll is a part of the caller's job, if that is in one.
            let timing = if runner.takes_jobs.get() { runner.begin_job() } else { None };
            let outcome = ambient::isolated(|| state.waits.record(poll, || runner.recent_time()));
            drop(timing);
            if let Poll::Ready(output) = outcome {
                return Ok(output);
            }
            listing.get_or_insert_with(|| runner.scheduler.blocked.lock().insert(state.clone()));
            runner.count_job()?;
            runner.take_global_jobs();
            ahead = runner.backlog();
            if ahead > FEW_JOBS {
                ahead = runner.with_jobs(|jobs| jobs.len_from(Priority::Normal));
            }
        }
        if runner.takes_jobs.get() && runner.run_next()? {
            ahead = ahead.saturating_sub(1);
            continue;
        }
        ahead = 0;
        if !is_woken() {
            runner.find_work(NEVER, is_woken)?;
        } else if !runner.takes_jobs.get() {
            // The future may never let this runner sleep, which is when it does these.
            runner.hand_over_jobs();
            runner.give_back_work();
        }
    }
}

/// Blocks on a future that other threads drive.
pub(crate) fn park_on<F: Future>(future: F) -> F::Output {
    // Not the thread's own parking token, which the future's code may use up.
    let parker = Arc::new(Parker::default());
    let waker = Waker::from(parker.clone());
    let mut future = pin!(future);
    loop {
        let poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        match grace::suspended(|| ambient::isolated(poll)) {
            Poll::Ready(output) => return output,
            Poll::Pending => entry::flush_all(),
        }
        parker.park(None);
    }
}
