//! Threads that start on demand, up to a bound, and exit when idle.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Condvar;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem, thread};

use crate::base::affinity;
use crate::base::fork::Origin;
use crate::base::mutex::{Mutex, unpoisoned};
use crate::base::spin::{Lookout, Spin};
use crate::base::unwind::catch;

/// How long an idle thread stays.
pub(in crate::driver) const IDLE_TIME: Duration = Duration::from_secs(10);

/// Runs `job` on a thread that no context waits for. It is for blocking calls whose result, if any,
/// is reported some other way.
pub(in crate::driver) fn detach(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    static DETACHED: Threads<Box<dyn FnOnce() + Send>> =
        Threads::new(4096, IDLE_TIME, |job, _busy| job());
    DETACHED.enqueue(Box::new(job)).map(drop).map_err(|(_, error)| error)
}

/// Runs jobs of type `T`, oldest first.
pub(in crate::driver) struct Threads<T> {
    most: usize,
    patience: Duration,
    run: fn(T, Busy<'_>),
    state: Mutex<State<T>>,
    arrival: Condvar,
    busy: AtomicUsize,
    lookout: Lookout,
}

/// Counts a thread as busy. A job drops it before it announces its end, so that a next job which follows
/// at once is left to the same thread, and neither wakes nor starts another.
pub(in crate::driver) struct Busy<'a>(&'a AtomicUsize);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

struct State<T> {
    /// By ticket, so that a call can leave from anywhere.
    queue: BTreeMap<u64, T>,
    next_ticket: u64,
    alive: usize,
    /// Those that are neither waiting nor busy will look at the queue without being woken.
    waiting: usize,
    /// The one whose threads these are.
    process: Option<Origin>,
}

impl<T: Send + 'static> Threads<T> {
    pub(in crate::driver) const fn new(
        most: usize,
        patience: Duration,
        run: fn(T, Busy<'_>),
    ) -> Self {
        let state =
            State { queue: BTreeMap::new(), next_ticket: 0, alive: 0, waiting: 0, process: None };
        let state = Mutex::new(state);
        let (busy, lookout) = (AtomicUsize::new(0), Lookout::new());
        Self { most, patience, run, state, arrival: Condvar::new(), busy, lookout }
    }

    /// Returns the call's ticket. Fails only if there is no thread and none can be started.
    pub(in crate::driver) fn enqueue(&'static self, call: T) -> Result<u64, (T, io::Error)> {
        let mut state = self.state.lock();
        if state.process.replace(Origin::this_process()).is_some_and(Origin::is_inherited) {
            // A forked child has none of the threads, and must not repeat its parent's calls.
            state.alive = 0;
            state.waiting = 0;
            self.busy.store(0, Relaxed);
            mem::forget(mem::take(&mut state.queue));
        }
        let busy = self.busy.load(Relaxed);
        if state.queue.len() + busy >= state.alive && state.alive < self.most {
            let builder = thread::Builder::new().name("otus-blocking".to_owned());
            match affinity::unpinned(|| without_signals(|| builder.spawn(|| self.serve()))) {
                Ok(_) => state.alive += 1,
                Err(error) if state.alive == 0 => return Err((call, error)),
                Err(_) => {}
            }
        }
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.queue.insert(ticket, call);
        let needs_wake = state.queue.len() > state.alive - state.waiting - busy;
        self.lookout.alert();
        drop(state);
        if needs_wake {
            self.arrival.notify_one();
        }
        Ok(ticket)
    }

    /// Gives a job back unless it has begun.
    pub(in crate::driver) fn withdraw(&self, ticket: u64) -> Option<T> {
        self.state.lock().queue.remove(&ticket)
    }

    fn serve(&self) {
        let (mut state, spin) = (self.state.lock(), Spin::default());
        loop {
            if state.queue.is_empty() {
                state = self.lookout.watch(&spin, &self.state, state);
            }
            state.waiting += 1;
            (state, _) = unpoisoned(self.arrival.wait_timeout_while(
                state,
                self.patience,
                |state| state.queue.is_empty(),
            ));
            state.waiting -= 1;
            let Some((_, call)) = state.queue.pop_first() else { break };
            self.busy.fetch_add(1, Relaxed);
            drop(state);
            // A call that outlasts its context makes its own wake, and a waker may panic.
            _ = catch(|| (self.run)(call, Busy(&self.busy)));
            state = self.state.lock();
        }
        state.alive -= 1;
    }

    #[cfg(test)]
    pub(in crate::driver) fn alive(&self) -> usize {
        self.state.lock().alive
    }
}

/// Runs `spawn` with every signal blocked. A thread inherits its creator's mask, so there is no
/// moment at which a signal could be delivered to the new one.
#[cfg(unix)]
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zero bytes are a valid set, and both sets outlive the calls.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let _restore = scopeguard::guard(before, |before| {
        // SAFETY: the set is initialised, and the old one is not asked for.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    });
    spawn()
}

#[cfg(not(unix))]
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}
