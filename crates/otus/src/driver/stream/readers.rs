//! The queue of a stream's reads, in the order of their first polls.
//!
//! Only the read that has the *turn* may take from the inbox. A read is *waiting* while it has a
//! waker, which counts as work, and is otherwise *woken*. It keeps its place until it leaves.
//!
//! A future can be kept and never polled again, as the loser of a `select` often is. It would hold
//! the turn for ever, so a read that ignores its wake while others wait is *passed over* until it is
//! polled. If it has taken the start of a message, nobody can go ahead of it, and the others fail.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::{Alarm, Core, Wakeups};

/// The time between two looks at a woken read that others wait behind.
const LOOK: Duration = Duration::from_millis(25);
/// The first look may come just after the wake, so it takes two to be sure of a whole interval.
const LOOKS_TO_PASS_OVER: u8 = 2;
/// Another task's read may only be slow to be polled, and one that holds input makes others fail, so
/// those are given much longer.
const LOOKS_TO_GIVE_UP: u8 = 40;

#[derive(Default)]
pub(in crate::driver) struct Readers {
    queue: WaitQueue<Waiter>,
    patience: Option<Box<Patience>>,
}

struct Patience {
    next_look: Alarm,
    /// The looks since the read that has the turn was last polled.
    looks: u8,
}

pub(in crate::driver) struct Waiter {
    pub(in crate::driver) waker: Option<Waker>,
    /// Bytes that must be in the inbox before a wake is of use.
    need: u32,
    pub(in crate::driver) aborted: Option<Abort>,
    /// Something had arrived before the abort, so the read may still take it.
    was_served: bool,
    standing: Standing,
    /// It was started by `submit`, so it will be polled when it is woken.
    has_handler: bool,
    /// The task that it last woke. If that waits behind it, the task has gone on to another read.
    task: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    InLine,
    HoldsInput,
    PassedOver,
    /// It is behind a read that holds input and is no longer polled.
    Stranded,
}

impl Waiter {
    #[inline]
    fn new(waker: Option<Waker>) -> Self {
        Self {
            waker,
            need: 1,
            aborted: None,
            was_served: false,
            standing: Standing::InLine,
            has_handler: ambient::has_handler(),
            task: 0,
        }
    }

    /// Whether it is about to be polled, and still wants input.
    #[inline]
    pub(in crate::driver) fn is_woken(&self) -> bool {
        self.waker.is_none() && self.aborted.is_none()
    }

    pub(in crate::driver) fn is_stranded(&self) -> bool {
        self.standing == Standing::Stranded
    }

    pub(in crate::driver) fn stranded_error() -> io::Error {
        let cause = "an earlier read of this stream holds part of a message, and is no longer \
                     polled: await it or drop it";
        io::Error::new(io::ErrorKind::Deadlock, cause)
    }

    /// Notes what its consumer needs and holds, each time that it leaves the lock unfinished.
    pub(in crate::driver) fn note_progress(&mut self, need: usize, holds_input: bool) {
        self.need = need.try_into().unwrap_or(u32::MAX);
        self.standing = if holds_input { Standing::HoldsInput } else { Standing::InLine };
    }
}

#[inline]
fn task_of(waker: &Waker) -> u32 {
    waker.data().addr() as u32
}

impl Readers {
    #[inline]
    pub(in crate::driver) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The read, if there is just one.
    #[inline]
    pub(in crate::driver) fn only(&mut self) -> Option<&mut Waiter> {
        self.queue.only()
    }

    /// Adds a waiting read to an empty queue. The caller counts its waker as work.
    #[inline(always)]
    pub(in crate::driver) fn push_only(&mut self, waker: Waker) -> u32 {
        self.queue.push_only(Waiter::new(Some(waker)))
    }

    /// Adds a member that is no read, and that is never passed over.
    pub(super) fn push_place(&mut self) -> u32 {
        self.queue.push(Waiter { has_handler: true, ..Waiter::new(None) })
    }

    pub(super) fn last(&self) -> Option<u32> {
        self.queue.back()
    }

    pub(super) fn has_turn(&self, ticket: u32) -> bool {
        self.turn() == Some(ticket)
    }

    /// Removes what `only` gave, which must be woken.
    #[inline(always)]
    pub(in crate::driver) fn remove_only(&mut self) {
        let waiter = self.queue.take_only();
        debug_assert!(waiter.waker.is_none());
        std::mem::forget(waiter);
    }

    #[inline]
    pub(in crate::driver) fn member(&mut self, ticket: u32) -> &mut Waiter {
        self.queue.member(ticket)
    }

    #[inline]
    fn turn(&self) -> Option<u32> {
        let is_in_line = |&ticket: &u32| {
            self.queue.get(ticket).is_some_and(|waiter| waiter.standing != Standing::PassedOver)
        };
        let first = self.queue.first()?;
        Some(first).filter(is_in_line).or_else(|| self.queue.behind(first).find(is_in_line))
    }

    /// The read that has the turn.
    #[inline]
    pub(in crate::driver) fn first(&mut self) -> Option<&mut Waiter> {
        self.turn().map(|ticket| self.queue.member(ticket))
    }

    /// How many bytes would make it worth waking the read that has the turn, if that is waiting.
    #[inline]
    pub(in crate::driver) fn need(&mut self) -> Option<usize> {
        // With others behind it, any input must show whether it is still being polled.
        let is_alone = self.queue.only().is_some();
        let waiter = self.first().filter(|waiter| waiter.waker.is_some())?;
        Some(if is_alone { waiter.need } else { waiter.need.min(1) } as usize)
    }

    #[inline]
    pub(in crate::driver) fn wake_first(&mut self, wakeups: &mut Wakeups) {
        if let Some(waiter) = self.first().filter(|waiter| waiter.waker.is_some()) {
            waiter.task = waiter.waker.as_ref().map_or(0, task_of);
            wakeups.end_wait(waiter.waker.take());
        }
    }

    /// Called at each poll of a read, to give it a place or to restore the one that it had.
    pub(in crate::driver) fn enter(&mut self, place: &mut Option<u32>) -> u32 {
        let mut ticket = *place.get_or_insert_with(|| self.queue.push(Waiter::new(None)));
        if self.queue.member(ticket).standing == Standing::PassedOver {
            if self.first().is_some_and(|other| other.standing == Standing::HoldsInput) {
                let waiter = self.queue.remove(ticket);
                ticket = *place.insert(self.queue.push(waiter));
            }
            self.queue.member(ticket).standing = Standing::InLine;
        }
        if self.patience.is_some() && self.turn() == Some(ticket) {
            self.note_turn_is_used();
        }
        ticket
    }

    fn note_turn_is_used(&mut self) {
        if let Some(patience) = &mut self.patience {
            patience.looks = 0;
        }
    }

    /// Whether a read may take from the inbox now.
    pub(in crate::driver) fn may_take(&self, ticket: u32) -> bool {
        self.has_turn(ticket)
            && self.queue.get(ticket).is_some_and(|it| it.aborted.is_none() || it.was_served)
    }

    #[inline]
    pub(in crate::driver) fn leave(&mut self, ticket: u32, wakeups: &mut Wakeups) {
        if self.patience.is_some() && self.turn() == Some(ticket) {
            self.note_turn_is_used();
        }
        if let Some(waker) = self.queue.remove(ticket).waker {
            wakeups.discard(waker);
            wakeups.finish_work();
        }
    }

    /// With `has_input`, the abort is too late for the read that has the turn.
    pub(in crate::driver) fn abort_all(
        &mut self,
        cause: Abort,
        has_input: bool,
        wakeups: &mut Wakeups,
    ) {
        let turn = self.turn();
        for ticket in self.queue.all_tickets() {
            let waiter = self.queue.member(ticket);
            if waiter.aborted.is_none() {
                waiter.aborted = Some(cause);
                waiter.was_served = has_input && turn == Some(ticket);
                wakeups.end_wait(waiter.waker.take());
            }
        }
    }

    /// Looks out for a read that ignores its wake. Call it after each change, and again when the
    /// waker is woken. Returns whether the turn has moved on.
    #[inline(always)]
    pub(in crate::driver) fn watch_turn(
        &mut self,
        core: &Arc<Core>,
        waker: impl FnOnce() -> Waker,
        wakeups: &mut Wakeups,
    ) -> bool {
        let is_contended = !self.queue.is_empty() && self.queue.only().is_none();
        (is_contended || self.patience.is_some()) && self.look(core, &waker(), wakeups)
    }

    #[cold]
    fn look(&mut self, core: &Arc<Core>, waker: &Waker, wakeups: &mut Wakeups) -> bool {
        let is_awaited = |&ticket: &u32| {
            self.queue.next(ticket).is_some()
                && self.queue.get(ticket).is_some_and(|it| it.waker.is_none() && !it.has_handler)
        };
        let awaited = self.turn().filter(is_awaited);
        let is_due = |patience: &mut Patience| patience.next_look.poll(waker).is_ready();
        let Some(ticket) = awaited else {
            // The alarm is kept while the turn is contended, since it will soon be needed again.
            let is_alone = self.queue.is_empty() || self.queue.only().is_some();
            self.patience.take_if(|patience| is_alone || is_due(patience));
            return false;
        };
        let next_look = || Alarm::background(core, core.clock.after(LOOK));
        let patience = self
            .patience
            .get_or_insert_with(|| Box::new(Patience { next_look: next_look(), looks: 0 }));
        if !is_due(patience) {
            return false;
        }
        patience.looks = patience.looks.saturating_add(1);
        patience.next_look = next_look();
        _ = patience.next_look.poll(waker);
        let task = self.queue.member(ticket).task;
        let mut others = self.queue.behind(ticket).filter_map(|it| self.queue.get(it));
        let has_moved_on = others.any(|it| it.waker.as_ref().map(task_of) == Some(task));
        drop(others);
        let looks_to_pass_over = if has_moved_on { LOOKS_TO_PASS_OVER } else { LOOKS_TO_GIVE_UP };
        let waiter = self.queue.member(ticket);
        if waiter.standing != Standing::HoldsInput && patience.looks >= looks_to_pass_over {
            waiter.standing = Standing::PassedOver;
            patience.looks = 0;
            return true;
        } else if patience.looks >= LOOKS_TO_GIVE_UP {
            for other in Vec::from_iter(self.queue.behind(ticket)) {
                let other = self.queue.member(other);
                other.standing = Standing::Stranded;
                wakeups.end_wait(other.waker.take());
            }
            self.patience = None;
        }
        false
    }
}
