//! Descriptors, their queues, and the back ends that move their bytes.
//!
//! [`descriptor`] holds every promise about order, drops and cancels, once for all back ends. A back
//! end only carries out one request per descriptor and direction; [`contract`] says how.

mod backend;
pub(crate) mod blocking;
mod contract;
mod descriptor;
mod engine;
pub(crate) mod file;
#[cfg(windows)]
mod iocp;
mod memory;
#[cfg(unix)]
mod reactor;
pub(crate) mod sys;
#[cfg(io_uring)]
mod uring;
mod wakeups;

#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use slab::Slab;

pub use backend::{Backend, ParseBackendError};
pub(crate) use descriptor::*;

use crate::base::error::Abort;
use crate::base::fork::Origin;
use crate::base::lock::Lock;
use crate::base::surplus::Surplus;
use crate::base::unwind::for_all;
use crate::buf::{Meter, Pool};
use crate::scheduler::{Bell, Clock, Count, Poller, Scheduler, shrink_table};
use engine::{Engine, EngineLane};
use wakeups::Wakeups;

/// Everything that a context's handles share.
pub(crate) type Core = Scheduler<Driver>;
pub(crate) type Alarm = crate::scheduler::Alarm<Driver>;
pub(crate) type Watch = crate::scheduler::Watch<Driver>;

/// How long teardown waits for the kernel to let go, before it leaks what the kernel still holds.
const DRAIN_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) backend: Option<Backend>,
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) local: bool,
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(crate) ring_entries: u32,
    pub(crate) pool_blocks: u16,
    pub(crate) linger: Duration,
    pub(crate) pool_gauge: Arc<Meter>,
}

pub(crate) struct Driver {
    engine: Engine,
    config: Config,
    /// Why the first choice of back end was passed over.
    pub(crate) fallback: Option<io::Error>,
    registry: Lock<Registry>,
    /// Descriptors that a runner must look at, because the thread that changed them could not go on.
    mailbox: Lock<Vec<Arc<Descriptor>>>,
    files: file::Files,
    /// For threads that have no lane.
    spare_pool: Lock<Pool>,
    unpinner: memory::Unpinner,
    origin: Origin,
}

#[derive(Default)]
struct Registry {
    /// Each stays here until it is closed and the system has let go of it.
    descriptors: Slab<Arc<Descriptor>>,
    closed: bool,
}

pub(crate) struct Lane {
    #[cfg_attr(not(io_uring), allow(dead_code))]
    engine: EngineLane,
    pool: Lock<Pool>,
    /// Kept for its capacity.
    wakeups: Lock<Wakeups>,
}

impl Driver {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        let (engine, fallback) = Engine::choose(&config)?;
        Ok(Self {
            engine,
            fallback,
            registry: Lock::default(),
            mailbox: Lock::default(),
            files: file::Files::default(),
            spare_pool: Lock::new(config.pool()),
            unpinner: memory::Unpinner::default(),
            origin: Origin::this_process(),
            config,
        })
    }

    pub(crate) fn backend(&self) -> Backend {
        self.engine.backend()
    }

    #[cfg(any(feature = "tls", feature = "hyper", feature = "tokio-io", feature = "futures-io"))]
    pub(crate) fn linger(&self) -> Duration {
        self.config.linger
    }

    /// The optional features of the back end, each with the reason if it is not in use.
    pub(crate) fn features(&self) -> Vec<(&'static str, Option<String>)> {
        self.engine.features()
    }

    /// What a host loop watches, from now on, to learn when the context must be polled.
    #[cfg(unix)]
    pub(crate) fn host_descriptor(core: &Arc<Core>) -> io::Result<BorrowedFd<'_>> {
        core.poller.check_origin()?;
        let descriptor = core.poller.engine.host_descriptor(&core.poller.config)?;
        core.start_hosting()?;
        Ok(descriptor)
    }

    pub(crate) fn pool_bytes(&self) -> usize {
        self.meter().bytes()
    }

    #[inline]
    fn meter(&self) -> &Meter {
        &self.config.pool_gauge
    }

    fn descriptors(&self) -> Vec<Arc<Descriptor>> {
        self.registry.lock().descriptors.iter().map(|(_, open)| open.clone()).collect()
    }

    /// Fails in a forked child, which must not touch the back end.
    #[inline]
    fn check_origin(&self) -> io::Result<()> {
        if self.origin.is_inherited() { Err(Abort::Inherited.into()) } else { Ok(()) }
    }

    pub(crate) fn system_calls(core: &Core) -> u64 {
        core.total(Count::SystemCalls) + core.poller.engine.system_calls()
    }

    /// Closes every descriptor and file, and waits for the system to let go of their buffers.
    pub(crate) fn shut_down(core: &Arc<Core>) {
        let driver = &core.poller;
        if core.origin.is_inherited() {
            // To drop a ring here would unmap whatever this process has put at its address.
            mem::forget(core.clone());
        }
        driver.registry.lock().closed = true;
        let open = driver.descriptors();
        #[cfg(io_uring)]
        let ports = uring::Ports::hold(core, &open);
        for_all(open, |descriptor| descriptor.close());
        driver.files.close_all();
        // If this fails, the requests keep their descriptors, and so their buffers, for good.
        _ = core.drain(Clock::add(core.clock.real_now(), DRAIN_TIME), || {
            driver.registry.lock().descriptors.is_empty() && driver.files.are_released()
        });
        #[cfg(io_uring)]
        drop(ports);
        Self::attend(core);
    }
}

impl Config {
    fn pool(&self) -> Pool {
        Pool::new(usize::from(self.pool_blocks) * 2, self.pool_gauge.clone())
    }
}

impl Lane {
    fn new(engine: EngineLane, config: &Config) -> Self {
        Self { engine, pool: Lock::new(config.pool()), wakeups: Lock::default() }
    }

    /// Runs `collect`, then makes the wakes that it gathered.
    fn delivering<R>(&self, core: &Core, collect: impl FnOnce(&mut Wakeups) -> R) -> R {
        let mut wakeups = mem::take(&mut *self.wakeups.lock());
        let result = collect(&mut wakeups);
        wakeups.deliver(core);
        *self.wakeups.lock() = wakeups;
        result
    }
}

/// What comes before every turn and wait.
#[inline]
fn before_turn(core: &Core) -> io::Result<()> {
    core.poller.check_origin()?;
    core.poller.unpinner.check(core);
    // A ring counts its own calls, since most of its turns make none.
    if !core.poller.lanes_are_separate() {
        core.count(Count::SystemCalls);
    }
    Ok(())
}

fn with_pool<R>(core: &Core, body: impl FnOnce(&mut Pool) -> R) -> R {
    core.with_own_lane(|lane| {
        body(&mut lane.map_or(&core.poller.spare_pool, |(_, lane)| &lane.pool).lock())
    })
}

impl Poller for Driver {
    type Lane = Lane;

    fn open_lane(&self) -> io::Result<Lane> {
        Ok(Lane::new(self.engine.open_lane(&self.config)?, &self.config))
    }

    #[inline]
    fn lanes_are_separate(&self) -> bool {
        self.engine.lanes_are_separate()
    }

    fn turn(core: &Core, lane: &Lane) -> io::Result<bool> {
        before_turn(core)?;
        core.poller.engine.turn(core, lane)
    }

    fn catch_up(core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut delivered = Self::turn(core, lane)?;
        // Bounded, since input may keep coming. Each turn serves dozens of descriptors at least.
        let descriptors = core.poller.registry.lock().descriptors.len();
        for _ in 0..=descriptors / 16 {
            if !core.poller.engine.is_behind(lane) {
                break;
            }
            delivered |= Self::turn(core, lane)?;
        }
        Ok(delivered)
    }

    fn wait(
        core: &Core,
        lane: &Lane,
        bell: &Bell,
        watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        before_turn(core)?;
        core.poller.engine.wait(core, lane, bell, watcher, timeout)
    }

    fn interrupt(&self, lane: &Lane) {
        if !self.origin.is_inherited() {
            self.engine.interrupt(lane);
        }
    }

    #[cfg(unix)]
    fn set_host_timer(&self, lane: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        self.check_origin()?;
        self.engine.set_host_timer(lane, timeout)
    }

    #[cfg(io_uring)]
    fn lane_for_host(core: &Core) -> Option<Lane> {
        let Engine::Uring(uring) = &core.poller.engine else { return None };
        let ring = core.poller.check_origin().ok().and_then(|()| uring.ring_for_host(core))?;
        Some(Lane::new(EngineLane { ring: Some(ring) }, &core.poller.config))
    }

    fn has_requests(&self, lane: &Lane) -> bool {
        lane.engine.has_requests()
    }

    fn move_requests(core: &Core, lanes: &[usize]) {
        if !lanes.is_empty() {
            for_all(core.poller.descriptors(), |descriptor| descriptor.restart_flights_on(lanes));
        }
    }

    fn trim(core: &Core) {
        let driver = &core.poller;
        shrink_table(&mut driver.registry.lock().descriptors);
        let trim_pool = |pool: &Lock<Pool>| pool.lock().trim();
        memory::release(trim_pool(&driver.spare_pool));
        for lane in core.lanes() {
            memory::release(trim_pool(&lane.pool));
            lane.engine.trim(&driver.meter().surplus);
        }
    }

    fn surplus(&self) -> Surplus {
        self.meter().surplus.clone()
    }

    fn attend(core: &Core) {
        let mail = mem::take(&mut *core.poller.mailbox.lock());
        for_all(mail, |descriptor| descriptor.resume());
        core.poller.files.attend();
    }
}
