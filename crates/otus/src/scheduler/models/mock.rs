//! A driver that does no more than the [`Poller`] contract demands.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem};

use loom::sync::{Condvar, Mutex};

use crate::base::job::Job;
use crate::scheduler::{AlsoWakeFor, Poller, Scheduler, WakeFlag};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    /// As io_uring.
    SeparateLanes,
    /// As epoll.
    SharedWait,
}

pub(super) struct Mock {
    shape: Shape,
    opened: AtomicUsize,
    queues: Mutex<[Queue; 3]>,
    changed: Condvar,
    watchdog_is_set: Mutex<bool>,
    watchdog_changed: Condvar,
    pub(super) mailbox: Mutex<Vec<Job>>,
}

#[derive(Default)]
struct Queue {
    /// A thread is waiting here, which keeps all others out.
    taken: bool,
    /// Whoever looks first swallows it.
    interrupted: bool,
    completions: Vec<Job>,
}

impl Queue {
    fn reap(&mut self) -> Vec<Job> {
        self.interrupted = false;
        mem::take(&mut self.completions)
    }
}

impl Mock {
    pub(super) fn new(shape: Shape) -> Self {
        Self {
            shape,
            opened: AtomicUsize::new(0),
            queues: Mutex::default(),
            changed: Condvar::new(),
            watchdog_is_set: Mutex::new(false),
            watchdog_changed: Condvar::new(),
            mailbox: Mutex::default(),
        }
    }

    /// Has whoever reaps `lane` post `handler`.
    pub(super) fn complete(&self, lane: usize, handler: Job) {
        self.queues.lock().unwrap()[lane].completions.push(handler);
        self.changed.notify_all();
    }
}

fn deliver(scheduler: &Scheduler<Mock>, handlers: Vec<Job>) -> bool {
    let any = !handlers.is_empty();
    handlers.into_iter().for_each(|handler| scheduler.post(handler));
    any
}

impl Poller for Mock {
    /// The index of the lane's queue.
    type Lane = usize;

    fn open_lane(&self) -> io::Result<usize> {
        Ok(if self.lanes_are_separate() { self.opened.fetch_add(1, Relaxed) } else { 0 })
    }

    fn lanes_are_separate(&self) -> bool {
        self.shape == Shape::SeparateLanes
    }

    fn turn(scheduler: &Scheduler<Self>, &lane: &usize) -> io::Result<bool> {
        let mut queues = scheduler.poller.queues.lock().unwrap();
        let handlers = if queues[lane].taken { Vec::new() } else { queues[lane].reap() };
        drop(queues);
        Ok(deliver(scheduler, handlers))
    }

    fn wait(
        scheduler: &Scheduler<Self>,
        &lane: &usize,
        wake_flag: &WakeFlag,
        also: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mock = &scheduler.poller;
        let mut watched = vec![lane];
        if also.unclaimed_lanes && mock.lanes_are_separate() {
            watched.extend(scheduler.unclaimed_lanes().map(|lane| *lane));
        }
        let mut queues = mock.queues.lock().unwrap();
        while queues[lane].taken {
            queues = mock.changed.wait(queues).unwrap();
        }
        queues[lane].taken = true;
        let may_block = wake_flag.arm();
        while may_block
            && !queues[lane].interrupted
            && watched.iter().all(|&lane| queues[lane].completions.is_empty())
        {
            if timeout.is_some() || also.watchdog && *mock.watchdog_is_set.lock().unwrap() {
                drop(queues);
                loom::thread::yield_now();
                queues = mock.queues.lock().unwrap();
                break;
            }
            queues = mock.changed.wait(queues).unwrap();
        }
        wake_flag.disarm();
        queues[lane].taken = false;
        let handlers = queues[lane].reap();
        drop(queues);
        if !mock.lanes_are_separate() {
            mock.changed.notify_all();
        }
        deliver(scheduler, handlers);
        Ok(())
    }

    fn interrupt(&self, &lane: &usize) {
        self.queues.lock().unwrap()[lane].interrupted = true;
        self.changed.notify_all();
    }

    fn has_watchdog(&self) -> bool {
        true
    }

    fn set_watchdog(&self, timeout: Option<Duration>) {
        *self.watchdog_is_set.lock().unwrap() = timeout.is_some();
        self.watchdog_changed.notify_all();
        if self.lanes_are_separate() {
            let _queues = self.queues.lock().unwrap();
            self.changed.notify_all();
        }
    }

    fn wait_for_watchdog(&self) {
        let mut is_set = self.watchdog_is_set.lock().unwrap();
        while !mem::take(&mut *is_set) {
            is_set = self.watchdog_changed.wait(is_set).unwrap();
        }
        drop(is_set);
        loom::thread::yield_now();
    }

    fn attend(scheduler: &Scheduler<Self>) {
        let mail = mem::take(&mut *scheduler.poller.mailbox.lock().unwrap());
        deliver(scheduler, mail);
    }
}
