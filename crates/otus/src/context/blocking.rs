//! Threads for the user's blocking functions, which come and go with the load.
//!
//! The driver has threads for its own blocking calls. Those run no user code, so that no function
//! of the user's can hold up a look-up or a file.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, MutexGuard, mpsc};
use std::time::Duration;

use super::Service;
use crate::base::fork::Origin;
use crate::base::job::Job;
use crate::base::mutex::{Mutex, unpoisoned};
use crate::base::spin::{Lookout, Spin};
use crate::base::thread;
use crate::base::unwind::{catch, for_all};
use crate::executor::{Handle, Task};

const MOST_THREADS: usize = 512;
const IDLE_TIME: Duration = Duration::from_secs(2);

impl Handle {
    /// Runs `function` on a thread where it may block, and gives its result or its panic in a
    /// [`Task`]. It counts as the context's work, but needs nobody to run the context.
    ///
    /// A context starts such threads as they are needed, and each exits after two idle seconds.
    /// With 512 at work, further functions wait in order. If the system will not start even one,
    /// the function runs as an ordinary job.
    ///
    /// [`Task::cancel`] and the context's drop keep a waiting function from starting. One that has
    /// started runs to its end, and the drop does not wait for it. [`run`](crate::run) waits for
    /// every function that has not been cancelled.
    ///
    /// ```
    /// let ctx = otus::IoContext::new()?;
    /// let folder = ctx.spawn_blocking(|| std::fs::canonicalize("."));
    /// assert!(ctx.block_on(async { folder.await? })??.is_absolute());
    /// # std::io::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn spawn_blocking<R: Send + 'static>(
        &self,
        function: impl FnOnce() -> R + Send + 'static,
    ) -> Task<R> {
        // There is none once the context is dropped, and dropping the job then cancels the task.
        let pool = self.blocking_pool();
        self.call_elsewhere(function, move |job| {
            if let Some(pool) = &pool {
                pool.execute(job);
            }
        })
    }

    fn blocking_pool(&self) -> Option<Arc<Pool>> {
        let (state, lookout) = Default::default();
        self.service(|handle| Ok(Pool { handle: handle.clone(), state, lookout })).ok()
    }

    /// Has the context's blocking functions outlast its drop, and gives what waits for them.
    ///
    /// Its drop waits until the context has been dropped and its blocking functions have returned. In
    /// that order, a function that waits for one of the context's tasks sees the task go.
    pub(super) fn await_blocking_work(&self) -> impl Sized + use<> {
        #[cfg(feature = "tokio")]
        self.await_tokio_threads();
        let (busy, finished) = mpsc::channel();
        if let Some(pool) = self.blocking_pool() {
            pool.state.lock().awaited_by = Some(busy);
        }
        scopeguard::guard(Origin::this_process(), move |origin| {
            // A forked child has none of the threads.
            if !origin.is_inherited() {
                _ = thread::receive(|| &finished);
            }
        })
    }
}

struct Pool {
    handle: Handle,
    state: Mutex<State>,
    lookout: Lookout,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    /// What each idle thread waits on. The latest is woken first, so that under a light load the
    /// others reach their idle time.
    idle: Vec<Arc<Condvar>>,
    threads: usize,
    is_closed: bool,
    /// The result of `await_blocking_work` waits for this to be dropped.
    awaited_by: Option<mpsc::Sender<()>>,
}

impl State {
    fn tell_if_finished(&mut self) {
        if self.is_closed && self.threads == 0 {
            self.awaited_by = None;
        }
    }
}

impl Pool {
    fn execute(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        if state.is_closed {
            return drop(state);
        }
        state.queue.push_back(job);
        self.handle.core.await_call();
        if self.lookout.alert() {
            return;
        }
        if let Some(thread) = state.idle.pop() {
            drop(state);
            thread.notify_one();
        } else if state.threads < MOST_THREADS {
            state.threads += 1;
            drop(state);
            self.start_thread();
        }
    }

    fn start_thread(self: &Arc<Self>) {
        let pool = self.clone();
        // A real thread would give a simulated host's functions the real system.
        let is_foreign = self.handle.core.clock.is_simulated() && !thread::is_simulated();
        if is_foreign || thread::spawn("otus-worker".to_owned(), move || pool.serve()).is_err() {
            let mut state = self.state.lock();
            state.threads -= 1;
            state.tell_if_finished();
            let stranded = (state.threads == 0).then(|| mem::take(&mut state.queue));
            drop(state);
            stranded.into_iter().flatten().for_each(|job| self.handle.core.post(job));
        }
    }

    fn serve(&self) {
        #[cfg(feature = "tokio")]
        let runtime = self.handle.tokio_runtime();
        #[cfg(feature = "tokio")]
        let _current = runtime.as_ref().map(tokio::runtime::Handle::enter);
        let (wake, spin) = (Arc::new(Condvar::new()), Spin::default());
        while let Some(job) = self.next_job(&wake, &spin) {
            // The task catches the function's panic, but not that of a waker or of the panic hook.
            _ = catch(|| job.run());
        }
    }

    /// With `None`, the thread is no longer counted.
    fn next_job(&self, wake: &Arc<Condvar>, spin: &Spin) -> Option<Job> {
        let mut state = self.state.lock();
        // A simulated thread cannot wait on a `Condvar`, and costs little to start.
        let mut may_wait = !thread::is_simulated();
        if may_wait && state.queue.is_empty() {
            state = self.lookout.watch(spin, &self.state, state);
        }
        loop {
            if let Some(job) = state.queue.pop_front() {
                return Some(job);
            } else if state.is_closed || !may_wait {
                state.threads -= 1;
                state.tell_if_finished();
                state.queue.shrink_to_fit();
                return None;
            }
            (state, may_wait) = wait_idle(state, wake);
        }
    }
}

/// Returns whether the thread was woken before its idle time had passed.
fn wait_idle<'a>(
    mut state: MutexGuard<'a, State>,
    wake: &Arc<Condvar>,
) -> (MutexGuard<'a, State>, bool) {
    state.idle.push(wake.clone());
    let is_listed = |state: &mut State| state.idle.iter().rev().any(|it| Arc::ptr_eq(it, wake));
    let waited = wake.wait_timeout_while(state, IDLE_TIME, is_listed);
    let (mut state, wait) = unpoisoned(waited);
    if wait.timed_out() {
        state.idle.retain(|it| !Arc::ptr_eq(it, wake));
    }
    (state, !wait.timed_out())
}

impl Service for Pool {
    fn shut_down(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.idle.drain(..).for_each(|thread| thread.notify_one());
        state.tell_if_finished();
        if state.awaited_by.is_none() {
            let unstarted = mem::take(&mut state.queue);
            drop(state);
            for_all(unstarted, drop);
        }
    }
}
