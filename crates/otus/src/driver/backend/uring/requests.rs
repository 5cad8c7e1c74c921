//! The requests of sockets, pipes and devices: which is started for what, and what its result means.

use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::balance::Gift;
use super::buffers::Buffers;
use super::indirect;
use super::ring::{Completions, Ring, half_id};
use crate::driver::backend::driver::Lane;
use crate::driver::backend::{
    Core, Driver, Endpoint, Event, InFlight, Interest, RequestKind, Side,
};
use crate::driver::os::{self, Input, Kind};

// The notes that this back end keeps in an endpoint.
/// The number of the thread that started the input request.
const SUBMITTER: usize = 0;
/// The number of the ring whose set of missed events has the socket, or zero.
const WATCHED_BY: usize = 1;
/// Not zero once a wait for room has found that the peer has stopped sending.
const HALF_CLOSED: usize = 2;
/// One more than the lane that is to start the next input request, or zero, or `IN_THE_MAIL`.
const GIVEN_TO: usize = 3;
const IN_THE_MAIL: u16 = u16::MAX;

/// Tells threads apart well enough for a choice that affects only speed.
#[inline]
fn thread_number() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    thread_local!(static NUMBER: u16 = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

#[inline]
pub(super) fn start(
    core: &Core,
    lane: usize,
    ring: &Ring,
    endpoint: &mut Endpoint,
    interest: Interest<'_>,
) {
    let (fd, side) = (Fd(endpoint.descriptor().as_raw_fd()), interest.side());
    if side == Side::Input && endpoint.notes[GIVEN_TO] != 0 && pass_on(core, lane, endpoint) {
        return;
    }
    let poll = |events: PollFlags| opcode::PollAdd::new(fd, events.bits() as u32);
    if side == Side::Input {
        endpoint.notes[SUBMITTER] = thread_number();
    }
    let (kind, entry) = match (side, interest.plain_bytes()) {
        (Side::Output, Some(bytes))
            if endpoint.kind.is_stream_socket() && endpoint.output.ready =>
        {
            // It must not wait for room. With a half-closed peer the kernel would try it again and
            // again, out of a cancel's reach, and then give it a thread.
            let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
            (RequestKind::Transfer, send.flags(os::SEND_FLAGS | libc::MSG_DONTWAIT).build())
        }
        _ if waits_indirectly(endpoint, side) => {
            let kind = indirect::start(ring, endpoint, side);
            return endpoint.half(side).in_flight = InFlight::new(kind, lane);
        }
        (Side::Output, _) => (RequestKind::Poll, poll(PollFlags::OUT).build()),
        _ if endpoint.kind.receives_only_bytes()
            && endpoint.bulk_reads_left == 0
            && watch_for_missed_events(core, ring, endpoint) =>
        {
            (RequestKind::MultishotReceive, opcode::RecvMulti::new(fd, Buffers::GROUP).build())
        }
        _ => (RequestKind::Poll, poll(PollFlags::IN).build()),
    };
    endpoint.half(side).in_flight = InFlight::new(kind, lane);
    ring.launch(entry, half_id(endpoint.key, side));
}

#[inline]
pub(super) fn waits_indirectly(endpoint: &Endpoint, side: Side) -> bool {
    match side {
        Side::Input => matches!(endpoint.kind, Kind::Listener | Kind::Udp | Kind::LocalDatagram),
        Side::Output => endpoint.notes[HALF_CLOSED] != 0,
    }
}

/// Returns whether a socket that was given away is left for its new lane to resume.
#[cold]
fn pass_on(core: &Core, own: usize, endpoint: &mut Endpoint) -> bool {
    let is_left = match endpoint.notes[GIVEN_TO] {
        IN_THE_MAIL => endpoint.awaits_runner,
        note => {
            let lane = usize::from(note - 1);
            lane != own && core.request_flush(lane, |lane| lane.resume_at_flush(endpoint.key))
        }
    };
    endpoint.awaits_runner |= is_left;
    endpoint.notes[GIVEN_TO] = if is_left { IN_THE_MAIL } else { 0 };
    is_left
}

/// Returns whether the socket may now be given a multishot receive on `ring`.
fn watch_for_missed_events(core: &Core, ring: &Ring, endpoint: &mut Endpoint) -> bool {
    let Some(missed) = ring.prepare_to_receive() else { return false };
    let previous = endpoint.notes[WATCHED_BY];
    if previous != ring.number {
        // Each set that has the socket costs something for every packet.
        for lane in
            core.lanes().take_while(|_| previous != 0).filter(|it| it.ring().number == previous)
        {
            lane.ring().missed.iter().for_each(|missed| missed.remove(endpoint.descriptor()));
        }
        let postponed = missed.postpone(endpoint.key);
        if postponed == 1 {
            ring.remind_of_postponed();
        }
        let is_added = postponed > 0 || missed.add(endpoint.descriptor(), endpoint.key).is_ok();
        endpoint.notes[WATCHED_BY] = if is_added { ring.number } else { 0 };
    }
    endpoint.notes[WATCHED_BY] != 0
}

pub(super) fn has_no_input_pending(core: &Core, endpoint: &Endpoint) -> bool {
    // Input goes from the socket to the completion queue, so they are checked in that order. On
    // another thread than this, the kernel could be between the two.
    let would_block = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
    let is_reaped =
        |lane: &Lane| lane.ring().try_completions().is_some_and(|queue| queue.len() == 0);
    endpoint.notes[SUBMITTER] == thread_number()
        && endpoint.descriptor().check_readable().is_err_and(would_block)
        && endpoint
            .input
            .in_flight
            .and_then(|it| core.lane(it.lane.into()))
            .is_some_and(|it| is_reaped(&it))
}

/// Reports a ring's completions. Returns whether there were any.
pub(super) fn reap(mut completions: Completions<'_>, core: &Core, lane: &Lane) -> bool {
    let count = completions.len();
    if count > 0 {
        let (balance, now) = (&lane.ring().balance, core.clock.real_now());
        let is_this_lane = |(_, own): &(usize, &Lane)| {
            ptr::eq(*own, lane) && !core.poller.config.local && lane.seat().guest_bell.is_none()
        };
        let own = core.with_own_lane(|own| own.filter(is_this_lane).map(|(index, _)| index));
        let gift = own.and_then(|own| balance.count(core, own, count, now));
        lane.delivering(core, move |wakeups| {
            let (registry, reaper) = (&core.poller.registry, thread_number());
            completions.drain(registry, wakeups, &|object, side, entry, buffers, wakeups| {
                object.report(wakeups, &mut |endpoint| {
                    complete(core, endpoint, side, entry, buffers, reaper, gift)
                });
            });
            for object in
                completions.take_postponed().into_iter().filter_map(|key| registry.get(key))
            {
                object.report(wakeups, &mut |endpoint| watch_at_last(core, lane.ring(), endpoint));
            }
            for object in
                completions.take_missed(now).into_iter().filter_map(|key| registry.get(key))
            {
                object.report(wakeups, &mut |endpoint| catch_up(core, endpoint));
            }
        });
        if !core.running_in_this_thread() && own.is_some() && core.has_backlog_here() {
            balance.count_passing_on();
        }
    }
    lane.ring().begin_batch();
    count > 0
}

/// Adds a socket that was postponed, unless it has been closed or has moved to another ring.
fn watch_at_last(core: &Core, ring: &Ring, endpoint: &mut Endpoint) -> Event {
    let is_due = endpoint.notes[WATCHED_BY] == ring.number;
    match ring.missed.as_ref().zip(endpoint.descriptor.as_ref()).filter(|_| is_due) {
        Some((missed, socket)) if missed.add(socket, endpoint.key).is_err() => {
            catch_up(core, endpoint)
        }
        _ => Event::Nothing,
    }
}

/// Has plain calls read a socket whose multishot receive may have missed an event.
#[cold]
fn catch_up(core: &Core, endpoint: &mut Endpoint) -> Event {
    endpoint.notes[WATCHED_BY] = 0;
    if endpoint.input.has_request(RequestKind::MultishotReceive) {
        endpoint.input.ready = true;
        Driver::cancel(core, endpoint, Side::Input);
    }
    Event::Nothing
}

#[inline(always)]
fn complete(
    core: &Core,
    endpoint: &mut Endpoint,
    side: Side,
    entry: &cqueue::Entry,
    buffers: &mut Option<Buffers>,
    reaper: u16,
    gift: Option<Gift>,
) -> Event {
    let kind = endpoint.half(side).in_flight.expect("a completion has its request").kind;
    let is_receive = kind == RequestKind::MultishotReceive;
    if !cqueue::more(entry.flags()) {
        endpoint.half(side).in_flight = None;
    } else if endpoint.notes[SUBMITTER] != reaper {
        // The kernel does a request's work on the thread that submitted it. That one has left or is
        // held up, so each message would wait for it to be interrupted. Start anew here.
        Driver::cancel(core, endpoint, side);
    } else if let Some(lane) = gift.filter(|_| is_receive).and_then(|it| it.lane_for(endpoint.key))
    {
        endpoint.notes[GIVEN_TO] = lane + 1;
        Driver::cancel(core, endpoint, side);
    }
    let bytes = buffers.as_mut().filter(|_| is_receive).and_then(|buffers| buffers.take(entry));
    let result =
        usize::try_from(entry.result()).map_err(|_| Errno::from_raw_os_error(-entry.result()));
    match result {
        // Perhaps nobody asked for it: requests die with the thread that submitted them.
        Err(Errno::CANCELED) => {}
        Err(Errno::AGAIN) if kind == RequestKind::Transfer => endpoint.output.ready = false,
        _ if kind == RequestKind::Transfer => {
            endpoint.output.ready = true;
            return Event::sent(result.map_err(io::Error::from));
        }
        // It is started again, and finds new blocks. A plain read would need one too.
        Err(Errno::NOBUFS) if is_receive && buffers.as_ref().is_some_and(Buffers::can_grow) => {}
        _ if is_receive && !matches!(result, Err(Errno::NOBUFS | Errno::NOMEM)) => {
            let input = result.map(|_| Input::Bytes(bytes.unwrap_or_default()));
            return Event::Input(input.map_err(io::Error::from));
        }
        Ok(events) if side == Side::Output && events & PollFlags::RDHUP.bits() as usize != 0 => {
            endpoint.notes[HALF_CLOSED] = 1;
            endpoint.output.ready = true;
        }
        _ => endpoint.half(side).ready = true,
    }
    Event::Nothing
}
