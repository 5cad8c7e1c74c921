//! Loom models of the real scheduler and tasks, over a [`Mock`] driver.
//!
//! A lost wake-up shows as a deadlock, or as a monitor that scans until loom gives up. The clock
//! stands still: a timer set to zero is due, and a timed sleep ends when the other threads have had a turn.
//! `LOOM_MAX_PREEMPTIONS` replaces each model's own bound.

mod mock;
mod sleeping;
mod tasks;

use std::sync::Arc;

use loom::model::Builder;
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};

use super::{Poller, Scheduler, Settings};
use mock::{Mock, Shape};

type Core = Arc<Scheduler<Mock>>;

/// In words. Loom's default is too small for a debug build.
const STACK: usize = 1 << 14;

fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(STACK).spawn(body).unwrap()
}

fn explore(preemptions: usize, body: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 5000;
    builder.check(move || drop(spawn(body)));
}

/// A scheduler with its lanes open already, since loom cannot see how a new one is published.
fn scheduler(shape: Shape, lanes: usize) -> Core {
    let core = Scheduler::new(Mock::new(shape), Settings::default()).unwrap();
    for _ in 1..lanes {
        core.lanes.add(core.poller.open_lane().unwrap());
    }
    core
}

/// Explores `body`, in which at most `lanes` threads enter at once, on both shapes of driver.
fn in_both_shapes(lanes: usize, preemptions: usize, body: fn(&Core)) {
    for shape in [Shape::SeparateLanes, Shape::SharedWait] {
        println!("{shape:?}");
        explore(preemptions, move || {
            let core = scheduler(shape, lanes);
            body(&core);
            core.shut_down();
        });
    }
}

/// Runs `body` on another thread.
fn beside<T: Send + 'static>(
    core: &Core,
    body: impl FnOnce(&Core) -> T + Send + 'static,
) -> JoinHandle<T> {
    let core = core.clone();
    spawn(move || body(&core))
}

/// Blocks a thread, in a way that the scheduler cannot see, until it is opened.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn opener(&self) -> impl FnOnce() + Send + use<> {
        let gate = self.clone();
        move || gate.open()
    }

    fn pass(&self) {
        let mut open = self.0.0.lock().unwrap();
        while !*open {
            open = self.0.1.wait(open).unwrap();
        }
    }
}
