//! One open descriptor: its queue of readers and their inbox, its queue of messages, and its way
//! to being closed.
//!
//! Everything is behind one lock. Whoever changes the state, a future or a back end, does so in
//! [`Descriptor::update`], which then takes whatever steps the new state allows. The exception is a
//! lone read or write, which knows that no step follows.
//!
//! A read's buffer never leaves its future: the system fills the inbox, and the first reader helps
//! itself. So dropping or cancelling a read loses nothing and waits for nothing. A write's buffer
//! moves into the queue, which keeps it for as long as the system may use it.

mod closing;
#[cfg(unix)]
mod courier;
mod datagrams;
#[cfg(unix)]
mod devices;
mod inbox;
mod input;
mod kind;
#[cfg(windows)]
mod native;
mod object;
mod output;
mod overdue;
mod read;
mod transfer;
mod turns;
mod write;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use slab::Slab;

pub(crate) use closing::{Ending, Release};
pub(crate) use inbox::{Inbox, Item};
pub(crate) use kind::Kind;
pub(crate) use object::Object;
pub(crate) use output::Message;
pub(crate) use read::{Consumer, Read};
pub(crate) use transfer::Transfer;
pub(crate) use write::Write;

use super::contract::NeedsRunner;
use super::wakeups::Wakeups;
use super::{Alarm, Core, sys};
use crate::base::error::Abort;
use crate::base::lock::{Guard, Lock};
use crate::scheduler::Count;
use closing::Phase;
use input::Input;
use output::Output;

/// Calls made on one descriptor in a row, before others get their turn.
const CALLS_IN_A_ROW: usize = 16;

/// Between calls that would block, when no event will say that they no longer do.
const RETRY_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    Output,
}

#[derive(Default)]
pub(super) struct Channel {
    /// A non-blocking call may succeed.
    pub(super) ready: bool,
    pub(super) flight: Option<Flight>,
    /// The flight only reports readiness, again and again, so calls may be made beside it.
    pub(super) is_standing: bool,
}

/// A request that the system holds.
#[derive(Clone, Copy)]
#[cfg_attr(not(io_uring), allow(dead_code))]
pub(super) struct Flight {
    pub(super) lane: u16,
    /// The back end's own note of what it asked for.
    pub(super) tag: u8,
    pub(super) cancelling: bool,
}

#[repr(align(8))] // Leaves room for the tag of a ring's token.
pub(super) struct Descriptor {
    pub(super) core: Arc<Core>,
    /// The number of `Object`s.
    users: AtomicU32,
    /// Counts the cancels, so that an operation can tell that one came before its first poll.
    epoch: AtomicU32,
    state: Lock<State>,
}

pub(super) struct State {
    /// `None` once released.
    pub(super) raw: Option<sys::Raw>,
    pub(super) kind: Kind,
    /// The place in the driver's registry.
    pub(super) key: u32,
    phase: Phase,
    in_mailbox: bool,
    pub(super) input: Input,
    pub(super) output: Output,
    rare: Option<Box<Rare>>,
}

/// What an ordinary connection never needs.
#[derive(Default)]
struct Rare {
    /// Holds back the next input call after a failure.
    pause: Option<Alarm>,
    /// Holds back the next output call, which no event will ask for.
    retry: Option<Alarm>,
    /// Limits the life of a dropped write.
    linger: Option<Alarm>,
    /// The failure of a dropped write, owed to the next one.
    orphaned_error: Option<io::Error>,
    /// Those who wait for the release.
    mourners: Slab<Option<Waker>>,
    #[cfg(unix)]
    parcels: courier::Parcels,
}

impl Descriptor {
    #[inline(always)]
    fn lock(&self) -> Guard<'_, State> {
        let mut state = self.state.lock();
        if self.core.origin.is_inherited() {
            state.disown();
        }
        state
    }

    /// Has its flights on these lanes, whose indices rise, end and so start again elsewhere.
    pub(super) fn restart_flights_on(self: &Arc<Self>, lanes: &[usize]) {
        self.update(|state, _| {
            for side in [Side::Input, Side::Output] {
                let flight = state.channel(side).flight;
                if flight.is_some_and(|flight| lanes.binary_search(&flight.lane.into()).is_ok()) {
                    state.cancel_flight(self, side);
                }
            }
        });
    }

    /// Moves unread input out of the pool, unless a reader is about to take it.
    pub(super) fn unpin_input(&self) {
        let input = &mut self.lock().input;
        if !input.readers.front_mut().is_some_and(input::Reader::is_woken) {
            input.inbox.unpin();
        }
    }

    /// Changes the state, takes the steps that follow, and then wakes whom they concern.
    #[inline(always)]
    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut State, &mut Wakeups) -> R) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.update_into(&mut wakeups, change);
        wakeups.deliver_last(&self.core);
        result
    }

    /// Like `update`, but leaves the wakes to the caller.
    #[inline(always)]
    pub(super) fn update_into<R>(
        self: &Arc<Self>,
        wakeups: &mut Wakeups,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut state = self.lock();
        if state.phase != Phase::Open && self.core.origin.is_inherited() {
            self.abort_all(&mut state, Abort::Inherited, wakeups);
        }
        let result = change(&mut state, wakeups);
        state.advance(self, wakeups);
        result
    }

    /// Turns a shortcut into an update, after a send that did not take everything.
    #[cold]
    fn carry_on(self: &Arc<Self>, mut state: Guard<'_, State>, sent: io::Result<usize>) {
        let mut wakeups = Wakeups::default();
        state.sent(sent, &mut wakeups);
        state.advance(self, &mut wakeups);
        drop(state);
        wakeups.deliver(&self.core);
    }

    /// Takes, on a runner, the steps that were left to one.
    pub(super) fn resume(self: &Arc<Self>) {
        self.update(|state, _| state.in_mailbox = false);
    }

    /// Whether an operation made at `epoch` may start. Call it under the lock.
    #[inline]
    fn admits(&self, state: &State, epoch: u32) -> Result<(), Abort> {
        if state.phase != Phase::Open {
            Err(Abort::Closed)
        } else if self.epoch.load(Relaxed) != epoch {
            Err(Abort::Cancelled)
        } else {
            Ok(())
        }
    }

    fn abort_all(&self, state: &mut State, cause: Abort, wakeups: &mut Wakeups) {
        self.epoch.fetch_add(1, Relaxed);
        state.abort_readers(self, cause, wakeups);
        state.output.abort_all(cause, wakeups);
    }
}

/// For the descriptor's own alarms.
impl Wake for Descriptor {
    fn wake(self: Arc<Self>) {
        self.update(|_, _| {});
    }
}

impl State {
    #[inline(always)]
    fn advance(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
        self.advance_output(descriptor, wakeups);
        self.advance_input(descriptor, wakeups);
        if self.phase != Phase::Open {
            self.advance_closing(descriptor, wakeups);
        }
    }

    /// Only a closed descriptor has none, and it has no operations either.
    #[inline]
    pub(super) fn raw(&self) -> &sys::Raw {
        self.raw.as_ref().expect("the descriptor is open")
    }

    #[inline]
    pub(super) fn channel(&mut self, side: Side) -> &mut Channel {
        match side {
            Side::Input => &mut self.input.channel,
            Side::Output => &mut self.output.channel,
        }
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline(always)]
    fn start(&mut self, descriptor: &Arc<Descriptor>, side: Side) {
        if let Err(NeedsRunner) = descriptor.core.poller.engine.start(descriptor, self, side) {
            self.leave_to_runner(descriptor);
        } else if self.channel(side).flight.is_some() {
            descriptor.core.count(Count::Submissions);
        }
    }

    #[cold]
    pub(super) fn cancel_flight(&mut self, descriptor: &Arc<Descriptor>, side: Side) {
        if self.channel(side).flight.is_some_and(|flight| !flight.cancelling) {
            match descriptor.core.poller.engine.cancel(descriptor, self, side) {
                Ok(()) => {
                    self.channel(side).flight.iter_mut().for_each(|flight| flight.cancelling = true)
                }
                Err(NeedsRunner) => self.leave_to_runner(descriptor),
            }
        }
    }

    #[cold]
    fn leave_to_runner(&mut self, descriptor: &Arc<Descriptor>) {
        if !std::mem::replace(&mut self.in_mailbox, true) {
            descriptor.core.poller.mailbox.lock().push(descriptor.clone());
            descriptor.core.request_turn();
        }
    }
}

/// Whether one of a descriptor's alarms has rung. If it has not, it will update the descriptor.
fn has_rung(alarm: &mut Alarm, descriptor: &Arc<Descriptor>) -> bool {
    alarm.poll(&Waker::from(descriptor.clone())).is_ready()
}
