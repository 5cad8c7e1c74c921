//! Counts a source's objects, mostly without atomic instructions.
//!
//! Each operation holds an object. An ordinary reference count would cost it two atomic instructions,
//! which on many processors take longer than all the rest of a read from the inbox. So additions and
//! removals are counted apart, and the source has no users when the two are equal:
//! - The thread that made the source has a count of additions to itself, so a plain store will do.
//! - Removals are counted under the source's lock, which an operation holds anyway when it ends.
//!
//! Whoever removes an object may not yet see every addition of other threads, and still cannot
//! mistake itself for the last. An object is only ever added as a copy of another, and that one is
//! removed afterwards, under the lock. So while an addition is unseen, its original still counts.

use std::sync::atomic::AtomicU32 as StaticCounter;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::primitives::atomic::AtomicU32;
use crate::base::primitives::thread_cell;

/// The counts wrap around, so the process ends if leaked objects could make them equal by that.
const MOST_USERS: i32 = 1 << 30;
const ADDITIONS_PER_CHECK: u32 = 1 << 24;

/// The number of a thread that has made no source.
const UNNUMBERED: u32 = 0;
/// The maker of sources whose thread came after the numbers ran out. No thread has this number.
const NOBODY: u32 = u32::MAX;

thread_cell!(THREAD_NUMBER: u32 = UNNUMBERED);

pub(super) struct Users {
    maker: u32,
    added_by_maker: AtomicU32,
    added_by_others: AtomicU32,
    removed: AtomicU32,
}

impl Users {
    /// Starts with one.
    pub(super) fn new() -> Self {
        static NEXT_NUMBER: StaticCounter = StaticCounter::new(UNNUMBERED + 1);
        let maker = THREAD_NUMBER.with(|own| {
            if own.get() == UNNUMBERED {
                let next = NEXT_NUMBER.try_update(Relaxed, Relaxed, |it| it.checked_add(1));
                own.set(next.unwrap_or(UNNUMBERED));
            }
            if own.get() == UNNUMBERED { NOBODY } else { own.get() }
        });
        Self { maker, added_by_maker: 1.into(), added_by_others: 0.into(), removed: 0.into() }
    }

    /// The caller must have a user that is counted already.
    #[inline]
    pub(super) fn add(&self) {
        let added = if THREAD_NUMBER.with(|own| own.get()) == self.maker {
            increment_alone(&self.added_by_maker)
        } else {
            self.added_by_others.fetch_add(1, Relaxed)
        };
        if added.is_multiple_of(ADDITIONS_PER_CHECK) {
            self.check_for_overflow();
        }
    }

    /// The caller must hold the source's lock. Returns whether that was the last user.
    #[inline]
    pub(super) fn remove(&self) -> bool {
        increment_alone(&self.removed) == self.added()
    }

    #[inline]
    fn added(&self) -> u32 {
        self.added_by_maker.load(Relaxed).wrapping_add(self.added_by_others.load(Relaxed))
    }

    #[cold]
    fn check_for_overflow(&self) {
        // Without the lock, the counts are from different moments, and the difference may be negative.
        if self.added().wrapping_sub(self.removed.load(Relaxed)).cast_signed() > MOST_USERS {
            std::process::abort();
        }
    }
}

/// Adds one to a count that no other thread changes meanwhile, and gives the sum.
#[inline]
fn increment_alone(count: &AtomicU32) -> u32 {
    let sum = count.load(Relaxed).wrapping_add(1);
    count.store(sum, Relaxed);
    sum
}

#[cfg(all(test, otus_loom))]
mod models {
    use loom::sync::Arc;
    use loom::thread;

    use super::Users;
    use crate::base::primitives::Lock;

    #[test]
    fn loom_only_the_last_removal_finds_no_users() {
        loom::model(|| {
            let shared = Arc::new((Users::new(), Lock::new(Vec::new())));
            let copy_and_remove_both = |(users, verdicts): &(Users, Lock<Vec<bool>>)| {
                users.add();
                (0..2).for_each(|_| verdicts.lock().push(users.remove()));
            };
            shared.0.add();
            let theirs = shared.clone();
            let other = thread::spawn(move || copy_and_remove_both(&theirs));
            copy_and_remove_both(&shared);
            other.join().unwrap();
            assert_eq!(*shared.1.lock(), [false, false, false, true]);
        });
    }
}
