//! A task's flags and reference count, in one word, so that each step is one atomic instruction.

use crate::base::primitives::atomic::AtomicUsize;
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::scheduler::Activity;

/// A job for the task exists, or will be made when the present poll ends.
const SCHEDULED: usize = 1;
/// One thread has the future to itself.
const RUNNING: usize = 1 << 1;
/// The future is gone. The result belongs to the join handle, if there still was one.
pub(super) const DONE: usize = 1 << 2;
pub(super) const CANCELLED: usize = 1 << 3;
/// The join handle exists.
pub(super) const JOINABLE: usize = 1 << 4;
/// The join handle has left a waker.
pub(super) const AWAITED: usize = 1 << 5;
/// The registry holds, or held, a reference.
pub(super) const REGISTERED: usize = 1 << 6;
/// The job, the join handle, the registry and each waker hold one reference.
const REFERENCE: usize = 1 << 7;

pub(super) struct State(AtomicUsize);

#[derive(Clone, Copy)]
pub(super) struct Snapshot(usize);

impl Snapshot {
    #[inline]
    pub(super) fn has(self, flags: usize) -> bool {
        self.0 & flags != 0
    }

    pub(super) fn activity(self) -> Activity {
        match (self.has(RUNNING), self.has(SCHEDULED)) {
            (true, _) => Activity::Running,
            (false, true) => Activity::Ready,
            (false, false) => Activity::Waiting,
        }
    }

    /// Whether the caller's reference is the only one, so that nobody can race with it.
    #[inline]
    fn is_unique(self) -> bool {
        self.0 / REFERENCE == 1
    }

    #[inline]
    fn is_idle(self) -> bool {
        !self.has(SCHEDULED | RUNNING | DONE)
    }
}

/// What the holder of a reference must do next.
#[derive(PartialEq)]
pub(super) enum Next {
    Nothing,
    /// Make a job of the reference.
    Schedule,
    /// The reference was the last.
    Free,
    /// Still running: drop the future.
    Cancel,
    /// Drop the result, then release the reference.
    Discard,
}

impl State {
    /// With references for the first job and, if `joinable`, the join handle.
    #[inline]
    pub(super) fn new(joinable: bool) -> Self {
        Self(AtomicUsize::new(
            SCHEDULED + REFERENCE + if joinable { JOINABLE + REFERENCE } else { 0 },
        ))
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Always writes, so that what came before a wake is seen by the poll that follows it.
    #[inline]
    fn update(&self, change: impl Fn(Snapshot) -> usize) -> Snapshot {
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(AcqRel, Acquire, |now| Some(change(Snapshot(now))));
        Snapshot(before)
    }

    #[inline]
    fn update_unless_unique(&self, change: impl Fn(Snapshot) -> usize) -> Snapshot {
        let before = self.load();
        if !before.is_unique() {
            return self.update(change);
        }
        self.0.store(change(before), Relaxed);
        before
    }

    #[inline]
    pub(super) fn acquire(&self) {
        if self.0.fetch_add(REFERENCE, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// Takes the registry's reference.
    pub(super) fn register(&self) {
        self.0.fetch_add(REFERENCE + REGISTERED, AcqRel);
    }

    /// Returns whether that was the last reference.
    #[inline]
    pub(super) fn release(&self) -> bool {
        self.load().is_unique() || Snapshot(self.0.fetch_sub(REFERENCE, AcqRel)).is_unique()
    }

    /// Wakes the task, using up a reference.
    #[inline]
    pub(super) fn wake(&self) -> Next {
        match self.update(|now| (now.0 | SCHEDULED) - if now.is_idle() { 0 } else { REFERENCE }) {
            before if before.is_idle() => Next::Schedule,
            before if before.is_unique() => Next::Free,
            _ => Next::Nothing,
        }
    }

    /// Returns whether the caller got a new reference, to make a job of.
    #[inline]
    pub(super) fn wake_by_ref(&self, cancel: bool) -> bool {
        let flags = if cancel { SCHEDULED | CANCELLED } else { SCHEDULED };
        self.update(|now| (now.0 | flags) + if now.is_idle() { REFERENCE } else { 0 }).is_idle()
    }

    /// Takes the future, unless it is gone or taken. With `cancel`, whoever has it will drop it.
    #[inline]
    pub(super) fn start(&self, cancel: bool) -> Option<Snapshot> {
        let cancelled = if cancel { CANCELLED } else { 0 };
        let taken = |now: Snapshot| now.has(RUNNING | DONE);
        let before = self.update_unless_unique(|now| {
            cancelled | if taken(now) { now.0 } else { now.0 & !SCHEDULED | RUNNING }
        });
        (!taken(before)).then_some(Snapshot(before.0 | cancelled))
    }

    /// Gives the future back after a poll, and with it the job's reference unless it was woken.
    #[inline]
    pub(super) fn pause(&self) -> Next {
        let before = self.update(|now| match now {
            _ if now.has(CANCELLED) => now.0,
            _ if now.has(SCHEDULED) => now.0 & !RUNNING,
            _ => (now.0 & !RUNNING) - REFERENCE,
        });
        match before {
            _ if before.has(CANCELLED) => Next::Cancel,
            _ if before.has(SCHEDULED) => Next::Schedule,
            _ if before.is_unique() => Next::Free,
            _ => Next::Nothing,
        }
    }

    /// Publishes the result.
    #[inline]
    pub(super) fn finish(&self) -> Snapshot {
        self.update_unless_unique(|now| now.0 & !RUNNING | DONE)
    }

    pub(super) fn mark_awaited(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(AWAITED, AcqRel))
    }

    /// Like `detach`, for the only thread that can run the task's job. Returns false unless that job
    /// is the first, which leaves nobody to race with.
    #[inline]
    pub(super) fn detach_unstarted(&self) -> bool {
        let is_unstarted = self.load().0 == SCHEDULED + JOINABLE + 2 * REFERENCE;
        if is_unstarted {
            self.0.store(SCHEDULED + REFERENCE, Relaxed);
        }
        is_unstarted
    }

    /// Gives up the join handle. Unless the task is done, its reference goes too.
    #[inline]
    pub(super) fn detach(&self) -> Next {
        match self.update(|now| if now.has(DONE) { now.0 } else { now.0 - JOINABLE - REFERENCE }) {
            before if before.has(DONE) => Next::Discard,
            before if before.is_unique() => Next::Free,
            _ => Next::Nothing,
        }
    }
}
