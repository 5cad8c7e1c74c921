//! Threads as the layers above start, name and wait for them. Inside a simulation they are
//! simulated threads, and otherwise those of `std`.

use std::sync::mpsc::{Receiver, RecvError};
use std::{io, thread};

use super::affinity;

#[cfg(feature = "sim")]
use {
    super::unwind::{Panic, catch},
    crate::sim::current,
    std::sync::mpsc::{self, TryRecvError},
};

/// Tells a thread from all the others that are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadId {
    real: thread::ThreadId,
    #[cfg(feature = "sim")]
    simulated: Option<usize>,
}

pub(crate) fn current_id() -> ThreadId {
    ThreadId {
        real: thread::current().id(),
        #[cfg(feature = "sim")]
        simulated: current::with_thread(|thread| thread.id),
    }
}

pub(crate) fn is_simulated() -> bool {
    cfg_select! {
        feature = "sim" => current::is_inside(),
        _ => false,
    }
}

/// Whether this is a thread of a simulated host that has crashed, and so must end.
pub(crate) fn has_crashed() -> bool {
    cfg_select! {
        feature = "sim" => current::with_thread(|thread| thread.process.has_crashed()) == Some(true),
        _ => false,
    }
}

/// Fails with `Unsupported` on a simulated thread, which must not reach `what`.
#[cfg_attr(not(feature = "sim"), expect(unused_variables))]
pub(crate) fn refuse_if_simulated(what: &str) -> io::Result<()> {
    #[cfg(feature = "sim")]
    if current::is_inside() {
        return Err(current::unsupported(what));
    }
    Ok(())
}

/// How many threads can run at once. A simulated host has the same number on every machine.
pub(crate) fn cores() -> usize {
    if is_simulated() {
        4
    } else {
        affinity::unpinned(thread::available_parallelism).map_or(1, usize::from)
    }
}

/// The nanoseconds for which this thread has run. Only Linux is asked.
pub(crate) fn cpu_time() -> Option<u64> {
    cfg_select! {
        target_os = "linux" => {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
            Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
        }
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) enum JoinHandle<T> {
    Real(thread::JoinHandle<T>),
    #[cfg(feature = "sim")]
    Simulated(Receiver<thread::Result<T>>),
}

pub(crate) fn spawn<T: Send + 'static>(
    name: String,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    #[cfg(feature = "sim")]
    if let Some(process) = current::process() {
        let (sender, receiver) = mpsc::channel();
        let body = move || _ = sender.send(catch(body).map_err(Panic::into_payload));
        process.spawn(name, Box::new(body));
        return Ok(JoinHandle::Simulated(receiver));
    }
    affinity::unpinned(|| thread::Builder::new().name(name).spawn(body)).map(JoinHandle::Real)
}

impl<T> JoinHandle<T> {
    pub(crate) fn join(self) -> thread::Result<T> {
        match self {
            Self::Real(thread) => thread.join(),
            #[cfg(feature = "sim")]
            Self::Simulated(result) => {
                receive(|| &result).unwrap_or_else(|_| Err(Box::new(current::Crash)))
            }
        }
    }
}

/// Blocks until another thread sends something, or all senders are gone. `receiver` may take a
/// lock, which a simulated thread does not hold while it waits.
pub(crate) fn receive<T, R: std::ops::Deref<Target = Receiver<T>>>(
    receiver: impl Fn() -> R,
) -> Result<T, RecvError> {
    #[cfg(feature = "sim")]
    while current::is_inside() {
        let attempt = receiver().try_recv();
        match attempt {
            Err(TryRecvError::Empty) => current::wait(current::Wait::OtherThreads),
            result => return result.map_err(|_| RecvError),
        }
    }
    receiver().recv()
}
