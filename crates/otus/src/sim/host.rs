//! A host's program, and the main thread that runs it.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use crate::base::simulation::Process as _;
use crate::base::thread;
use crate::base::unwind::catch;
use crate::context::IoContext;
use crate::driver::os::sim::Process;
use crate::executor::Handle;
use crate::scheduler::task::TaskError;

pub(super) type Main = Pin<Box<dyn Future<Output = io::Result<()>>>>;

pub(super) struct Host {
    pub(super) name: String,
    /// A client has none, since it starts only once.
    pub(super) program: Option<Rc<dyn Fn(Handle) -> Main>>,
    /// `None` while it is down.
    pub(super) process: Option<Arc<Process>>,
    /// It is a client, and has not ended.
    pub(super) is_awaited: Rc<Cell<bool>>,
}

/// Counts a client as running until it is dropped.
pub(super) struct Running {
    clients: Rc<Cell<usize>>,
    is_awaited: Rc<Cell<bool>>,
}

impl Running {
    pub(super) fn new(clients: &Rc<Cell<usize>>, host: &Host) -> Self {
        clients.update(|count| count + 1);
        host.is_awaited.set(true);
        Self { clients: clients.clone(), is_awaited: host.is_awaited.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.clients.update(|count| count - 1);
        self.is_awaited.set(false);
    }
}

/// The whole life of a host's first thread. After `main` has ended it goes on running the tasks that
/// that has left behind, until the crash.
pub(super) fn run_main_thread(
    process: &Process,
    threads: usize,
    client: Option<Running>,
    main: impl FnOnce(Handle) -> Main,
) {
    let report = |outcome| match outcome {
        Ok(Ok(())) => {}
        Ok(Err(error)) => process.fail(error),
        Err(panic) => process.fail(io::Error::other(TaskError::panicked(panic))),
    };
    let context = match IoContext::new() {
        Ok(context) => Arc::new(context),
        Err(error) => return process.fail(error),
    };
    let _work = context.work_guard();
    for index in 1..threads {
        let (context, process) = (context.clone(), Process::current().expect("it is simulated"));
        let run = move || match catch(|| context.run()) {
            Err(panic) => process.fail(io::Error::other(TaskError::panicked(panic))),
            Ok(result) => _ = result.map_err(|error| process.fail(error)),
        };
        report(Ok(thread::spawn(format!("main-{index}"), run).map(drop)));
    }
    // The panics are caught here so that the context is not dropped while one unwinds.
    report(catch(|| context.block_on(async { main(context.handle()).await })?));
    drop(client);
    while !process.has_crashed() {
        report(catch(|| context.block_on(std::future::pending())));
    }
}
