//! The threads of a pool or of a set of contexts.
//!
//! Each thread owns its context, or a share of it, until it has left the loop. So the workers may be
//! dropped from one of their own handlers: the context then goes with its last thread.

use std::sync::{Arc, mpsc};
use std::{io, mem};

use super::owner::Owner;
use crate::base::affinity;
use crate::base::error::{Abort, while_doing};
use crate::base::fork::Origin;
use crate::base::mutex::Mutex;
use crate::base::thread::{self, JoinHandle, ThreadId};
use crate::base::token::CancelToken;
use crate::base::unwind::{Panic, catch};
use crate::executor::{Executor, Handle, WorkGuard};
use crate::scheduler::Limits;

/// The settings of the threads.
#[derive(Clone, Default)]
pub(super) struct Threads {
    pub(super) count: Option<usize>,
    pub(super) name: Option<String>,
    pub(super) pinned: bool,
    pub(super) on_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
}

impl Threads {
    fn count(&self) -> io::Result<usize> {
        match self.count {
            Some(0) => Err(invalid("threads is 0, but must be at least 1")),
            Some(count) => Ok(count),
            None => Ok(thread::cores()),
        }
    }

    fn name(&self, index: usize) -> io::Result<String> {
        match self.name.as_deref().unwrap_or("otus") {
            name if name.contains('\0') => Err(invalid("the thread name contains a zero byte")),
            name => Ok(format!("{name}-{index}")),
        }
    }

    /// Called on the new thread.
    fn prepare(&self, index: usize) -> io::Result<()> {
        if self.pinned && !thread::is_simulated() && affinity::pin(index).is_none() {
            let cause = "the system would not pin a thread to a core";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        self.on_start.iter().for_each(|hook| hook(index));
        Ok(())
    }
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

#[derive(Debug)]
pub(super) struct Workers {
    /// The context of each thread.
    pub(super) handles: Vec<Handle>,
    ids: Vec<ThreadId>,
    guards: Mutex<Vec<WorkGuard>>,
    threads: Mutex<Vec<JoinHandle<io::Result<()>>>>,
    /// Disconnects when every thread has let go of its context.
    departures: Mutex<mpsc::Receiver<()>>,
    /// Cancelled once a handler has panicked or a thread has failed, which `join` then reports.
    pub(super) failure: CancelToken,
    origin: Origin,
}

impl Workers {
    /// Returns once each thread has called `open`, has entered the context and is about to run it.
    pub(super) fn start(
        settings: &Threads,
        open: impl Fn() -> io::Result<Arc<Owner>> + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (present, departures) = mpsc::channel();
        let mut workers = Self {
            handles: Vec::new(),
            ids: Vec::new(),
            guards: Mutex::default(),
            threads: Mutex::default(),
            departures: Mutex::new(departures),
            failure: CancelToken::new(),
            origin: Origin::this_process(),
        };
        // Declared after `workers`, so that after a failure they are dropped before it waits.
        let (present, mut arrivals) = (present, Vec::new());
        for index in 0..settings.count()? {
            let (arrived, arrival) = mpsc::channel();
            let (name, settings) = (settings.name(index)?, settings.clone());
            let (open, present) = (open.clone(), present.clone());
            let failure = workers.failure.clone();
            let body = move || {
                let (_present, open) = (present, open);
                let served = settings.prepare(index).and_then(|()| open()).and_then(|context| {
                    let handle = &context.0;
                    let work = handle.work_guard();
                    // The outer entry claims the thread's lane for good. That may need a new ring,
                    // whose failure the builder must hear of.
                    handle.wait_for(async {
                        _ = arrived.send(Ok((handle.clone(), work, thread::current_id())));
                        serve(&context, &failure)
                    })
                });
                served.unwrap_or_else(|error| arrived.send(Err(error)).or(Ok(())))
            };
            let thread =
                thread::spawn(name, body).map_err(|e| while_doing("starting a thread", e))?;
            workers.threads.lock().push(thread);
            arrivals.push(arrival);
        }
        for arrival in arrivals {
            let panicked = |_| io::Error::other("the hook at the start of a thread panicked");
            let (handle, guard, id) = thread::receive(|| &arrival).map_err(panicked)??;
            workers.ids.push(id);
            workers.handles.push(handle);
            workers.guards.lock().push(guard);
        }
        Ok(workers)
    }

    fn includes_this_thread(&self) -> bool {
        self.ids.contains(&thread::current_id())
            || self.handles.iter().any(Handle::running_in_this_thread)
    }

    pub(super) fn stop(&self) {
        self.handles.iter().for_each(Handle::stop);
    }

    pub(super) fn join(&self) -> io::Result<()> {
        if self.origin.is_inherited() {
            return Err(Abort::Inherited.into());
        }
        if self.includes_this_thread() {
            let cause = "`join` was called by one of the threads that it would wait for";
            return Err(io::Error::new(io::ErrorKind::Deadlock, cause));
        }
        self.guards.lock().clear();
        _ = thread::receive(|| self.departures.lock());
        // Held throughout, so that a second caller waits too.
        let mut threads = self.threads.lock();
        let endings: Vec<_> =
            threads.drain(..).map(|thread| thread.join().map_err(Panic::from)).collect();
        drop(threads);
        let endings: Result<Vec<_>, Panic> = endings.into_iter().collect();
        endings.unwrap_or_else(|panic| panic.resume()).into_iter().collect()
    }
}

/// Runs the loop to its end whatever its handlers do, and then resumes the first panic.
fn serve(context: &Owner, failure: &CancelToken) -> io::Result<()> {
    let mut first_panic = None;
    loop {
        let ending = catch(|| context.run(Limits::RUN).inspect_err(|_| context.0.stop()));
        if !matches!(ending, Ok(Ok(_))) && !thread::has_crashed() {
            failure.cancel();
        }
        match (ending, first_panic.take()) {
            (Err(panic), _) if thread::has_crashed() => panic.resume(),
            (Err(panic), earlier) => first_panic = earlier.or(Some(panic)),
            (Ok(_), Some(panic)) => panic.resume(),
            (Ok(result), None) => return result.map(drop),
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if self.origin.is_inherited() {
            // A forked child has none of the threads. It must not wait for them, nor for a lock that
            // one of them held, nor detach a thread of its own that has taken over an id.
            return mem::forget((mem::take(&mut self.threads), mem::take(&mut self.guards)));
        }
        self.stop();
        self.guards.lock().clear();
        if self.includes_this_thread() {
            return;
        }
        _ = thread::receive(|| self.departures.lock());
        // On Windows no thread can exit while this one is in a thread-local's destructor.
        if !cfg!(windows) {
            mem::take(&mut *self.threads.lock())
                .into_iter()
                .for_each(|thread| _ = thread.join().map_err(Panic::from));
        }
    }
}

/// Gives the builder of a pool or a set its settings.
macro_rules! thread_settings {
    ($owner:ty) => {
        impl Builder<$owner> {
            /// How many threads to start, at least one; by default, one for each core.
            pub fn threads(mut self, count: usize) -> Self {
                self.threads.count = Some(count);
                self
            }

            /// Names the threads `name-0`, `name-1` and so on; `otus` by default.
            pub fn thread_name(mut self, name: impl Into<String>) -> Self {
                self.threads.name = Some(name.into());
                self
            }

            /// Keeps each thread on one of the cores that the building thread may use, taking them
            /// in turn. The threads and children that Otus starts for them are not pinned. Building
            /// fails if the system refuses.
            pub fn pinned(mut self) -> Self {
                self.threads.pinned = true;
                self
            }

            /// Calls `hook` on each thread with its index, before `build` returns. Building fails
            /// if the hook panics.
            pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
                self.threads.on_start = Some(std::sync::Arc::new(hook));
                self
            }
        }
    };
}
pub(super) use thread_settings;
