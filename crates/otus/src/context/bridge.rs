//! A tokio runtime beside a context, so that the context's jobs can use tokio's crates.
//!
//! A thread makes that runtime its current one for as long as it is inside the context. The runtime
//! is one of the context's services, so it is shut down after the context's tasks are dropped.

use std::cell::Cell;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{self, RuntimeFlavor};

use super::entry::Entry;
use super::{Builder, Service};
use crate::base::error::while_doing;
use crate::base::{affinity, ambient};
use crate::driver::os::preemption;
use crate::executor::Handle;

/// How long the drop of a context waits for what is still running on its runtime's threads.
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);

impl<C> Builder<C> {
    /// Starts a tokio runtime beside the context. On whichever thread a job runs, its code can then
    /// use tokio's timers, sockets, files, processes, `spawn` and `spawn_blocking`. So can the
    /// future of `block_on` or `wait_for`, and the function of [`Handle::spawn_blocking`].
    ///
    /// The runtime has a thread for each core. Those run what is given to `tokio::spawn`, and wait
    /// for tokio's sockets and timers. Dropping the context shuts the runtime down, and waits up to
    /// a second for its threads; [`run`](Builder::run) waits until they have finished. The contexts of
    /// a [`ContextSet`](crate::ContextSet) share one.
    ///
    /// Each job gets tokio's budget, as a tokio task does, so tokio's futures give way in it. On
    /// the thread that drives a current-thread runtime, `run` and `block_on` of such a context fail
    /// with [`Deadlock`](io::ErrorKind::Deadlock).
    ///
    /// ```
    /// use otus::{Executor, ThreadPool};
    /// use std::time::Duration;
    ///
    /// let pool = ThreadPool::builder().with_tokio().build()?;
    /// pool.spawn(async { tokio::time::sleep(Duration::from_millis(1)).await }).wait()??;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn with_tokio(mut self) -> Self {
        self.tokio = Choice::Start;
        self
    }

    /// Like [`with_tokio`](Self::with_tokio), with a runtime of your own, which the context does
    /// not shut down. A current-thread runtime works only while a thread is in its `block_on`,
    /// so on that thread `wait_for` fails with [`Deadlock`](io::ErrorKind::Deadlock) too.
    pub fn with_tokio_handle(mut self, handle: runtime::Handle) -> Self {
        self.tokio = Choice::Use(Bridge { handle, owned: None });
        self
    }

    /// Starts the runtime now, so that every context that is made from these settings has it.
    pub(super) fn sharing_one_runtime(mut self) -> io::Result<Self> {
        self.tokio = self.tokio.started()?;
        Ok(self)
    }
}

/// What a builder was told about tokio.
#[derive(Clone, Default)]
pub(super) enum Choice {
    #[default]
    None,
    Start,
    Use(Bridge),
}

impl Choice {
    /// Starts the runtime, if that is still to be done.
    pub(super) fn started(self) -> io::Result<Self> {
        // Every thread of such a host has its runtime as the current one.
        #[cfg(feature = "sim")]
        if matches!(self, Self::Start)
            && crate::sim::current::process().is_some_and(|it| it.has_tokio())
        {
            return Ok(Self::None);
        }
        if !matches!(self, Self::None) {
            crate::base::thread::refuse_if_simulated(
                "a real tokio runtime; build it `with_tokio`",
            )?;
        }
        let Self::Start = self else { return Ok(self) };
        let runtime = start(&mut runtime::Builder::new_multi_thread())?;
        let handle = runtime.handle().clone();
        Ok(Self::Use(Bridge {
            handle,
            owned: Some(Arc::new(Owned { runtime: Some(runtime), is_awaited: false.into() })),
        }))
    }

    pub(super) fn attach(self, context: &Handle) -> io::Result<()> {
        let Self::Use(bridge) = self else { return Ok(()) };
        context.add_service(bridge).map(drop)
    }
}

fn start(builder: &mut runtime::Builder) -> io::Result<runtime::Runtime> {
    let started = builder
        .thread_name("otus-tokio")
        // tokio starts a blocking thread from whichever thread needs it, which may be pinned.
        .on_thread_start(affinity::unpinner())
        // A job may spawn or wake a task for each request. A worker that took its core at once would
        // run that one task and sleep again.
        .on_thread_park(preemption::stop)
        .on_thread_unpark(preemption::resume)
        .enable_all()
        .build();
    started.map_err(|error| while_doing("starting a tokio runtime", error))
}

#[derive(Clone)]
pub(super) struct Bridge {
    handle: runtime::Handle,
    owned: Option<Arc<Owned>>,
}

impl Service for Bridge {}

impl Handle {
    /// The runtime that the builder gave the context.
    pub(crate) fn tokio_runtime(&self) -> Option<runtime::Handle> {
        self.find_service::<Bridge>().map(|bridge| bridge.handle.clone())
    }

    /// Has the context's drop wait for its runtime's blocking functions, however long they take.
    pub(super) fn await_tokio_threads(&self) {
        if let Some(owned) = self.find_service::<Bridge>().and_then(|bridge| bridge.owned.clone()) {
            owned.is_awaited.store(true, Relaxed);
        }
    }
}

/// A runtime that any thread may drop. tokio's own drop panics in a task.
struct Owned {
    runtime: Option<runtime::Runtime>,
    is_awaited: AtomicBool,
}

impl Drop for Owned {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        // This may be one of the threads that there would be a wait for.
        if runtime::Handle::try_current().is_ok_and(|here| here.id() == runtime.handle().id()) {
            return runtime.shutdown_background();
        }
        let patience = if *self.is_awaited.get_mut() { Duration::MAX } else { SHUTDOWN_TIME };
        let (hand_over, handed) = mpsc::channel::<runtime::Runtime>();
        let (running, finished) = mpsc::channel::<()>();
        let shut_down = move || {
            let _running = running;
            match handed.recv() {
                Ok(runtime) if patience == Duration::MAX => drop(runtime),
                Ok(runtime) => runtime.shutdown_timeout(patience),
                Err(_) => {}
            }
        };
        _ = thread::Builder::new().name("otus-tokio".to_owned()).spawn(shut_down);
        // It comes back if the thread could not be started.
        hand_over.send(runtime).unwrap_or_else(|returned| returned.0.shutdown_background());
        drop(hand_over);
        _ = finished.recv_timeout(patience);
    }
}

thread_local! {
    /// The current-thread runtime that this thread was driving as it entered a context. Inside the
    /// context, the current runtime may be another one.
    static DRIVEN: Cell<Option<runtime::Id>> = const { Cell::new(None) };
}

/// Runs `body`, which enters the context of `handle`, so that tokio's futures work inside it.
pub(super) fn enter(handle: &Handle, entry: Entry, body: &mut dyn FnMut()) -> io::Result<()> {
    // If `body` drops the context, this shuts its runtime down once that is no longer current.
    let bridge = handle.find_service::<Bridge>();
    let own = bridge.as_ref().map(|bridge| &bridge.handle);
    match runtime::Handle::try_current() {
        // Any runtime here is that of the real thread, which all simulated ones share.
        _ if handle.core.clock.is_simulated() => body(),
        // Nothing here uses tokio, or this thread is exiting and no longer can.
        Err(error) if own.is_none() || error.is_thread_local_destroyed() => {
            ambient::without_tokio_budget(body);
        }
        Ok(outer) if is_scheduler_thread() => {
            let is_current_thread = outer.runtime_flavor() == RuntimeFlavor::CurrentThread;
            match DRIVEN.get().or(is_current_thread.then(|| outer.id())) {
                Some(driven) => enter_while_driving(driven, own, entry, body)?,
                None if entry == Entry::Brief => enter_with_budget(own, body),
                // This moves the worker's other tasks to another thread.
                None => tokio::task::block_in_place(|| enter_with_budget(own, body)),
            }
        }
        _ => enter_with_budget(own, body),
    }
    Ok(())
}

fn enter_with_budget(own: Option<&runtime::Handle>, body: &mut dyn FnMut()) {
    let _current = own.map(runtime::Handle::enter);
    ambient::with_tokio_budget(body);
}

/// Enters from the only thread of the runtime `driven`, which stands still until this returns.
fn enter_while_driving(
    driven: runtime::Id,
    own: Option<&runtime::Handle>,
    entry: Entry,
    body: &mut dyn FnMut(),
) -> io::Result<()> {
    let outer = DRIVEN.replace(Some(driven));
    scopeguard::defer! { DRIVEN.set(outer); }
    if entry == Entry::Brief {
        enter_with_budget(own, body);
    } else if own.is_some_and(|own| entry == Entry::Run || own.id() == driven) {
        let cause = "this call would block the thread that drives a current-thread tokio runtime; \
                     await a ThreadPool's task, or use another thread or a multi-thread runtime";
        return Err(io::Error::new(io::ErrorKind::Deadlock, cause));
    } else {
        // New timers and sockets go to a runtime that is running. There is no budget, since
        // `driven` would keep the wakes of the futures that give way.
        let _current = if let Some(own) = own { own } else { spare_runtime()? }.enter();
        ambient::without_tokio_budget(body);
    }
    Ok(())
}

/// Whether this thread is running a tokio scheduler's tasks. There, and only there, `yield_now`
/// leaves its wake to the scheduler.
fn is_scheduler_thread() -> bool {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    let was_woken = Arc::new(Flag(AtomicBool::new(false)));
    let waker = Waker::from(was_woken.clone());
    _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&waker));
    !was_woken.0.load(Relaxed)
}

/// It lasts as long as the process, since what is made on it may outlive any context.
fn spare_runtime() -> io::Result<&'static runtime::Handle> {
    static SPARE: OnceLock<runtime::Runtime> = OnceLock::new();
    if SPARE.get().is_none() {
        let started = start(runtime::Builder::new_multi_thread().worker_threads(1))?;
        SPARE.set(started).unwrap_or_else(runtime::Runtime::shutdown_background);
    }
    Ok(SPARE.wait().handle())
}
