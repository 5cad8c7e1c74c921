//! A host's tokio runtime, on simulated time.
//!
//! It is a current-thread runtime whose clock is paused. It is the current one while any thread of
//! its host runs, and its clock is first moved up to the simulation's. Its tasks run on a simulated
//! thread of their own, which is woken after each of the others.
//!
//! tokio does not tell when its next timer is due, so that thread also wakes by the clock to fire the
//! timers: see [`next_look`].

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::{self, EnterGuard};
use tokio::time::{self, Instant};

use super::current::{self, Process, Thread, Wait};
use super::refusals::{Isolated, LATEST_PANIC, isolated_runtime, refuse};
use crate::base::lock::Lock;
use crate::base::unwind::catch;

/// The unit of tokio's timers, in nanoseconds.
const TICK: u64 = 1_000_000;
/// A host that has been idle for this many ticks, a year, is taken to have no timer, so that a
/// deadlock shows.
const LONGEST_IDLE_TIME: u64 = 365 * 86_400 * 1000;
/// This many polls in a row take time. Otherwise a task that spins would stop the clock.
const BUSY_POLLS: usize = 512;

/// The polls of `run_tasks` when it finds no task to run.
const IDLE_POLLS: usize = 3;

/// How many ticks after its last activity a host next looks at its timers, if `idle` have passed.
///
/// It is the next number with three significant digits. So a timer for under a second is exact, as is
/// one for a round time since the host last ran. Any other is late by less than a hundredth, and an
/// idle hour takes only 4,000 looks.
fn next_look(idle: u64) -> u64 {
    let step = 10_u64.pow(idle.max(1).ilog10().saturating_sub(2));
    (idle / step + 1) * step
}

pub(super) struct Runtime {
    /// `None` once it has been shut down.
    runtime: RefCell<Option<Isolated>>,
    handle: runtime::Handle,
    /// The simulated thread that runs its tasks.
    thread: Thread,
    /// When it was made, by the simulation's clock and by its own.
    started: (u64, Instant),
    /// The waker of a task that does nothing, and shows by its place in the queue whether others are
    /// ready. It is missing while that task is in the queue.
    sentinel: Arc<Lock<Option<Waker>>>,
    /// When the host last ran any of its program.
    last_active: Cell<u64>,
}

impl Runtime {
    pub(super) fn new(process: Arc<Process>, thread: usize) -> io::Result<Self> {
        let sentinel = Arc::<Lock<Option<Waker>>>::default();
        let for_task = sentinel.clone();
        let mut builder = runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true);
        // The future of `block_on` is then polled between any two tasks.
        builder.event_interval(1).global_queue_interval(1);
        let runtime = isolated_runtime(builder)?;
        runtime.spawn(poll_fn(move |cx| {
            *for_task.lock() = Some(cx.waker().clone());
            Poll::<()>::Pending
        }));
        let (handle, now) = (runtime.handle().clone(), process.now());
        let _current = handle.enter();
        Ok(Self {
            runtime: Some(runtime).into(),
            handle: handle.clone(),
            thread: Thread { process, id: thread },
            started: (now, Instant::now()),
            sentinel,
            last_active: now.into(),
        })
    }

    /// The runtime's clock as a time of the simulation's. It must be the current runtime.
    fn clock(&self) -> u64 {
        self.started.0 + (Instant::now() - self.started.1).as_nanos() as u64
    }

    /// Makes it the current runtime for a thread of its host, and brings its clock up to date.
    pub(super) fn enter(&self) -> EnterGuard<'_> {
        let current = self.handle.enter();
        let lag = Duration::from_nanos(self.thread.process.now().saturating_sub(self.clock()));
        // The first poll moves the clock, and the rest of the future only yields.
        _ = pin!(time::advance(lag)).poll(&mut Context::from_waker(Waker::noop()));
        current
    }

    pub(super) fn has_thread(&self, thread: usize) -> bool {
        self.thread.id == thread
    }

    /// Has its thread look for tasks and timers, since some of the program has run.
    pub(super) fn wake(&self) {
        self.last_active.set(self.thread.process.now());
        self.thread.process.wake(self.thread.id);
    }

    /// Whether one of its tasks has been woken from outside, as by another host through a channel.
    pub(super) fn has_woken_task(&self) -> bool {
        self.handle.metrics().global_queue_depth() > 0
    }

    pub(super) fn live_tasks(&self) -> usize {
        self.handle.metrics().num_alive_tasks().saturating_sub(1)
    }

    pub(super) fn last_active(&self) -> u64 {
        self.last_active.get()
    }

    /// The whole life of its thread.
    pub(super) fn run_thread(&self) {
        let process = &self.thread.process;
        let outcome = catch(|| {
            while !process.has_crashed() {
                let polls = self.run_tasks();
                if polls > IDLE_POLLS {
                    self.last_active.set(process.now());
                }
                current::wait(match polls {
                    BUSY_POLLS => Wait::Work,
                    ..=IDLE_POLLS => Wait::Idle(self.until_next_look()),
                    _ => Wait::Wake(self.until_next_look()),
                });
            }
        });
        // Here, so that the tasks' destructors run on a simulated thread and reach nothing real.
        drop(self.runtime.take());
        if outcome.is_err() {
            process.fail(current::unsupported("`with_tokio` in a test that itself runs in tokio"));
        }
    }

    fn until_next_look(&self) -> Option<Duration> {
        let start = self.started.0;
        let now = self.thread.process.now() - start;
        // tokio rounds a deadline up to a tick, so the count starts from one.
        let first_tick = (self.last_active.get() - start).next_multiple_of(TICK);
        let ticks = now.checked_sub(first_tick).map_or(0, |idle| next_look(idle / TICK));
        (ticks < LONGEST_IDLE_TIME).then(|| Duration::from_nanos(first_tick + ticks * TICK - now))
    }

    /// Fires the timers that are due, and runs tasks until none is ready. Returns the count of polls.
    fn run_tasks(&self) -> usize {
        let (mut polls, mut polls_alone) = (0, 0);
        let rounds = poll_fn(|cx| {
            // The sentinel goes to the back of the queue. If it runs twice in a row, it is alone there.
            let has_run = polls > 0 && self.sentinel.lock().is_some();
            polls_alone = if has_run { polls_alone + 1 } else { 0 };
            polls += 1;
            if polls_alone == 2 || polls == BUSY_POLLS {
                return Poll::Ready(());
            }
            let sentinel = self.sentinel.lock().take();
            if let Some(sentinel) = sentinel {
                sentinel.wake();
            }
            // An idle runtime would move its paused clock by itself.
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        let runtime = self.runtime.borrow();
        let runtime = runtime.as_ref().expect("only this thread shuts it down");
        // tokio keeps its state with the real thread, so no other simulated one may run meanwhile.
        let suspend = || refuse("a blocking call in a task of tokio's");
        LATEST_PANIC.take();
        current::run_as(&self.thread, &suspend, || runtime.block_on(rounds));
        if let Some(message) = LATEST_PANIC.take() {
            let error = io::Error::other(format!("a task of tokio's panicked: {message}"));
            self.thread.process.report_panic(error);
        }
        polls
    }
}
