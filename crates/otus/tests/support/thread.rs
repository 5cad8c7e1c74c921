//! `std::thread`, with threads that are simulated on a simulated host.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, mpsc};
#[allow(unused_imports, reason = "no suite uses all of them")]
pub(crate) use std::thread::{
    Builder, Result, ThreadId, available_parallelism, current, panicking, park, park_timeout,
};
use std::time::Duration;

use otus::{Task, time};

use super::is_simulated;
use super::simulator::blocking;

pub(crate) enum JoinHandle<T> {
    Real(std::thread::JoinHandle<T>),
    Simulated(Task<T>),
}

pub(crate) fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    match is_simulated() {
        true => JoinHandle::Simulated(otus::system().unwrap().spawn_blocking(body)),
        false => JoinHandle::Real(std::thread::spawn(body)),
    }
}

impl<T> JoinHandle<T> {
    pub(crate) fn join(self) -> Result<T> {
        match self {
            Self::Real(thread) => thread.join(),
            Self::Simulated(task) => task.wait().unwrap().map_err(|it| it.into_panic().unwrap()),
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        match self {
            Self::Real(thread) => thread.is_finished(),
            Self::Simulated(task) => task.is_finished(),
        }
    }
}

pub(crate) fn sleep(duration: Duration) {
    match is_simulated() {
        true => blocking(async |io| time::sleep(io, duration).await).unwrap(),
        false => std::thread::sleep(duration),
    }
}

pub(crate) fn yield_now() {
    if is_simulated() { sleep(Duration::from_micros(10)) } else { std::thread::yield_now() }
}

pub(crate) struct Scope<'scope, 'env> {
    real: &'scope std::thread::Scope<'scope, 'env>,
    simulated: Mutex<Vec<Unjoined>>,
}

/// A simulated thread, until its handle or its scope joins it.
type Unjoined = Arc<Mutex<Option<JoinHandle<()>>>>;

pub(crate) enum ScopedJoinHandle<'scope, T> {
    Real(std::thread::ScopedJoinHandle<'scope, T>),
    Simulated(Unjoined, mpsc::Receiver<T>),
}

pub(crate) fn scope<'env, T>(body: impl for<'scope> FnOnce(&Scope<'scope, 'env>) -> T) -> T {
    std::thread::scope(|real| {
        let scope = Scope { real, simulated: Mutex::default() };
        let result = panic::catch_unwind(AssertUnwindSafe(|| body(&scope)));
        let unjoined = scope.simulated.into_inner().unwrap().into_iter();
        let threads = Vec::from_iter(unjoined.filter_map(|thread| thread.lock().unwrap().take()));
        let endings = Vec::from_iter(threads.into_iter().map(JoinHandle::join));
        let result = result.and_then(|value| Result::from_iter(endings).map(|()| value));
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

impl<'scope> Scope<'scope, '_> {
    #[allow(unsafe_code)]
    pub(crate) fn spawn<T: Send + 'scope>(
        &self,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        if !is_simulated() {
            return ScopedJoinHandle::Real(self.real.spawn(body));
        }
        let (sender, result) = mpsc::channel();
        let body: Box<dyn FnOnce() + Send + 'scope> = Box::new(move || _ = sender.send(body()));
        // SAFETY: the scope joins the thread. If the simulation ends first, it unwinds the younger
        // thread before the older.
        let body: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(body) };
        let thread = Arc::new(Mutex::new(Some(spawn(body))));
        self.simulated.lock().unwrap().push(thread.clone());
        ScopedJoinHandle::Simulated(thread, result)
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    pub(crate) fn join(self) -> Result<T> {
        match self {
            Self::Real(thread) => thread.join(),
            Self::Simulated(thread, result) => {
                let thread = thread.lock().unwrap().take().unwrap();
                thread.join().map(|()| result.recv().unwrap())
            }
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        match self {
            Self::Real(thread) => thread.is_finished(),
            Self::Simulated(thread, _) => thread.lock().unwrap().as_ref().unwrap().is_finished(),
        }
    }
}
