//! A host's program, and the main thread that runs it.

use std::io;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll};

use super::current::{self, Process};
use super::runtime::Runtime;
use super::stacks::attempt;
use crate::base::thread;
use crate::context::IoContext;
use crate::executor::Handle;

pub(super) type Main = Pin<Box<dyn Future<Output = io::Result<()>>>>;

pub(super) struct Host {
    pub(super) name: String,
    /// A client has none, since it starts only once.
    pub(super) program: Option<Rc<dyn Fn(Handle) -> Main>>,
    /// `None` while it is down.
    pub(super) process: Option<Arc<Process>>,
    /// That of its process, if the simulation has tokio.
    pub(super) runtime: Option<Rc<Runtime>>,
    /// Alive while its program has started and has not ended.
    pub(super) running: Weak<Running>,
}

impl Host {
    pub(super) fn is_running(&self) -> bool {
        self.running.strong_count() > 0
    }
}

/// Marks a host's program as running until it is dropped.
pub(super) struct Running {
    /// A client is counted by its clone of the simulation's `clients`.
    pub(super) _client: Option<Rc<()>>,
}

/// The whole life of a host's first thread. After `main` has ended it goes on running the tasks that
/// that has left behind, until the crash.
pub(super) fn run_main_thread(
    process: &Process,
    threads: usize,
    running: Rc<Running>,
    main: impl FnOnce(Handle) -> Main,
) {
    let context = match IoContext::new() {
        Ok(context) => Arc::new(context),
        Err(error) => return process.fail(error),
    };
    let _work = context.work_guard();
    let program = async {
        // Started from here, so that none can hold the program up before it has bound its ports.
        (1..threads).try_for_each(|index| start_runner(index, context.clone()))?;
        main(context.handle()).await
    };
    // The panics are caught here so that the context is not dropped while one unwinds.
    report(process, || context.block_on(program)?);
    drop(running);
    while !process.has_crashed() {
        report(process, || context.block_on(Idle));
    }
}

fn start_runner(index: usize, context: Arc<IoContext>) -> io::Result<()> {
    let process = current::process().expect("the caller is a simulated thread");
    let run = move || report(&process, || context.run().map(drop));
    thread::spawn(format!("main-{index}"), run).map(drop)
}

/// Fails the run if `body` fails or panics.
fn report(process: &Process, body: impl FnOnce() -> io::Result<()>) {
    if let Err(error) = attempt(body).flatten() {
        process.fail(error);
    }
}

/// Never ends. It has a type of its own so that the report of a deadlock can leave it out.
pub(super) struct Idle;

impl Future for Idle {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }
}
