//! The loops that a thread can enter.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use super::bell::Parker;
use super::runner::Runner;
use super::{NEVER, OUT_OF_WORK, Poller, RUNNING, Scheduler, entry};
use crate::base::ambient;
use crate::base::primitives::atomic::AtomicBool;
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire};

/// What ends a run, besides a stop and the end of the work.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) deadline: Option<Instant>,
    pub(crate) may_sleep: bool,
}

impl Limits {
    pub(crate) const RUN: Self = Self { jobs: usize::MAX, deadline: None, may_sleep: true };
    pub(crate) const POLL: Self = Self { may_sleep: false, ..Self::RUN };
}

impl<P: Poller> Scheduler<P> {
    /// Returns the number of jobs run.
    pub(crate) fn run(self: &Arc<Self>, limits: Limits) -> io::Result<usize> {
        let deadline = limits.deadline.map_or(NEVER, |deadline| self.clock.at(deadline));
        let is_over = || self.stopped() || !self.has_work();
        self.enter(true, |runner| {
            let mut ran = 0;
            // Entries too short for a batch must not starve I/O and timers.
            if limits.jobs != usize::MAX || deadline != NEVER {
                runner.tick()?;
            }
            while ran < limits.jobs
                && !self.stopped()
                && (deadline == NEVER || self.clock.real_now() < deadline)
            {
                if runner.run_next()? {
                    ran += 1;
                    continue;
                }
                runner.flush();
                if runner.backlog() > 0 {
                    continue;
                }
                runner.settle();
                if self.stop_if_out_of_work() {
                    break;
                } else if limits.may_sleep {
                    runner.find_work(deadline, is_over)?;
                } else if !runner.tick()? && !runner.steal(1) {
                    break;
                }
            }
            runner.flush();
            runner.settle();
            self.stop_if_out_of_work();
            Ok(ran)
        })
    }

    fn stop_if_out_of_work(&self) -> bool {
        let is_out = !self.has_work();
        if is_out && self.change_stop(RUNNING, OUT_OF_WORK) {
            self.wake_all();
        }
        is_out
    }

    /// Runs jobs until `future` ends, whether or not the scheduler is stopped.
    pub(crate) fn block_on<F: Future>(self: &Arc<Self>, future: F) -> io::Result<F::Output> {
        struct Holding<'a, P: Poller>(&'a Scheduler<P>);
        impl<P: Poller> Drop for Holding<'_, P> {
            fn drop(&mut self) {
                self.0.release();
            }
        }

        self.hold();
        let _holding = Holding(self);
        self.change_stop(OUT_OF_WORK, RUNNING);
        self.enter(true, |runner| runner.drive(future))
    }

    /// Blocks on `future`, serving I/O and timers meanwhile but running no job. A thread that a
    /// local scheduler does not admit leaves that to the owner.
    pub(crate) fn wait_for<F: Future>(self: &Arc<Self>, future: F) -> io::Result<F::Output> {
        if !self.admits_this_thread() {
            return Ok(park_on(future));
        }
        let output = self.enter(false, |runner| runner.drive(future));
        // Or what the calling handler posts next would overtake what it has posted already.
        self.with_runner(|outer| outer.map(Runner::take_back_jobs));
        output
    }

    /// Serves I/O until `is_done`, which nobody need announce, or until the real time `deadline`.
    pub(crate) fn drain(
        self: &Arc<Self>,
        deadline: u64,
        is_done: impl Fn() -> bool,
    ) -> io::Result<()> {
        self.enter(false, |runner| {
            while !is_done() && self.clock.real_now() < deadline {
                runner.find_work(self.clock.real_now() + 1_000_000, || false)?;
            }
            Ok(())
        })
    }
}

impl<P: Poller> Runner<'_, P> {
    fn drive<F: Future>(&self, future: F) -> io::Result<F::Output> {
        let signal = Arc::new(LaneSignal {
            woken: AtomicBool::new(true),
            scheduler: Arc::downgrade(self.scheduler),
            lane: self.lane.index,
        });
        let waker = Waker::from(signal.clone());
        let mut future = pin!(future);
        // The jobs that go before the future's next poll, as if it stood in the queue.
        let mut ahead = 0;
        self.adopt_injected();
        loop {
            if ahead == 0 && signal.woken.load(Acquire) && signal.woken.swap(false, AcqRel) {
                self.become_busy();
                if let Poll::Ready(output) =
                    ambient::isolated(|| future.as_mut().poll(&mut Context::from_waker(&waker)))
                {
                    return Ok(output);
                }
                self.count_step()?;
                self.adopt_injected();
                ahead = self.backlog();
            }
            if self.takes_jobs.get() && self.run_next()? {
                ahead = ahead.saturating_sub(1);
                continue;
            }
            ahead = 0;
            if !signal.woken.load(Acquire) {
                self.find_work(NEVER, || signal.woken.load(Acquire))?;
            } else if !self.takes_jobs.get() {
                // The future may never let this runner sleep, which is when it does these.
                self.hand_over_jobs();
                self.settle();
            }
        }
    }
}

struct LaneSignal<P: Poller> {
    woken: AtomicBool,
    scheduler: Weak<Scheduler<P>>,
    lane: usize,
}

impl<P: Poller> Wake for LaneSignal<P> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, AcqRel)
            && let Some(scheduler) = self.scheduler.upgrade()
            && scheduler
                .with_runner(|runner| runner.is_none_or(|runner| runner.lane.index != self.lane))
        {
            scheduler.wake_lane(self.lane);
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
        match ambient::isolated(|| future.as_mut().poll(&mut Context::from_waker(&waker))) {
            Poll::Ready(output) => return output,
            Poll::Pending => entry::flush_all(),
        }
        parker.park(None);
    }
}
