//! The [`Driver`]: one context's back end, its objects, and the ways between them.
//!
//! The scheduler reaches it as a [`Poller`], and objects through the functions here, which add what
//! is the same for every back end. Chiefly, some threads cannot do what they set out to do: one that
//! has no lane cannot start a request on a ring, and an internal thread must wake nobody. They leave
//! *mail*, and a runner attends to it between two batches of jobs.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{io, mem};

use super::backlog::SharedBacklog;
use super::contract::{Config, Contract, LaneState, NeedsRunner, Submission};
use super::endpoint::{Endpoint, Event, Interest, RequestKind, Side};
use super::errors::Errors;
use super::name::Backend;
use super::operation::OwnedOp;
use super::registry::{Registered, Registry};
#[cfg(target_os = "linux")]
use super::timerfd::TimerFd;
use super::unpinning::Unpinner;
use super::wakeups::Wakeups;
use crate::base::error::Abort;
use crate::base::fork::Origin;
use crate::base::lock::Lock;
use crate::base::surplus::Surplus;
use crate::base::unwind::for_all;
use crate::buf::Pool;
use crate::driver::os;
use crate::driver::os::splice::PipePool;
use crate::driver::os::threads::{IDLE_TIME, Threads};
use crate::scheduler::{AlsoWakeFor, Clock, Count, Poller, Scheduler, WakeFlag};

/// Everything that a context's handles share.
pub(crate) type Core = Scheduler<Driver>;

/// How long teardown waits for the kernel to let go, before it leaks what the kernel still holds.
const DRAIN_TIME: Duration = Duration::from_secs(5);

const MOST_KEPT_KEYS: usize = 1024;

/// The threads for calls on files. They are shared by the whole process.
pub(in crate::driver) static FILE_THREADS: Threads<Pooled> =
    Threads::new(64, IDLE_TIME, Pooled::run);

pub(crate) struct Driver {
    pub(in crate::driver) registry: Registry,
    pub(in crate::driver) config: Config,
    pub(in crate::driver) file_backlog: SharedBacklog,
    /// Why the first choice of back end was passed over.
    pub(crate) fallback: Option<io::Error>,
    pub(super) backend: Box<dyn Contract>,
    lanes_are_separate: bool,
    mailbox: Lock<Mailbox>,
    /// For threads that have no lane.
    spare_pool: Lock<Pool>,
    /// It lasts for as long as any copy that has spliced.
    pipes: Lock<Weak<PipePool>>,
    unpinner: Unpinner,
    /// Only a real context that several threads may run has one.
    #[cfg(target_os = "linux")]
    pub(super) watchdog: Option<TimerFd>,
    origin: Origin,
}

#[derive(Default)]
struct Mailbox {
    /// The keys of objects to resume.
    objects: Vec<u32>,
    /// Owned operations that a thread has performed.
    performed: Vec<(Box<dyn OwnedOp>, io::Result<usize>)>,
    /// Errors for the hook.
    errors: Vec<io::Error>,
    /// The context has been dropped, and no runner will come.
    is_closed: bool,
}

/// The driver's part of a lane.
pub(crate) struct Lane {
    #[cfg_attr(not(any(io_uring, feature = "sim")), expect(dead_code))]
    pub(super) state: LaneState,
    pool: Lock<Pool>,
    /// The keys of the objects to resume when the present batch of jobs ends.
    corked: Lock<Vec<u32>>,
    /// The batch has corked an object. It spares most flushes the lock.
    has_output: AtomicBool,
    /// Kept for its capacity.
    wakeups: Lock<Wakeups>,
}

/// An owned operation on its way to a thread, and the lane that launched it.
pub(in crate::driver) struct Pooled(Arc<Core>, Box<dyn OwnedOp>, Option<usize>);

/// What it takes to cancel an owned operation that has not finished.
pub(in crate::driver) enum Receipt {
    Native(usize, u64),
    Pooled(&'static Threads<Pooled>, u64),
    /// Its `finish` is on the way already.
    Failed,
}

/// For contexts.
impl Driver {
    pub(super) fn with_backend(
        backend: Box<dyn Contract>,
        config: Config,
        fallback: Option<io::Error>,
    ) -> Self {
        Self {
            registry: Registry::new(config.pool_gauge.surplus.clone()),
            file_backlog: SharedBacklog::default(),
            fallback,
            lanes_are_separate: backend.lanes_are_separate(),
            #[cfg(target_os = "linux")]
            watchdog: (!config.local && !crate::base::thread::is_simulated())
                .then(TimerFd::new)
                .and_then(Result::ok),
            backend,
            mailbox: Lock::default(),
            spare_pool: Lock::new(config.pool()),
            pipes: Lock::default(),
            unpinner: Unpinner::default(),
            origin: Origin::this_process(),
            config,
        }
    }

    pub(crate) fn backend(&self) -> Backend {
        self.backend.name()
    }

    pub(crate) fn linger(&self) -> Duration {
        self.config.linger
    }

    pub(crate) fn errors(&self) -> &Arc<Errors> {
        &self.config.errors
    }

    /// Has a runner show the hook an error that no call is left to take.
    pub(in crate::driver) fn report(core: &Core, error: io::Error, fails_run: bool) {
        if fails_run {
            core.poller.errors().note_loss(&error);
        }
        let mut mailbox = core.poller.mailbox.lock();
        mailbox.errors.push(error);
        let is_closed = mailbox.is_closed;
        drop(mailbox);
        if is_closed { Self::attend(core) } else { core.request_turn() }
    }

    /// The optional features of the back end, each with the reason if it is not in use.
    pub(crate) fn features(&self) -> Vec<(&'static str, Option<String>)> {
        self.backend.features()
    }

    /// What a host loop watches, from now on, to learn when the context must be polled.
    #[cfg(unix)]
    pub(crate) fn host_descriptor(core: &Arc<Core>) -> io::Result<std::os::fd::BorrowedFd<'_>> {
        let descriptor = core.poller.own_backend()?.host_descriptor(&core.poller.config)?;
        core.start_hosting()?;
        Ok(descriptor)
    }

    pub(crate) fn pool_bytes(&self) -> usize {
        self.config.pool_gauge.bytes()
    }

    pub(crate) fn system_calls(core: &Core) -> u64 {
        core.total(Count::SystemCalls) + core.poller.backend.system_calls()
    }

    /// Lets go of every object for its users, and waits until each has delivered the bytes that it has
    /// accepted, or has given up on a silent reader.
    pub(crate) fn deliver_all(core: &Arc<Core>) -> io::Result<()> {
        // The linger follows the timers' clock, and nobody is left to move a manual one.
        let limit = if core.clock.is_manual() { core.poller.linger() } else { Duration::MAX };
        let end = Clock::add(core.clock.real_now(), limit);
        // A user's stream hides which layer writes to which, so none may close while any has bytes.
        let mut hidden = core.poller.registry.all();
        hidden.retain(|object| object.clone().begin_settling());
        if !hidden.is_empty() {
            core.drain(end, || hidden.iter().all(|layer| layer.is_settled()))?;
        }
        for objects in core.poller.registry.in_closing_order() {
            for_all(objects.iter().cloned(), Registered::let_go);
            for object in objects.iter().filter(|object| object.is_delivering()) {
                core.drain(end, || !object.is_delivering())?;
            }
        }
        Ok(())
    }

    /// Closes every object, and waits for the system to let go of their buffers.
    pub(crate) fn shut_down(core: &Arc<Core>) {
        let driver = &core.poller;
        if driver.origin.is_inherited() {
            // To drop a ring here would unmap whatever this process has put at its address.
            mem::forget(core.clone());
        }
        driver.registry.close();
        let guard = driver.backend.guard_teardown(core);
        for_all(driver.registry.in_closing_order().flatten(), Registered::close);
        // If this fails, the requests keep their objects, and so their buffers, for good.
        _ = core
            .drain(Clock::add(core.clock.real_now(), DRAIN_TIME), || driver.registry.len() == 0);
        drop(guard);
        driver.mailbox.lock().is_closed = true;
        Self::attend(core);
    }

    /// Fails in a forked child, which must not touch its parent's back end.
    #[inline]
    fn own_backend(&self) -> Result<&dyn Contract, Abort> {
        if self.origin.is_inherited() { Err(Abort::Inherited) } else { Ok(&*self.backend) }
    }
}

/// For objects, under their locks. The `Contract` says what most of these do.
impl Driver {
    /// Gives the object's key.
    pub(in crate::driver) fn register(&self, object: Arc<dyn Registered>) -> Result<u32, Abort> {
        self.own_backend().and_then(|_| self.registry.insert(object))
    }

    pub(in crate::driver) fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()> {
        let (backend, kind) = (self.own_backend()?, endpoint.kind);
        #[cfg(feature = "sim")]
        match (backend.name(), endpoint.descriptor().simulated()) {
            (Backend::Simulated, _) => return backend.attach(endpoint),
            (_, Some(_)) => return Err(crate::sim::current::unsupported("a real context")),
            (_, None) => {}
        }
        let checked = endpoint.descriptor().check_for_events(kind);
        if let Err(refusal) = checked.and_then(|()| backend.attach(endpoint)) {
            endpoint.kind = endpoint.descriptor().kind_without_events(kind, refusal)?;
            (endpoint.input.ready, endpoint.output.ready) = (true, true);
        }
        Ok(())
    }

    #[inline]
    pub(in crate::driver) fn prefers_request(
        core: &Core,
        endpoint: &Endpoint,
        interest: Interest<'_>,
    ) -> bool {
        core.poller.backend.prefers_request(core, endpoint, interest)
    }

    #[inline]
    pub(in crate::driver) fn start(core: &Core, endpoint: &mut Endpoint, interest: Interest<'_>) {
        if let Err(NeedsRunner) = core.poller.backend.start(core, endpoint, interest) {
            Self::leave_to_runner(core, endpoint);
        } else if endpoint.half(interest.side()).in_flight.is_some() {
            core.count(Count::Submissions);
        }
    }

    /// Does nothing unless the half has a request that can be hurried and has not been.
    #[cold]
    pub(in crate::driver) fn cancel(core: &Core, endpoint: &mut Endpoint, side: Side) {
        let request = endpoint.half(side).in_flight;
        if request.is_some_and(|it| !it.is_cancelling && it.kind != RequestKind::Owned) {
            match core.poller.backend.cancel(core, endpoint, side) {
                Ok(()) => {
                    endpoint.half(side).in_flight.iter_mut().for_each(|it| it.is_cancelling = true)
                }
                Err(NeedsRunner) => Self::leave_to_runner(core, endpoint),
            }
        }
    }

    pub(in crate::driver) fn has_no_input_pending(core: &Core, endpoint: &Endpoint) -> bool {
        core.poller.backend.has_no_input_pending(core, endpoint)
    }

    pub(in crate::driver) fn detach(core: &Core, endpoint: &mut Endpoint) -> bool {
        core.poller.backend.detach(core, endpoint)
    }

    #[cold]
    pub(in crate::driver) fn leave_to_runner(core: &Core, endpoint: &mut Endpoint) {
        if !mem::replace(&mut endpoint.awaits_runner, true) {
            Self::resume_on_runner(core, endpoint.key);
        }
    }

    pub(in crate::driver) fn resume_on_runner(core: &Core, key: u32) {
        core.poller.mailbox.lock().objects.push(key);
        core.request_turn();
    }

    /// Has an object resumed when this thread's batch of jobs ends, or else when a runner's does.
    pub(in crate::driver) fn resume_after_batch(core: &Core, key: u32) {
        core.with_own_lane(|lane| {
            let Some((_, lane)) = lane else { return Self::resume_on_runner(core, key) };
            lane.resume_at_flush(key);
        });
    }

    /// A waker for an object's own timers, which resumes it.
    pub(in crate::driver) fn waker(core: &Arc<Core>, key: u32) -> Waker {
        struct Resume(Arc<Core>, u32);
        impl Wake for Resume {
            fn wake(self: Arc<Self>) {
                let mut wakeups = Wakeups::default();
                if let Some(object) = self.0.poller.registry.get(self.1) {
                    object.resume(&mut wakeups);
                }
                wakeups.deliver(&self.0);
            }
        }
        Arc::new(Resume(core.clone(), key)).into()
    }

    pub(in crate::driver) fn pipe_pool(&self) -> Arc<PipePool> {
        let mut known = self.pipes.lock();
        let pool = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&pool);
        pool
    }

    /// Lends this thread's receive pool.
    #[inline]
    pub(crate) fn with_pool<R>(core: &Core, body: impl FnOnce(&mut Pool) -> R) -> R {
        core.with_own_lane(|lane| {
            body(&mut lane.map_or(&core.poller.spare_pool, |(_, lane)| &lane.pool).lock())
        })
    }
}

/// For owned operations. These may be called under an object's lock.
impl Driver {
    pub(crate) fn attach_file(&self, file: &os::file::File) -> io::Result<()> {
        self.own_backend()?.attach_file(file)
    }

    /// Hands `operation` to the back end, or else to one of `threads`. It comes back if only a
    /// runner can do that, or if this is a forked child.
    pub(in crate::driver) fn launch(
        core: &Arc<Core>,
        operation: Box<dyn OwnedOp>,
        threads: &'static Threads<Pooled>,
        wakeups: &mut Wakeups,
    ) -> Result<Receipt, Box<dyn OwnedOp>> {
        let Ok(backend) = core.poller.own_backend() else { return Err(operation) };
        let operation = match backend.submit(core, operation, wakeups) {
            Submission::Taken(place, value) => return Ok(Receipt::Native(place, value)),
            Submission::NeedsRunner(operation) => return Err(operation),
            Submission::Declined(operation) => operation,
        };
        let lane = core.with_own_lane(|lane| lane.map(|(index, _)| index));
        core.await_call();
        Ok(match threads.enqueue(Pooled(core.clone(), operation, lane)) {
            Ok(ticket) => Receipt::Pooled(threads, ticket),
            Err((Pooled(_, operation, _), error)) => {
                wakeups.defer(|wakeups| operation.finish(Err(error), wakeups));
                Receipt::Failed
            }
        })
    }

    /// Hurries an operation, which must still finish. Returns false if only a runner can do that.
    pub(in crate::driver) fn cancel_operation(
        core: &Core,
        receipt: &Receipt,
        wakeups: &mut Wakeups,
    ) -> bool {
        match (receipt, core.poller.own_backend()) {
            (&Receipt::Native(place, value), Ok(backend)) => {
                return backend.cancel_submission(core, place, value).is_ok();
            }
            (Receipt::Pooled(threads, ticket), Ok(_)) => {
                if let Some(Pooled(_, operation, _)) = threads.withdraw(*ticket) {
                    let withdrawn = Err(io::ErrorKind::Interrupted.into());
                    wakeups.defer(|wakeups| operation.finish(withdrawn, wakeups));
                }
            }
            _ => {}
        }
        true
    }
}

impl Pooled {
    pub(in crate::driver) fn run(self, busy: os::threads::Busy<'_>) {
        let Self(core, mut operation, lane) = self;
        let result = operation.perform();
        let mut mailbox = core.poller.mailbox.lock();
        mailbox.performed.push((operation, result));
        let is_closed = mailbox.is_closed;
        drop(mailbox);
        if is_closed {
            // With the context gone, this thread has to make the wake after all.
            return Driver::attend(&core);
        }
        drop(busy);
        core.request_turn_near(lane);
    }
}

impl Lane {
    /// Has an object resumed by this lane's next flush.
    #[inline]
    pub(super) fn resume_at_flush(&self, key: u32) {
        let mut corked = self.corked.lock();
        corked.push(key);
        self.has_output.store(true, Relaxed);
    }

    fn new(state: LaneState, config: &Config) -> Self {
        let (corked, has_output, wakeups) = Default::default();
        Self { state, pool: Lock::new(config.pool()), corked, has_output, wakeups }
    }

    #[inline(never)]
    fn resume_corked(&self, core: &Core) {
        let mut corked = self.corked.lock();
        self.has_output.store(false, Relaxed);
        let mut keys = mem::take(&mut *corked);
        drop(corked);
        self.delivering(core, |wakeups| {
            for object in keys.drain(..).filter_map(|key| core.poller.registry.get(key)) {
                object.resume(wakeups);
            }
            // Kept for its capacity, unless a burst has made that large.
            let mut corked = self.corked.lock();
            if corked.is_empty() && keys.capacity() <= MOST_KEPT_KEYS {
                *corked = keys;
            }
        });
        // A waker, or the drop of a buffer, has queued more, and the runner may be about to sleep.
        if self.has_output.load(Relaxed) {
            core.request_turn();
        }
    }

    /// Runs `collect`, then makes the wakes that it gathered.
    pub(super) fn delivering<R>(&self, core: &Core, collect: impl FnOnce(&mut Wakeups) -> R) -> R {
        let mut wakeups = mem::take(&mut *self.wakeups.lock());
        let result = collect(&mut wakeups);
        wakeups.deliver(core);
        *self.wakeups.lock() = wakeups;
        result
    }
}

/// What comes before every turn and wait.
#[inline]
fn before_turn(core: &Core) -> Result<&dyn Contract, Abort> {
    let driver = &core.poller;
    let backend = driver.own_backend()?;
    driver.unpinner.check(&driver.config.pool_gauge, &driver.registry, &core.clock);
    // A ring counts its own calls, since most of its turns make none.
    if !driver.lanes_are_separate {
        core.count(Count::SystemCalls);
    }
    Ok(backend)
}

impl Poller for Driver {
    type Lane = Lane;

    fn open_lane(&self) -> io::Result<Lane> {
        Ok(Lane::new(self.backend.open_lane(&self.config)?, &self.config))
    }

    #[inline]
    fn lanes_are_separate(&self) -> bool {
        self.lanes_are_separate
    }

    #[inline]
    fn flush(core: &Core, lane: &Lane) {
        if lane.has_output.load(Relaxed) {
            lane.resume_corked(core);
        }
    }

    fn turn(core: &Core, lane: &Lane) -> io::Result<bool> {
        before_turn(core)?.turn(core, lane)
    }

    fn catch_up(core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut delivered = Self::turn(core, lane)?;
        // Bounded, since input may keep coming. Each turn serves dozens of objects at least.
        for _ in 0..=core.poller.registry.len() / 16 {
            if !core.poller.backend.is_behind(lane) {
                break;
            }
            delivered |= Self::turn(core, lane)?;
        }
        Ok(delivered)
    }

    fn wait(
        core: &Core,
        lane: &Lane,
        wake_flag: &WakeFlag,
        also: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        before_turn(core)?.wait(core, lane, wake_flag, also, timeout)
    }

    fn interrupt(&self, lane: &Lane) {
        _ = self.own_backend().map(|backend| backend.interrupt(lane));
    }

    #[inline]
    fn may_park(&self, lane: &Lane) -> bool {
        self.backend.may_park(lane)
    }

    #[cfg(target_os = "linux")]
    fn has_watchdog(&self) -> bool {
        self.watchdog.is_some()
    }

    #[cfg(target_os = "linux")]
    fn set_watchdog(&self, timeout: Option<Duration>) {
        if let Some(watchdog) = self.watchdog.as_ref().filter(|_| !self.origin.is_inherited()) {
            // Only a bad descriptor or a bad time could fail it.
            _ = watchdog.set(timeout);
        }
    }

    #[cfg(target_os = "linux")]
    fn wait_for_watchdog(&self) {
        if let Some(watchdog) = &self.watchdog {
            watchdog.wait();
        }
    }

    fn set_host_timer(&self, lane: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        self.own_backend()?.set_host_timer(lane, timeout)
    }

    fn lane_for_host(core: &Core) -> Option<Lane> {
        Some(Lane::new(core.poller.own_backend().ok()?.lane_for_host(core)?, &core.poller.config))
    }

    fn has_requests(&self, lane: &Lane) -> bool {
        self.backend.has_requests(lane)
    }

    fn move_requests(core: &Core, lanes: &[usize]) {
        let mut wakeups = Wakeups::default();
        for object in core.poller.registry.all() {
            object.report(&mut wakeups, &mut |endpoint| {
                for side in [Side::Input, Side::Output] {
                    let request = endpoint.half(side).in_flight;
                    if request.is_some_and(|it| lanes.binary_search(&it.lane.into()).is_ok()) {
                        Self::cancel(core, endpoint, side);
                    }
                }
                Event::Nothing
            });
        }
        wakeups.deliver(core);
    }

    fn trim(core: &Core) {
        let driver = &core.poller;
        driver.registry.shrink();
        let trim_pool = |pool: &Lock<Pool>| pool.lock().trim();
        os::release_pages(trim_pool(&driver.spare_pool));
        for lane in core.lanes() {
            os::release_pages(trim_pool(&lane.pool));
            if driver.backend.trim(&lane) {
                driver.surplus().note();
                if driver.backend.may_park(&lane) {
                    // Its runner may be asleep elsewhere. That one's next turn reports any error.
                    _ = Self::turn(core, &lane);
                }
            }
        }
    }

    fn surplus(&self) -> Surplus {
        self.config.pool_gauge.surplus.clone()
    }

    fn attend(core: &Core) {
        let mut mailbox = core.poller.mailbox.lock();
        let emptied = Mailbox { is_closed: mailbox.is_closed, ..Mailbox::default() };
        let Mailbox { objects: keys, performed, errors, .. } = mem::replace(&mut *mailbox, emptied);
        drop(mailbox);
        for error in &errors {
            core.poller.errors().show(error);
        }
        let mut wakeups = Wakeups::default();
        performed
            .into_iter()
            .for_each(|(operation, result)| operation.finish(result, &mut wakeups));
        for object in keys.into_iter().filter_map(|key| core.poller.registry.get(key)) {
            object.resume(&mut wakeups);
        }
        wakeups.deliver(core);
    }
}
