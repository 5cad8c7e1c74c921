//! What each task waits for, noted as it is polled, so that a dump needs no help from its thread.
//!
//! An operation that gives `Pending` leaves its name in a thread-local. When the task's own poll gives
//! `Pending`, the names move to its [`Waits`]. All of that is a few plain stores: names are made
//! readable, and an object's peer or path is looked up, only when someone asks for a dump.
#![allow(unsafe_code)]

use std::any::type_name;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::task::Poll;
use std::time::Duration;

use super::primitives::thread_cell;

/// Times are kept in tenths of a second, so that each fits half a word for 13 years.
const TIME_UNIT: u64 = 100_000_000;

/// Gives the name of a type. A reference to it takes one word, where the name would take two.
type Name = fn() -> &'static str;

/// An `Option<&'static T>` that threads share.
pub(crate) struct AtomicRef<T>(AtomicPtr<T>);

impl<T> Default for AtomicRef<T> {
    fn default() -> Self {
        Self(AtomicPtr::default())
    }
}

impl<T: Sync + 'static> AtomicRef<T> {
    #[inline(always)]
    pub(crate) fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }

    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: `set` stores only null and references that last for ever.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// What has been pending so far in the present poll of a task.
#[derive(Clone, Copy)]
struct Notes {
    /// The last two operations, the latest first. An earlier one may have lost a race since.
    operations: [Option<&'static Name>; 2],
    /// An address within the last socket or file that was waited for, or zero.
    object: usize,
}

const NO_NOTES: Notes = Notes { operations: [None; 2], object: 0 };

thread_cell!(NOTES: Notes = NO_NOTES);

#[inline(always)]
fn notes() -> Notes {
    NOTES.with(Cell::get)
}

/// Gives the notes that there were.
#[inline(always)]
fn set_notes(notes: Notes) -> Notes {
    NOTES.with(|cell| cell.replace(notes))
}

/// Polls an operation of the type `O`, which stands for any operations that it is made of.
#[inline(always)]
pub(crate) fn operation<O, T>(poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    let [earlier, _] = notes().operations;
    let outcome = poll();
    if outcome.is_pending() {
        let own = Some(const { &(type_name::<O> as Name) });
        set_notes(Notes { operations: [own, earlier], ..notes() });
    }
    outcome
}

/// Polls a future of the type `C` that only waits for others. It is named if none of those is, and at
/// its end it takes back the names of those that have lost.
#[inline(always)]
pub(crate) fn combinator<C, T>(poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    let earlier = notes();
    let outcome = poll();
    if outcome.is_ready() {
        set_notes(earlier);
    } else if notes().operations[0].is_none() {
        return simple_operation::<C, T>(outcome);
    }
    outcome
}

/// Like [`operation`], for one that is made of no others and has been polled already.
#[inline(always)]
pub(crate) fn simple_operation<O, T>(outcome: Poll<T>) -> Poll<T> {
    if outcome.is_pending() {
        _ = operation::<O, ()>(|| Poll::Pending);
    }
    outcome
}

/// Polls an operation on the object in the driver's registry that has `part` in it. If that only waits
/// for another object, as a TLS stream does for its socket, the other is noted.
#[inline(always)]
pub(crate) fn on_object<P, T>(part: Option<&P>, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    let earlier = notes().object;
    let outcome = poll();
    if let Some(part) = part
        && outcome.is_pending()
        && notes().object == earlier
    {
        note_object(part);
    }
    outcome
}

/// Like [`on_object`], for an operation that has been polled already and is pending.
#[inline(always)]
pub(crate) fn note_object<P>(part: &P) {
    set_notes(Notes { object: ptr::from_ref(part).addr(), ..notes() });
}

/// What a task waited for at its last poll. Only the thread that polls it writes here, and a reader
/// that overlaps with that may see parts of two waits.
#[derive(Default)]
pub(crate) struct Waits {
    operations: [AtomicRef<Name>; 2],
    object: AtomicUsize,
    /// When it first waited, counted from one so that zero means never.
    first_wait: AtomicU32,
    last_wait: AtomicU32,
}

/// A copy of a [`Waits`].
pub(crate) struct Waiting {
    /// The names of their types.
    pub(crate) operations: [Option<&'static str>; 2],
    pub(crate) object: usize,
    pub(crate) age: Duration,
    pub(crate) duration: Duration,
}

impl Waits {
    /// Polls the task. `now` gives the time in nanoseconds.
    #[inline(always)]
    pub(crate) fn record<T>(
        &self,
        poll: impl FnOnce() -> Poll<T>,
        now: impl FnOnce() -> u64,
    ) -> Poll<T> {
        let outcome = poll();
        let notes = set_notes(NO_NOTES);
        if outcome.is_pending() {
            let now = time(now());
            self.operations[0].set(notes.operations[0]);
            self.operations[1].set(notes.operations[1]);
            self.object.store(notes.object, Relaxed);
            self.last_wait.store(now, Relaxed);
            if self.first_wait.load(Relaxed) == 0 {
                self.first_wait.store(now, Relaxed);
            }
        }
        outcome
    }

    pub(crate) fn read(&self, now: u64) -> Waiting {
        let since = |then: &AtomicU32| {
            Duration::from_nanos(
                u64::from(time(now).saturating_sub(then.load(Relaxed))) * TIME_UNIT,
            )
        };
        Waiting {
            operations: self.operations.each_ref().map(|name| name.get().map(|name| name())),
            object: self.object.load(Relaxed),
            age: since(&self.first_wait),
            duration: since(&self.last_wait),
        }
    }
}

#[inline(always)]
fn time(nanos: u64) -> u32 {
    (nanos / TIME_UNIT + 1) as u32
}
