//! What the tests of this suite share.

use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use otus::{Executor, IoContext, Job};

use crate::support::{thread, watched};

/// For tests that use no particular back end.
pub(crate) fn once(test: impl FnOnce() + Send + 'static) {
    watched("the default back end".to_owned(), test);
}

/// What happened, in order.
#[derive(Clone)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn writer(&self, entry: T) -> impl FnOnce() + Send + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    /// Adds `entry` when the result is dropped.
    pub(crate) fn on_drop(&self, entry: T) -> OnDrop {
        OnDrop::new(self.writer(entry))
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

pub(crate) struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl OnDrop {
    pub(crate) fn new(action: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// An executor whose `execute` is a closure, and that always claims to be running here, or never.
#[derive(Clone)]
pub(crate) struct Custom(Arc<dyn Fn(Job) + Send + Sync>, bool);

impl Custom {
    pub(crate) fn new(claims_thread: bool, execute: impl Fn(Job) + Send + Sync + 'static) -> Self {
        Self(Arc::new(execute), claims_thread)
    }
}

impl Executor for Custom {
    fn execute(&self, job: Job) {
        self.0(job);
    }

    fn running_in_this_thread(&self) -> bool {
        self.1
    }
}

pub(crate) fn run_on_threads(ctx: &IoContext, count: usize) {
    thread::scope(|threads| (0..count).for_each(|_| _ = threads.spawn(|| ctx.run().unwrap())));
}

/// The message with which `body` panics.
pub(crate) fn panic_of<R>(body: impl FnOnce() -> R) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    let text = payload.downcast_ref::<&str>().map(ToString::to_string);
    text.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap()
}

/// The `block_on` of some other runtime.
pub(crate) fn foreign_block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park();
    }
}
