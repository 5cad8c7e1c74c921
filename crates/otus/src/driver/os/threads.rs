//! Threads that start on demand, up to a bound, and exit when idle.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, process, thread};

use crate::base::affinity;
use crate::base::unwind::catch;

/// How long an idle thread stays.
pub(in crate::driver) const IDLE_TIME: Duration = Duration::from_secs(10);

/// Runs `job` on a thread that no context waits for. It is for blocking calls whose result, if any,
/// is reported some other way.
pub(in crate::driver) fn detach(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    static DETACHED: Threads<Box<dyn FnOnce() + Send>> = Threads::new(4096, IDLE_TIME, |job| job());
    DETACHED.enqueue(Box::new(job)).map(drop).map_err(|(_, error)| error)
}

/// Runs jobs of type `T`, oldest first.
pub(in crate::driver) struct Threads<T> {
    most: usize,
    patience: Duration,
    run: fn(T),
    state: Mutex<State<T>>,
    arrival: Condvar,
}

struct State<T> {
    /// By ticket, so that a call can leave from anywhere.
    queue: BTreeMap<u64, T>,
    next_ticket: u64,
    alive: usize,
    /// The others each look at the queue before they exit.
    busy: usize,
    /// The one whose threads these are.
    process: u32,
}

impl<T: Send + 'static> Threads<T> {
    pub(in crate::driver) const fn new(most: usize, patience: Duration, run: fn(T)) -> Self {
        let state = State { queue: BTreeMap::new(), next_ticket: 0, alive: 0, busy: 0, process: 0 };
        Self { most, patience, run, state: Mutex::new(state), arrival: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the call's ticket. Fails only if there is no thread and none can be started.
    pub(in crate::driver) fn enqueue(&'static self, call: T) -> Result<u64, (T, io::Error)> {
        let (process, mut state) = (process::id(), self.lock());
        if mem::replace(&mut state.process, process) != process {
            // A forked child has none of the threads, and must not repeat its parent's calls.
            (state.alive, state.busy) = (0, 0);
            mem::forget(mem::take(&mut state.queue));
        }
        if state.queue.len() + state.busy >= state.alive && state.alive < self.most {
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
        drop(state);
        self.arrival.notify_one();
        Ok(ticket)
    }

    /// Gives a job back unless it has begun.
    pub(in crate::driver) fn withdraw(&self, ticket: u64) -> Option<T> {
        self.lock().queue.remove(&ticket)
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            (state, _) = self
                .arrival
                .wait_timeout_while(state, self.patience, |state| state.queue.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            let Some((_, call)) = state.queue.pop_first() else { break };
            state.busy += 1;
            drop(state);
            // A call that outlasts its context makes its own wake, and a waker may panic.
            _ = catch(|| (self.run)(call));
            state = self.lock();
            state.busy -= 1;
        }
        state.alive -= 1;
    }

    #[cfg(test)]
    pub(in crate::driver) fn alive(&self) -> usize {
        self.lock().alive
    }
}

/// Runs `spawn` with every signal blocked. A thread inherits its creator's mask, so there is no
/// moment at which a signal could be delivered to the new one.
#[cfg(unix)]
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    use std::ptr;

    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is initialised, and the old one is not asked for.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    // SAFETY: zero bytes are a valid set, and both sets outlive the calls.
    let _restore = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        Restore(before)
    };
    spawn()
}

#[cfg(not(unix))]
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}
