//! io_uring, with a ring for each lane.
//!
//! A thread submits to its own lane's ring, and the entries go to the kernel in one call per batch
//! of jobs. Streams receive by multishot into provided buffers, and send plain buffers natively.
//! Everything else waits for readiness in the ring and then makes the call itself.

mod buffers;
mod features;
pub(super) mod file;
mod host;
mod missed;
mod ports;
mod ring;
mod token;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use smallvec::SmallVec;

pub(super) use missed::Membership;
pub(super) use ports::Ports;
pub(super) use ring::Ring;

use super::contract::{Contract, NeedsRunner, Whereabouts};
use super::descriptor::{Descriptor, Flight, Kind, Side, State};
use super::wakeups::Wakeups;
use super::{Config, Core, Lane, sys};
use crate::base::lock::Lock;
use crate::scheduler::Bell;
use buffers::Buffers;
use features::Features;
use host::Host;
use ring::Mode;
use token::{Request, Token};

pub(super) struct Uring {
    features: Features,
    /// The ring that proved the back end usable, until the first lane takes it.
    first: Lock<Option<Ring>>,
    host: OnceLock<Host>,
    /// Each ring counts its system calls in one of these, and leaves it to a later ring.
    counters: Lock<Vec<Arc<AtomicU64>>>,
}

impl Uring {
    pub(super) fn new(config: &Config) -> io::Result<Self> {
        let (mut features, counter) = (Features::detect()?, Arc::<AtomicU64>::default());
        let mode = if config.local { Mode::Deferred } else { Mode::Shared };
        let first = Lock::new(Some(Ring::new(config, mode, &mut features, counter.clone())?));
        Ok(Self { features, first, host: OnceLock::new(), counters: Lock::new(vec![counter]) })
    }

    pub(super) fn open_ring(&self, config: &Config) -> io::Result<Ring> {
        let first = self.first.lock().take();
        // A local context has only the one lane.
        first.map_or_else(|| self.new_ring(config, Mode::Shared), Ok)
    }

    fn new_ring(&self, config: &Config, mode: Mode) -> io::Result<Ring> {
        let mut counters = self.counters.lock();
        let unused = counters.iter().find(|counter| Arc::strong_count(counter) == 1).cloned();
        let counter = unused.unwrap_or_else(|| counters.push_mut(Arc::default()).clone());
        drop(counters);
        Ring::new(config, mode, &mut self.features.clone(), counter)
    }

    pub(super) fn host_descriptor(&self, config: &Config) -> io::Result<BorrowedFd<'_>> {
        if let Some(host) = self.host.get() {
            return Ok(host.descriptor());
        }
        let host = Host::new(self.new_ring(config, Mode::Hosted)?)?;
        Ok(self.host.get_or_init(|| host).descriptor())
    }

    pub(super) fn ring_for_host(&self, core: &Core) -> Option<Ring> {
        self.host.get()?.take_next_ring(core)
    }

    pub(super) fn set_host_timer(&self, lane: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        self.host.get().map_or(Ok(()), |host| host.rearm(lane.ring(), timeout))
    }

    pub(super) fn features(&self) -> Vec<(&'static str, Option<String>)> {
        self.features.describe()
    }
}

impl Lane {
    #[inline]
    fn ring(&self) -> &Ring {
        self.engine.ring.as_ref().expect("every lane of this back end has a ring")
    }
}

impl Contract for Uring {
    fn attach(&self, state: &mut State) -> io::Result<()> {
        state.input.channel.ready = !state.kind.receives_only_bytes();
        state.input.channel.is_standing = matches!(state.kind, Kind::Udp | Kind::Listener);
        state.output.channel.ready = true;
        // Whatever is asked for next looks at the socket first.
        state.input.short_read_drains = true;
        Ok(())
    }

    #[inline]
    fn performs_sends(&self, core: &Core) -> bool {
        core.with_own_lane(|lane| {
            // A lone send has nothing to share a system call with, and saves a turn by going directly.
            lane.is_some_and(|(_, lane)| {
                !lane.ring().take_first_of_batch() || core.has_backlog_here()
            })
        })
    }

    #[inline(always)]
    fn start(
        &self,
        descriptor: &Arc<Descriptor>,
        state: &mut State,
        side: Side,
    ) -> Result<(), NeedsRunner> {
        descriptor.core.with_own_lane(|lane| {
            let (index, lane) = lane.ok_or(NeedsRunner)?;
            let (ring, fd) = (lane.ring(), Fd(state.raw().as_raw_fd()));
            let poll = |events: PollFlags| opcode::PollAdd::new(fd, events.bits() as u32);
            let receives = side == Side::Input
                && state.kind.receives_only_bytes()
                && ring.prepare_to_receive(state);
            let unsent = if side == Side::Output { state.output.unsent() } else { None };
            let (request, entry) = match (side, unsent) {
                _ if receives => {
                    (Request::Receive, opcode::RecvMulti::new(fd, Buffers::GROUP).build())
                }
                (Side::Input, _) => (
                    Request::Readable,
                    poll(PollFlags::IN).multi(state.input.channel.is_standing).build(),
                ),
                (Side::Output, Some(bytes)) if state.kind.is_stream_socket() => {
                    let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
                    (Request::Send, send.flags(sys::NO_SIGPIPE.bits() as i32).build())
                }
                (Side::Output, _) => (Request::Writable, poll(PollFlags::OUT).build()),
            };
            let (lane, tag) = (index as u16, request as u8);
            state.channel(side).flight = Some(Flight { lane, tag, cancelling: false });
            if side == Side::Input {
                state.input.submitter = thread_number();
            }
            ring.launch(entry, Token::issue(descriptor, request));
            Ok(())
        })
    }

    fn cancel(
        &self,
        descriptor: &Arc<Descriptor>,
        state: &mut State,
        side: Side,
    ) -> Result<(), NeedsRunner> {
        let flight = state.channel(side).flight.expect("only a flight is cancelled");
        cancel_on(&descriptor.core, flight.lane.into(), Token::value(descriptor, flight.tag))
    }

    fn detach(&self, core: &Core, state: &mut State) -> bool {
        // Once the kernel has seen the request and its cancel, it has no more use for the number.
        state.input.channel.flight.is_none_or(|flight| {
            core.admits_this_thread()
                && core.lane(flight.lane.into()).is_none_or(|lane| lane.ring().flush())
        })
    }

    fn locate_input(&self, core: &Core, state: &State) -> Whereabouts {
        let receives = |flight: &Flight| flight.tag == Request::Receive as u8;
        let Some(flight) = state.input.channel.flight.filter(receives) else {
            return Whereabouts::System;
        };
        // Input goes from the socket to the completion queue, so they are checked in that order. On
        // another thread than this, the kernel could be between the two.
        let is_quiet = state.input.submitter == thread_number()
            && sys::device::check_readable(state.raw())
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && core.lane(flight.lane.into()).is_some_and(|lane| {
                lane.ring().try_completions().is_some_and(|completions| completions.is_empty())
            });
        if is_quiet { Whereabouts::Nowhere } else { Whereabouts::Flight }
    }

    fn is_behind(&self, lane: &Lane) -> bool {
        lane.ring().must_be_entered()
    }

    fn system_calls(&self) -> u64 {
        self.counters.lock().iter().map(|counter| counter.load(Relaxed)).sum()
    }

    fn lanes_are_separate(&self) -> bool {
        true
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        // If it is taken, the lane's runner is asleep in the ring or someone is reaping it.
        let Some(mut completions) = lane.ring().try_completions() else { return Ok(false) };
        completions.submit()?;
        Ok(reap(completions, core, lane))
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        bell: &Bell,
        watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut completions = lane.ring().completions();
        let has_flights = |lane: &Arc<Lane>| watcher && lane.ring().has_flights();
        let unclaimed: SmallVec<[_; 4]> = core.unclaimed_lanes().filter(has_flights).collect();
        let mut rings: SmallVec<[_; 4]> = unclaimed.iter().map(|lane| lane.ring()).collect();
        let waited = if !bell.arm() {
            completions.submit()
        } else if rings.is_empty() {
            completions.submit_and_wait(timeout)
        } else {
            rings.push(lane.ring());
            completions.restock();
            wait_for_any(&rings, timeout).and_then(|()| completions.submit())
        };
        bell.disarm();
        reap(completions, core, lane);
        waited
    }

    fn interrupt(&self, lane: &Lane) {
        lane.ring().interrupt();
    }
}

/// Cancels the request whose `user_data` is `value`, which is in flight on that lane.
fn cancel_on(core: &Core, lane: usize, value: u64) -> Result<(), NeedsRunner> {
    let is_own = core.with_own_lane(|own| own.is_some_and(|(index, _)| index == lane));
    if !is_own && !core.admits_this_thread() || core.origin.is_inherited() {
        return Err(NeedsRunner);
    }
    // A file's request is still in flight for a moment after its ring is done with it.
    if let Some(lane) = core.lane(lane) {
        lane.ring().cancel(value);
        if !is_own {
            lane.ring().flush();
        }
    }
    Ok(())
}

fn wait_for_any(rings: &[&Ring], mut timeout: Option<Duration>) -> io::Result<()> {
    let mut watched = SmallVec::<[_; 4]>::new();
    for &ring in rings {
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

fn reap(mut completions: ring::Completions<'_>, core: &Core, lane: &Lane) -> bool {
    if completions.is_empty() {
        lane.ring().begin_batch();
        return false;
    }
    lane.delivering(core, move |wakeups| {
        let reaper = thread_number();
        let files = completions.drain(|descriptor: &_, request, entry: &_, buffers: &mut _| {
            complete(descriptor, request, entry, buffers, reaper, wakeups)
        });
        for key in completions.take_missed() {
            let descriptor = core.poller.registry.lock().descriptors.get(key as usize).cloned();
            descriptor.inspect(|descriptor| catch_up(descriptor, wakeups));
        }
        drop(completions);
        files.into_iter().for_each(|landing| landing.report(wakeups));
    });
    lane.ring().begin_batch();
    true
}

/// Tells threads apart well enough for a choice that affects only speed.
#[inline]
fn thread_number() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    thread_local!(static NUMBER: u16 = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

/// Has plain calls read a socket whose multishot receive may have missed an event.
#[cold]
fn catch_up(descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
    descriptor.update_into(wakeups, |state, _| {
        if let Some(raw) = &state.raw {
            state.input.membership.leave(raw);
        }
        if state.input.channel.flight.is_some_and(|flight| flight.tag == Request::Receive as u8) {
            state.fall_back_to_calls(descriptor);
        }
    });
}

#[inline(always)]
fn complete(
    descriptor: &Arc<Descriptor>,
    request: Request,
    entry: &cqueue::Entry,
    buffers: &mut Option<Buffers>,
    reaper: u16,
    wakeups: &mut Wakeups,
) {
    let result =
        usize::try_from(entry.result()).map_err(|_| Errno::from_raw_os_error(-entry.result()));
    let bytes = buffers
        .as_mut()
        .filter(|_| request == Request::Receive)
        .and_then(|buffers| buffers.take(entry));
    descriptor.update_into(wakeups, |state, wakeups| {
        if !cqueue::more(entry.flags()) {
            state.channel(request.side()).flight = None;
        } else if state.input.submitter != reaper {
            // The kernel does a request's work on the thread that submitted it. That one has left
            // or is held up, so each message would wait for it to be interrupted. Start anew here.
            state.cancel_flight(descriptor, Side::Input);
        }
        let channel = state.channel(request.side());
        match (request, result) {
            // Perhaps nobody asked for it: requests die with the thread that submitted them.
            (_, Err(Errno::CANCELED)) => {}
            // It is started again, and finds new blocks. A plain read would need one too.
            (Request::Receive, Err(Errno::NOBUFS))
                if buffers.as_ref().is_some_and(Buffers::can_grow) => {}
            (Request::Send, _) => {
                channel.ready = true;
                state.sent(result.map_err(io::Error::from), wakeups);
            }
            (Request::Readable | Request::Writable, _)
            | (Request::Receive, Err(Errno::NOBUFS | Errno::NOMEM)) => channel.ready = true,
            (Request::Receive, _) => {
                state.received(result.map(|_| bytes.unwrap_or_default()).map_err(io::Error::from))
            }
        }
    });
}
