//! The races of a task's wakers, join handle, job and teardown.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::cell::Cell;
use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;

use super::mock::{Mock, Shape};
use super::{Core, beside, explore, scheduler, spawn};
use crate::base::job::Job;
use crate::scheduler::task::{self, Home, Join, Options, TaskError};
use crate::scheduler::{Limits, park_on};

/// Loom fails a model that leaks this, or that touches it from two threads without an order.
struct Tracked(loom::alloc::Track<Cell<u32>>);

impl Tracked {
    fn new() -> Self {
        Self(loom::alloc::Track::new(Cell::new(0)))
    }

    fn touch(&self) -> u32 {
        let count = self.0.get_ref();
        count.replace(count.get() + 1) + 1
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.touch();
    }
}

struct OnScheduler {
    core: Core,
    /// Lives exactly as long as the task's cell.
    _cell: loom::alloc::Track<()>,
}

impl Home for OnScheduler {
    type Poller = Mock;
    const IS_SCHEDULER: bool = true;

    fn scheduler(&self) -> Option<&Core> {
        Some(&self.core)
    }

    fn execute(&self, job: Job) {
        self.core.post(job);
    }
}

/// Lends out its waker at the first poll, and is ready at the second.
struct TwoPolls {
    polls: Tracked,
    lend: Option<Box<dyn FnOnce(Waker) + Send>>,
}

impl Future for TwoPolls {
    type Output = Tracked;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Tracked> {
        assert!(self.polls.touch() <= 2);
        let Some(lend) = self.lend.take() else { return Poll::Ready(Tracked::new()) };
        lend(cx.waker().clone());
        Poll::Pending
    }
}

fn launch<F: Future<Output: Send> + Send + 'static>(core: &Core, future: F) -> Join<F::Output> {
    core.work_started();
    let home = OnScheduler { core: core.clone(), _cell: loom::alloc::Track::new(()) };
    task::spawn(home, future, Options::default()).unwrap()
}

fn start(core: &Core, lend: impl FnOnce(Waker) + Send + 'static) -> Join<Tracked> {
    launch(core, TwoPolls { polls: Tracked::new(), lend: Some(Box::new(lend)) })
}

/// A task that has been polled once, and its waker.
fn waiting(core: &Core) -> (Join<Tracked>, Waker) {
    let lent = Arc::new(Mutex::new(None));
    let slot = lent.clone();
    let task = start(core, move |waker| *slot.lock().unwrap() = Some(waker));
    assert_eq!(core.run(Limits::POLL).unwrap(), 1);
    let waker = lent.lock().unwrap().take().unwrap();
    (task, waker)
}

fn join(mut task: Join<Tracked>) -> Result<Tracked, TaskError> {
    park_on(poll_fn(|cx| task.poll(cx.waker())))
}

fn run(core: &Core) -> usize {
    core.run(Limits::RUN).unwrap()
}

fn with_scheduler(preemptions: usize, body: fn(&Core)) {
    explore(preemptions, move || body(&scheduler(Shape::SharedWait, 1)));
}

#[test]
fn loom_a_wake_during_a_poll_leads_to_another() {
    with_scheduler(3, |core| {
        let task = start(core, |waker| drop(spawn(|| waker.wake())));
        assert_eq!(run(core), 2);
        join(task).unwrap();
    });
}

#[test]
fn loom_a_poll_sees_what_came_before_its_wake() {
    with_scheduler(2, |core| {
        let flag = Arc::new(AtomicBool::new(false));
        let mut setter = Some(flag.clone());
        let future = poll_fn(move |cx| {
            if let Some(flag) = setter.take() {
                let waker = cx.waker().clone();
                spawn(move || {
                    flag.store(true, Relaxed);
                    waker.wake();
                });
            }
            if flag.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        });
        let task = launch(core, future);
        run(core);
        assert!(task.is_finished());
    });
}

#[test]
fn loom_two_wakes_make_one_job() {
    with_scheduler(3, |core| {
        let (task, waker) = waiting(core);
        let other = waker.clone();
        let waking = spawn(|| other.wake());
        waker.wake_by_ref();
        drop((task, waker));
        waking.join().unwrap();
        assert_eq!(run(core), 1);
    });
}

#[test]
fn loom_a_joiner_gets_the_result_of_a_finishing_task() {
    with_scheduler(4, |core| {
        let task = start(core, Waker::wake);
        beside(core, run);
        assert_eq!(join(task).unwrap().touch(), 1);
    });
}

#[test]
fn loom_a_result_is_dropped_once_when_its_handle_goes() {
    with_scheduler(3, |core| {
        let mut task = start(core, Waker::wake);
        let runner = beside(core, run);
        drop(task.poll(Waker::noop()));
        drop(task);
        assert_eq!(runner.join().unwrap(), 2);
    });
}

#[test]
fn loom_a_cancel_ends_a_task_that_nobody_wakes() {
    with_scheduler(3, |core| {
        let task = start(core, drop);
        let runner = beside(core, run);
        task.cancel();
        assert!(join(task).is_err_and(|error| error.is_cancelled()));
        runner.join().unwrap();
    });
}

#[test]
fn loom_a_cancel_against_a_wake_ends_the_task_once() {
    with_scheduler(1, |core| {
        let (task, waker) = waiting(core);
        spawn(|| waker.wake());
        let runner = beside(core, run);
        task.cancel();
        assert!(join(task).err().is_none_or(|error| error.is_cancelled()));
        assert_eq!(runner.join().unwrap(), 1);
    });
}

#[test]
fn loom_teardown_against_a_wake_frees_the_task() {
    with_scheduler(3, |core| {
        let (task, waker) = waiting(core);
        spawn(|| waker.wake());
        core.shut_down();
        assert!(join(task).is_err_and(|error| error.is_cancelled()));
    });
}

#[test]
fn loom_teardown_against_a_poll_ends_the_task() {
    with_scheduler(3, |core| {
        let task = start(core, drop);
        let runner = beside(core, |core| core.run(Limits::POLL).unwrap());
        core.shut_down();
        assert!(join(task).is_err_and(|error| error.is_cancelled()));
        runner.join().unwrap();
    });
}
