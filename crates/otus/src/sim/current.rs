//! What the lower layers know of a simulation: the calling thread's part in it, if it has one.
//!
//! A simulated thread is a coroutine, and all of a simulation's threads share one real thread. So
//! code that would block the real thread must call [`wait`] instead, which lets the others run.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::io::ErrorKind::*;
use std::panic::Location;
use std::sync::Arc;
use std::{io, panic, ptr, thread};

use scopeguard::defer;

pub(crate) use super::kernel::process::Process;
pub(crate) use super::kernel::threads::Wait;
use crate::base::error::cancel_reason;

/// This many pieces of work with no wait between them take time. Otherwise a thread that spins would
/// stop the clock.
const BUSY_STEPS: u32 = 256;

const CONNECTION_ENDINGS: [io::ErrorKind; 7] = [
    BrokenPipe,
    ConnectionAborted,
    ConnectionRefused,
    ConnectionReset,
    NotConnected,
    TimedOut,
    UnexpectedEof,
];

/// A simulated thread.
#[derive(Clone)]
pub(crate) struct Thread {
    pub(crate) process: Arc<Process>,
    pub(crate) id: usize,
}

/// The payload with which the threads of a crashed process unwind.
pub(crate) struct Crash;

struct Running<'a> {
    thread: &'a Thread,
    /// Pieces of work since it last waited for a wake.
    busy_steps: Cell<u32>,
    /// Switches to the simulation's loop. Returns whether that was panicking when it switched back.
    suspend: &'a dyn Fn() -> bool,
    /// `std::thread::panicking` is true on this thread, and says nothing about it.
    shares_panic: Cell<bool>,
}

thread_local!(static RUNNING: Cell<*const Running<'static>> = const { Cell::new(ptr::null()) });

thread_local!(static HAS_ENDLESS_PANIC: Cell<bool> = const { Cell::new(false) });

/// Notes that a thread has been given up. If that was in the middle of unwinding, the real thread
/// counts as panicking for good, which must not keep the threads of later hosts from crashing.
pub(crate) fn note_leak() {
    HAS_ENDLESS_PANIC.set(thread::panicking());
}

fn replacing<R>(running: *const Running<'static>, body: impl FnOnce() -> R) -> R {
    let outer = RUNNING.replace(running);
    defer! { RUNNING.set(outer); }
    body()
}

#[inline]
fn with_running<R>(body: impl FnOnce(&Running<'_>) -> R) -> Option<R> {
    // SAFETY: the pointer is set only while `run_as` is on the running stack, below the caller.
    unsafe { RUNNING.get().as_ref() }.map(body)
}

/// Runs `body` as a simulated thread, which calls `suspend` when it has to wait.
pub(crate) fn run_as<R>(
    thread: &Thread,
    suspend: &dyn Fn() -> bool,
    body: impl FnOnce() -> R,
) -> R {
    let (busy_steps, shares_panic) = Default::default();
    let running = Running { thread, busy_steps, suspend, shares_panic };
    replacing(ptr::from_ref(&running).cast(), body)
}

/// Runs `body` as no simulated thread. Every switch of stacks must be made inside this.
pub(crate) fn set_aside<R>(body: impl FnOnce() -> R) -> R {
    replacing(ptr::null(), body)
}

/// Looks at the calling thread, if it is a simulated one.
#[inline]
pub(crate) fn with_thread<R>(look: impl FnOnce(&Thread) -> R) -> Option<R> {
    with_running(|running| look(running.thread))
}

/// The process of the calling thread, if that is a simulated one.
#[inline]
pub(crate) fn process() -> Option<Arc<Process>> {
    with_thread(|thread| thread.process.clone())
}

impl Process {
    /// The calling thread, if it belongs to this process.
    pub(crate) fn own_thread(&self) -> Option<usize> {
        with_thread(|thread| ptr::eq(&*thread.process, self).then_some(thread.id))?
    }
}

#[inline]
pub(crate) fn is_inside() -> bool {
    !RUNNING.get().is_null()
}

/// Lets the other threads run until `wait` is over. On a real thread it does nothing.
///
/// If the process has crashed, this unwinds, so that no more of its code runs than destructors. In a
/// destructor that must not unwind, or if panics abort, it returns early instead.
pub(crate) fn wait(wait: Wait) {
    with_running(|running| {
        let Thread { process, id } = running.thread;
        let has_crashed = || process.has_crashed();
        let was_alive = !has_crashed();
        if let Wait::Wake(_) = wait {
            running.busy_steps.set(0);
        }
        if process.begin_wait(*id, wait) {
            let was_panicking = thread::panicking() && !HAS_ENDLESS_PANIC.get();
            running.shares_panic.set((running.suspend)() && was_alive && !was_panicking);
        }
        let may_unwind = || running.shares_panic.take() || !thread::panicking();
        if has_crashed() && cfg!(panic = "unwind") && may_unwind() {
            panic::resume_unwind(Box::new(Crash));
        }
    });
}

/// Counts a small piece of work, which mostly takes no time at all. Like [`wait`], it unwinds after
/// a crash. Between jobs the thread holds none of the user's locks, so others may overtake it there.
#[inline]
pub(crate) fn work(is_between_jobs: bool) {
    with_running(|Running { thread, busy_steps, .. }| {
        busy_steps.update(|steps| (steps + 1) % BUSY_STEPS);
        if busy_steps.get() == 0 || thread.process.has_crashed() {
            wait(Wait::Work);
        } else if is_between_jobs && thread.process.has_spawned() {
            wait(Wait::Delay);
        }
    });
}

/// Fails the run if `output`, the result of a task that nobody takes, is an `io::Result<()>` with an
/// error. A cancel is no failure, and neither is the end of a connection, which faults are meant to cause.
#[inline]
pub(crate) fn report_if_error(output: &dyn Any, spawned_at: &Location<'_>) {
    if let Some(Err(error)) = output.downcast_ref::<io::Result<()>>()
        && let Some(process) = process()
        && cancel_reason(error).is_none()
        && !CONNECTION_ENDINGS.contains(&error.kind())
    {
        let cause = format!("the task that was spawned at {spawned_at} failed: {error}");
        process.report_panic(io::Error::new(error.kind(), cause));
    }
}

pub(crate) fn unsupported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("a simulation does not support {what}"))
}
