//! Sleeping, waking and taking over. In each model, only the event in question can end the run.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use loom::sync::Mutex;
use loom::thread::JoinHandle;

use super::{Core, Gate, beside, in_both_shapes};
use crate::base::job::Job;
use crate::scheduler::runner::Runner;
use crate::scheduler::{Alarm, Limits, park_on};

fn run(core: &Core) -> usize {
    core.run(Limits::RUN).unwrap()
}

fn runners<const N: usize>(core: &Core) -> [JoinHandle<usize>; N] {
    [(); N].map(|()| beside(core, run))
}

fn jobs_run<const N: usize>(runners: [JoinHandle<usize>; N]) -> usize {
    runners.into_iter().map(|runner| runner.join().unwrap()).sum()
}

/// Starts a piece of work, and returns the job that finishes it.
fn last_job(core: &Core) -> Job {
    core.work_started();
    let core = core.clone();
    Job::new(move || core.work_finished(1))
}

/// A future, and the call that ends it.
fn event() -> (impl Future<Output = ()> + Send, impl FnOnce() + Send) {
    let state = Arc::new(Mutex::new((false, None::<Waker>)));
    let shared = state.clone();
    let future = poll_fn(move |cx| {
        let mut state = shared.lock().unwrap();
        state.1 = Some(cx.waker().clone());
        if state.0 { Poll::Ready(()) } else { Poll::Pending }
    });
    let fire = move || {
        let (_, waker) = std::mem::replace(&mut *state.lock().unwrap(), (true, None));
        waker.into_iter().for_each(Waker::wake);
    };
    (future, fire)
}

/// A wait that is due, and that counts as no work.
fn due_timer(core: &Core) -> impl Future<Output = ()> + Send + use<> {
    let mut alarm = Alarm::background(core, 0);
    poll_fn(move |cx| alarm.poll(cx.waker()).map(Result::unwrap))
}

fn own_queue(core: &Core) -> usize {
    core.with_own_lane(|lane| *lane.unwrap().1)
}

/// Has one of two runners do `start`, and then block until the gate is opened.
fn block_after(core: &Core, start: impl FnOnce(&Core, Gate) + Send + 'static) -> usize {
    let (inner, gate) = (core.clone(), Gate::default());
    core.post(Job::new(move || {
        start(&inner, gate.clone());
        gate.pass();
    }));
    let other = runners::<1>(core);
    run(core) + jobs_run(other)
}

#[test]
fn loom_posts_from_outside_wake_a_lone_runner() {
    in_both_shapes(1, 4, |core| {
        let (last, runner) = (last_job(core), runners::<1>(core));
        core.post(Job::new(|| {}));
        core.post(last);
        assert_eq!(jobs_run(runner), 2);
    });
}

#[test]
fn loom_a_post_from_outside_wakes_one_of_two_runners() {
    in_both_shapes(2, 2, |core| {
        let (last, runners) = (last_job(core), runners::<2>(core));
        core.post(last);
        assert_eq!(jobs_run(runners), 1);
    });
}

#[test]
fn loom_a_stop_ends_every_run() {
    in_both_shapes(2, 2, |core| {
        core.work_started();
        let runners = runners::<2>(core);
        core.stop();
        assert_eq!(jobs_run(runners), 0);
    });
}

#[test]
fn loom_the_end_of_the_work_stops_every_run() {
    in_both_shapes(2, 2, |core| {
        core.work_started();
        let runners = runners::<2>(core);
        core.work_finished(1);
        assert_eq!(jobs_run(runners), 0);
        assert!(core.stopped());
    });
}

#[test]
fn loom_a_run_that_returns_has_stopped_the_scheduler() {
    in_both_shapes(1, 4, |core| {
        let runner = runners::<1>(core);
        core.post(Job::new(|| {}));
        jobs_run(runner);
        assert!(core.stopped());
    });
}

#[test]
fn loom_no_run_ends_between_a_handler_and_the_one_that_it_posts() {
    in_both_shapes(2, 2, |core| {
        let inner = core.clone();
        core.post(Job::new(move || inner.post(Job::new(|| {}))));
        let other = runners::<1>(core);
        assert_eq!(run(core) + jobs_run(other), 2);
    });
}

#[test]
fn loom_a_runner_that_leaves_hands_its_jobs_over() {
    in_both_shapes(2, 2, |core| {
        let (last, runner) = (last_job(core), runners::<1>(core));
        core.block_on(async { core.post(last) }).unwrap();
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_a_runner_that_leaves_hands_its_operations_over() {
    in_both_shapes(2, 2, |core| {
        let (last, runner) = (last_job(core), runners::<1>(core));
        // It runs no user code, so the monitor has no reason to scan.
        let queue = Runner::enter(core, false, |_| Ok(own_queue(core))).unwrap();
        core.poller.complete(queue, last);
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_a_monitor_that_leaves_is_replaced() {
    in_both_shapes(2, 2, |core| {
        let (last, runner) = (last_job(core), runners::<1>(core));
        let queue = core.block_on(async { (due_timer(core).await, own_queue(core)).1 }).unwrap();
        core.poller.complete(queue, last);
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_a_wake_ends_block_on() {
    in_both_shapes(1, 4, |core| {
        let (future, fire) = event();
        let blocked = beside(core, |core| core.block_on(future).unwrap());
        fire();
        blocked.join().unwrap();
    });
}

#[test]
fn loom_a_wake_ends_block_on_beside_a_runner() {
    in_both_shapes(2, 1, |core| {
        let (future, fire) = event();
        core.work_started();
        let blocked = beside(core, |core| core.block_on(future).unwrap());
        let runner = runners::<1>(core);
        fire();
        blocked.join().unwrap();
        core.stop();
        assert_eq!(jobs_run(runner), 0);
    });
}

#[test]
fn loom_a_blocking_call_leaves_its_jobs_to_a_runner() {
    in_both_shapes(2, 2, |core| {
        let (future, fire) = event();
        core.work_started();
        let runner = runners::<1>(core);
        core.wait_for(async {
            core.post(Job::new(fire));
            future.await;
        })
        .unwrap();
        core.work_finished(1);
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_a_post_from_outside_passes_over_a_blocking_call() {
    in_both_shapes(2, 1, |core| {
        let (future, fire) = event();
        core.work_started();
        let blocked = beside(core, |core| core.wait_for(future).unwrap());
        let runner = runners::<1>(core);
        core.post(Job::new(fire));
        blocked.join().unwrap();
        core.stop();
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_a_timer_armed_from_outside_fires() {
    in_both_shapes(2, 2, |core| {
        core.work_started();
        let runners = runners::<2>(core);
        park_on(due_timer(core));
        core.stop();
        assert_eq!(jobs_run(runners), 0);
    });
}

#[test]
fn loom_a_requested_turn_is_taken() {
    in_both_shapes(1, 4, |core| {
        let (last, runner) = (last_job(core), runners::<1>(core));
        core.poller.mailbox.lock().unwrap().push(last);
        core.request_turn();
        assert_eq!(jobs_run(runner), 1);
    });
}

#[test]
fn loom_the_jobs_of_a_blocked_handler_are_taken_over() {
    in_both_shapes(2, 2, |core| {
        assert_eq!(block_after(core, |core, gate| core.post(Job::new(gate.opener()))), 2);
    });
}

#[test]
fn loom_the_operations_of_a_blocked_handler_are_taken_over() {
    in_both_shapes(2, 2, |core| {
        let start = |core: &Core, gate: Gate| {
            core.poller.complete(own_queue(core), Job::new(gate.opener()));
        };
        assert_eq!(block_after(core, start), 2);
    });
}
