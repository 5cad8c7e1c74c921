//! io_uring, with a ring for each lane.
//!
//! A thread submits to its own lane's ring, and the entries go to the kernel in one call per batch
//! of jobs. Streams receive by multishot into provided buffers, and send plain buffers natively, as
//! most calls on files are made. Everything else waits for readiness in the ring, and then makes
//! the call itself.

mod balance;
mod buffers;
mod features;
mod file;
mod host;
mod indirect;
mod missed;
mod requests;
mod ring;
mod seat;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use smallvec::SmallVec;

use super::contract::{Config, Contract, LaneState, NeedsRunner, Submission};
use super::driver::{Core, Lane};
use super::{Backend, Endpoint, Interest, OwnedOp, Side, Wakeups};
use crate::base::lock::Lock;
use crate::scheduler::{AlsoWakeFor, WakeFlag};
use features::Features;
use file::FileCall;
use host::Host;
use ring::{Mode, Ring, half_id};
use seat::Seat;

/// Calls on files go to the kernel once this many entries wait, so that the disk works on them while the
/// rest are made. In one batch, the disk and the thread would each wait for all of the other's work.
const DISK_BATCH: u32 = 12;

pub(super) struct Uring {
    features: Features,
    /// The ring that proved the back end usable, until the first lane takes it.
    first: Lock<Option<Ring>>,
    /// The rings that lanes have, for guests to choose from.
    rings: Lock<Vec<Weak<Ring>>>,
    host: OnceLock<Host>,
    /// Each ring counts its system calls in one of these, and leaves it to a later ring.
    counters: Lock<Vec<Arc<AtomicU64>>>,
    next_number: AtomicU16,
}

impl Uring {
    pub(super) fn new(config: &Config) -> io::Result<Self> {
        let (mut features, counter) = (Features::detect()?, Arc::<AtomicU64>::default());
        let mode = if config.local { Mode::Deferred } else { Mode::Shared };
        let first = Lock::new(Some(Ring::new(config, (mode, 1), &mut features, counter.clone())?));
        let counters = Lock::new(vec![counter]);
        Ok(Self {
            features,
            first,
            rings: Lock::default(),
            host: OnceLock::new(),
            counters,
            next_number: 2.into(),
        })
    }

    fn new_ring(&self, config: &Config, mode: Mode) -> io::Result<Ring> {
        let mut counters = self.counters.lock();
        let unused = counters.iter().find(|counter| Arc::strong_count(counter) == 1).cloned();
        let counter = unused.unwrap_or_else(|| counters.push_mut(Arc::default()).clone());
        drop(counters);
        // The first ring is never closed, so it keeps its number when the count wraps.
        let number = self.next_number.fetch_add(1, Relaxed).max(2);
        Ring::new(config, (mode, number), &mut self.features.clone(), counter)
    }
}

impl Contract for Uring {
    fn name(&self) -> Backend {
        Backend::IoUring
    }

    fn features(&self) -> Vec<(&'static str, Option<String>)> {
        self.features.describe()
    }

    fn system_calls(&self) -> u64 {
        self.counters.lock().iter().map(|counter| counter.load(Relaxed)).sum()
    }

    fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()> {
        endpoint.input.ready = !endpoint.kind.receives_only_bytes();
        endpoint.output.ready = true;
        // Whatever is asked for next looks at the socket first.
        endpoint.short_read_drains = true;
        Ok(())
    }

    fn prefers_request(&self, core: &Core, endpoint: &Endpoint, interest: Interest<'_>) -> bool {
        // A lone send has nothing to share a system call with, and saves a turn by going directly.
        let has_company =
            |lane: &Lane| !lane.ring().take_first_of_batch() || core.has_backlog_here();
        endpoint.kind.is_stream_socket()
            && endpoint.bulk_reads_left == 0
            && interest.plain_bytes().is_some()
            && core.with_own_lane(|lane| lane.is_some_and(|(_, lane)| has_company(lane)))
    }

    fn start(
        &self,
        core: &Core,
        endpoint: &mut Endpoint,
        interest: Interest<'_>,
    ) -> Result<(), NeedsRunner> {
        core.with_own_lane(|lane| {
            let (index, lane) = lane.ok_or(NeedsRunner)?;
            requests::start(core, index, lane.ring(), endpoint, interest);
            Ok(())
        })
    }

    fn cancel(&self, core: &Core, endpoint: &mut Endpoint, side: Side) -> Result<(), NeedsRunner> {
        let request = endpoint.half(side).in_flight.expect("only a request is cancelled");
        self.cancel_submission(core, request.lane.into(), half_id(endpoint.key, side))
    }

    fn has_no_input_pending(&self, core: &Core, endpoint: &Endpoint) -> bool {
        requests::has_no_input_pending(core, endpoint)
    }

    fn detach(&self, core: &Core, endpoint: &mut Endpoint) -> bool {
        // Once the kernel has seen the request and its cancel, it has no more use for the number.
        endpoint.input.in_flight.is_none_or(|request| {
            requests::waits_indirectly(endpoint, Side::Input)
                || core.admits_this_thread()
                    && core.lane(request.lane.into()).is_none_or(|lane| lane.ring().flush())
        })
    }

    fn submit(
        &self,
        core: &Core,
        mut operation: Box<dyn OwnedOp>,
        wakeups: &mut Wakeups,
    ) -> Submission {
        if !operation.native().is_some_and(|request| file::is_supported(request)) {
            return Submission::Declined(operation);
        }
        core.with_own_lane(|lane| {
            let Some((index, lane)) = lane else { return Submission::NeedsRunner(operation) };
            let (call, entry) = FileCall::new(operation);
            let value = lane.ring().launch_file_call(entry, call);
            if lane.ring().queued_entries() >= DISK_BATCH {
                let ring = lane.seat().ring.clone();
                wakeups.defer(move |_| _ = ring.flush());
            }
            Submission::Taken(index, value)
        })
    }

    fn cancel_submission(&self, core: &Core, lane: usize, value: u64) -> Result<(), NeedsRunner> {
        let is_own = core.with_own_lane(|own| own.is_some_and(|(index, _)| index == lane));
        if !is_own && !core.admits_this_thread() {
            return Err(NeedsRunner);
        }
        // A file's call is still in flight for a moment after its ring is done with it.
        if let Some(lane) = core.lane(lane) {
            lane.ring().cancel(value);
            if !is_own {
                lane.ring().flush();
            }
        }
        Ok(())
    }

    fn open_lane(&self, config: &Config) -> io::Result<LaneState> {
        let first = self.first.lock().take();
        // A local context has only the one lane.
        let ring = first.map_or_else(|| self.new_ring(config, Mode::Shared), Ok);
        let mut rings = self.rings.lock();
        rings.retain(|ring| ring.strong_count() > 0);
        match ring {
            Ok(ring) => {
                let seat = Seat::own(ring);
                rings.push(Arc::downgrade(&seat.ring));
                Ok(Box::new(seat))
            }
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                let emptiest = rings.iter().filter_map(Weak::upgrade).min_by_key(Arc::strong_count);
                Ok(Box::new(Seat::guest(emptiest.ok_or(error)?)?))
            }
            Err(error) => Err(error),
        }
    }

    fn lanes_are_separate(&self) -> bool {
        true
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        // If it is taken, the lane's runner is asleep in the ring or someone is reaping it.
        let Some(mut completions) = lane.ring().try_completions() else {
            if lane.seat().guest_bell.is_some() {
                lane.ring().flush();
            }
            return Ok(false);
        };
        completions.submit()?;
        Ok(requests::reap(completions, core, lane))
    }

    fn is_behind(&self, lane: &Lane) -> bool {
        lane.ring().must_be_entered()
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        wake_flag: &WakeFlag,
        also: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let has_requests = |lane: &Arc<Lane>| also.unclaimed_lanes && lane.ring().has_requests();
        let unclaimed: SmallVec<[_; 4]> = core.unclaimed_lanes().filter(has_requests).collect();
        let rings = || unclaimed.iter().map(|lane| lane.ring()).chain([lane.ring()]);
        let watchdog = core.poller.watchdog.as_ref().filter(|_| also.watchdog).map(AsFd::as_fd);
        if let Some(bell) = &lane.seat().guest_bell {
            let others = watchdog.into_iter().chain([bell.as_fd()]);
            let waited =
                if wake_flag.arm() { wait_for_any(rings(), others, timeout) } else { Ok(()) };
            wake_flag.disarm();
            _ = rustix::io::read(bell, &mut [0; 8]);
            return waited.and(self.turn(core, lane).map(drop));
        }
        let mut completions = lane.ring().completions();
        let waited = if !wake_flag.arm() {
            completions.submit()
        } else if unclaimed.is_empty() && watchdog.is_none() {
            completions.submit_and_wait(timeout)
        } else {
            completions.restock();
            wait_for_any(rings(), watchdog, timeout).and_then(|()| completions.submit())
        };
        wake_flag.disarm();
        requests::reap(completions, core, lane);
        waited
    }

    fn interrupt(&self, lane: &Lane) {
        lane.seat().interrupt();
    }

    fn may_park(&self, lane: &Lane) -> bool {
        !lane.ring().has_requests() && !lane.ring().must_be_entered()
    }

    fn has_requests(&self, lane: &Lane) -> bool {
        lane.ring().has_requests()
    }

    fn trim(&self, lane: &Lane) -> bool {
        lane.ring().request_trim()
    }

    fn host_descriptor(&self, config: &Config) -> io::Result<BorrowedFd<'_>> {
        if let Some(host) = self.host.get() {
            return Ok(host.descriptor());
        }
        let host = Host::new(self.new_ring(config, Mode::Hosted)?)?;
        Ok(self.host.get_or_init(|| host).descriptor())
    }

    fn set_host_timer(&self, lane: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        self.host.get().map_or(Ok(()), |host| host.rearm(lane.ring(), timeout))
    }

    fn lane_for_host(&self, core: &Core) -> Option<LaneState> {
        Some(Box::new(Seat::own(self.host.get()?.take_next_ring(core)?)))
    }
}

fn wait_for_any<'a>(
    rings: impl Iterator<Item = &'a Ring>,
    others: impl IntoIterator<Item = BorrowedFd<'a>>,
    mut timeout: Option<Duration>,
) -> io::Result<()> {
    let mut watched = SmallVec::<[_; 4]>::new();
    watched.extend(others.into_iter().map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
    for ring in rings {
        // A runner may leave with entries that the kernel has not seen.
        if !ring.flush() {
            timeout = ring::until_retry(timeout);
        }
        watched.push(PollFd::new(ring, PollFlags::IN));
    }
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    match rustix::event::poll(&mut watched, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
