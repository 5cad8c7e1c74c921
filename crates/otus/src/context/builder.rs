//! The settings of a context.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::owner::Owner;
use super::slow::{SlowHandler, SlowHook};
use super::workers::Threads;
use crate::driver::{Backend, Config, Core, Driver, ErrorHook, Errors};
use crate::executor::Handle;
use crate::scheduler::Settings;
use crate::scheduler::task::{PanicHook, TaskError};

/// Settings for an [`IoContext`](crate::IoContext), a [`LocalContext`](crate::LocalContext), a
/// [`ThreadPool`](crate::ThreadPool) or a [`ContextSet`](crate::ContextSet).
#[must_use = "a builder does nothing until it is built"]
pub struct Builder<C> {
    backend: Option<Backend>,
    ring_entries: usize,
    pool_blocks: usize,
    linger: Duration,
    busy_poll: Duration,
    manual_clock: bool,
    panic_hook: Option<PanicHook>,
    error_hook: Option<ErrorHook>,
    slow_hook: Option<SlowHook>,
    pub(super) threads: Threads,
    #[cfg(feature = "tokio")]
    pub(super) tokio: super::bridge::Choice,
    context: PhantomData<fn() -> C>,
}

impl<C> Builder<C> {
    pub(super) fn new() -> Self {
        Self {
            backend: None,
            ring_entries: 256,
            pool_blocks: 256,
            linger: Duration::from_secs(30),
            busy_poll: Duration::ZERO,
            manual_clock: false,
            panic_hook: None,
            error_hook: None,
            slow_hook: None,
            threads: Threads::default(),
            #[cfg(feature = "tokio")]
            tokio: Default::default(),
            context: PhantomData,
        }
    }

    /// Demands a back end: building fails if it is missing. Without this, the `OTUS_BACKEND`
    /// variable may demand one; without that, the best that works is used.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// The size of each io_uring submission queue, from 1 to 32,768; 256 by default. It sets the
    /// size of a batch, and does not limit the operations in flight.
    pub fn ring_entries(mut self, entries: usize) -> Self {
        self.ring_entries = entries;
        self
    }

    /// How many 64 KiB receive blocks each running thread may lend to the system, from 1 to 32,768;
    /// 256 by default. The pool starts with two, grows and shrinks with the load, and falls
    /// back to plain reads beyond this.
    pub fn pool_blocks(mut self, blocks: usize) -> Self {
        self.pool_blocks = blocks;
        self
    }

    /// How long a reader may take nothing of the bytes that nobody waits for, before they are given up
    /// and its connection is reset; 30 seconds by default. Those are the bytes of a dropped write, and
    /// the queue of a stream whose last clone has gone. A slow reader is never given up.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    /// Has an idle thread look for work this long before it sleeps, which trades a core for
    /// latency. Off by default.
    pub fn busy_poll(mut self, duration: Duration) -> Self {
        self.busy_poll = duration;
        self
    }

    /// Stops the context's clock, so that only [`time::advance`](crate::time::advance) makes its
    /// timers and deadlines expire. `run_for` and `run_until` keep to real time.
    pub fn manual_clock(mut self) -> Self {
        self.manual_clock = true;
        self
    }

    /// Calls `hook` with each error that no call is left to take: of a write whose stream was dropped,
    /// and of an acceptor or a connector that has no hook of its own. A peer's own reset is no such
    /// error. By default each goes to standard error, at most ten in ten seconds.
    pub fn on_error(mut self, hook: impl Fn(&io::Error) + Send + Sync + 'static) -> Self {
        self.error_hook = Some(Arc::new(hook));
        self
    }

    /// Calls `hook` with the panic of any task whose result nobody takes.
    pub fn on_task_panic(mut self, hook: impl Fn(TaskError) + Send + Sync + 'static) -> Self {
        self.panic_hook = Some(Arc::new(hook));
        self
    }

    /// Calls `hook`, on the same thread, after any job that ran for `threshold` or longer. A job that
    /// lasts for both that and 100 ms is also reported once while it is [stuck](SlowHandler::is_stuck),
    /// from a thread that is started for this. It costs two readings of the clock per job.
    pub fn on_slow_handler(
        mut self,
        threshold: Duration,
        hook: impl Fn(SlowHandler) + Send + Sync + 'static,
    ) -> Self {
        self.slow_hook = Some(SlowHook { threshold, hook: Arc::new(hook) });
        self
    }

    pub(super) fn open(&self, local: bool) -> io::Result<Owner> {
        let driver = Driver::new(Config {
            backend: self.backend,
            local,
            ring_entries: checked("ring_entries", self.ring_entries)?.into(),
            pool_blocks: checked("pool_blocks", self.pool_blocks)?,
            linger: self.linger,
            errors: Arc::new(Errors::new(self.error_hook.clone())),
            pool_gauge: Arc::default(),
        })?;
        let settings = Settings {
            local,
            job_timer: self.slow_hook.as_ref().map(SlowHook::job_timer),
            manual_clock: self.manual_clock,
            busy_poll: self.busy_poll,
            panic_hook: self.panic_hook.clone(),
        };
        #[cfg(feature = "sim")]
        let settings =
            Settings { panic_hook: settings.panic_hook.or_else(fail_simulation), ..settings };
        let owner = Owner(Handle { core: Core::new(driver, settings)? });
        if let Some(hook) = &self.slow_hook {
            hook.start_watching(&owner.0.core)?;
        }
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            process.add_context(Arc::<Core>::downgrade(&owner.0.core));
        }
        #[cfg(feature = "tokio")]
        self.tokio.clone().started()?.attach(&owner.0)?;
        Ok(owner)
    }
}

/// On a simulated host, a panic that nobody hears of fails the run.
#[cfg(feature = "sim")]
fn fail_simulation() -> Option<PanicHook> {
    let process = crate::sim::current::process()?;
    Some(Arc::new(move |error| process.report_panic(error.into())))
}

fn checked(name: &str, value: usize) -> io::Result<u16> {
    const RANGE: RangeInclusive<u16> = 1..=32_768;
    u16::try_from(value).ok().filter(|value| RANGE.contains(value)).ok_or_else(|| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{name} is {value}, but must be from {} to {}", RANGE.start(), RANGE.end()),
        )
    })
}

impl<C> fmt::Debug for Builder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("backend", &self.backend).finish_non_exhaustive()
    }
}
