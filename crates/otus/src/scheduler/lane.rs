//! A lane: one runner's queue and share of the driver, kept where the other runners can reach them.
//!
//! A lane is *open* while it has its share of the driver, and *claimed* while a thread runs it. One
//! that has stayed unclaimed is closed by a trim. Its slot remains, so that an index is valid for
//! good, and the next lane to be opened takes the slot over. The first lane is never closed.
//!
//! Lanes are opened, closed, claimed and released only under the lock of `Idle`. An unclaimed lane
//! has no jobs, but may have requests in the system, which the other runners serve.

use std::sync::Arc;
use std::{iter, mem, sync};

use super::counts::{BusyTime, Counts};
use super::demand::STUCK_TIME;
use super::inspect::PresentJob;
use super::parker::Parker;
use super::queue::RunQueue;
use super::{NEVER, Poller, Priority, WakeFlag};
use crate::base::job::Job;
use crate::base::lock;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::primitives::atomic::{AtomicBool, AtomicU64, AtomicUsize};

#[repr(align(128))] // Keeps two runners' hot words off one cache line.
pub(super) struct Lane<P: Poller> {
    pub(super) index: usize,
    /// `None` while closed. The runner has a reference of its own, and so never takes this lock.
    io: lock::Lock<Option<Arc<P::Lane>>>,
    /// The index of the next open lane, or zero after the last.
    next_open: sync::atomic::AtomicUsize,
    pub(super) wake_flag: WakeFlag,
    pub(super) parker: Parker,
    pub(super) counts: Counts,
    pub(super) busy_time: BusyTime,
    pub(super) present_job: PresentJob,
    claimed: AtomicBool,
    /// A runner has left it since the last trim.
    pub(super) was_used: sync::atomic::AtomicBool,
    /// Only the lane's runner adds to the queue.
    jobs: Lock<RunQueue>,
    /// The length of `jobs`, for those who do not hold its lock.
    len: AtomicUsize,
    /// The real time at which its runner was last between two jobs, or `NEVER` if that is asleep.
    pub(super) last_seen: AtomicU64,
    /// A copy of the runner's own flag.
    pub(super) takes_jobs: sync::atomic::AtomicBool,
    /// Another lane has left it something to flush. Cleared under the lock of `Idle`.
    pub(super) must_flush: sync::atomic::AtomicBool,
    /// Its runner is looking for the result of a call. Whoever clears this need wake nobody to take one.
    pub(super) is_spinning: sync::atomic::AtomicBool,
}

impl<P: Poller> Lane<P> {
    fn closed(index: usize) -> Self {
        Self {
            index,
            io: lock::Lock::new(None),
            next_open: 0.into(),
            wake_flag: WakeFlag::default(),
            parker: Parker::default(),
            counts: Counts::default(),
            busy_time: BusyTime::default(),
            present_job: PresentJob::default(),
            claimed: AtomicBool::new(false),
            was_used: false.into(),
            jobs: Lock::default(),
            len: AtomicUsize::new(0),
            last_seen: AtomicU64::new(NEVER),
            takes_jobs: false.into(),
            must_flush: false.into(),
            is_spinning: false.into(),
        }
    }

    /// The driver's part, unless the lane has been closed.
    pub(super) fn io(&self) -> Option<Arc<P::Lane>> {
        self.io.lock().clone()
    }

    /// Only for a lane that is not claimed.
    pub(super) fn replace_io(&self, io: Option<P::Lane>) -> Option<Arc<P::Lane>> {
        mem::replace(&mut self.io.lock(), io.map(Arc::new))
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.claimed.load(Acquire)
    }

    pub(super) fn is_stuck(&self, now: u64) -> bool {
        self.last_seen.load(Relaxed).saturating_add(STUCK_TIME) <= now
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn with_jobs<R>(&self, change: impl FnOnce(&mut RunQueue) -> R) -> R {
        let mut jobs = self.jobs.lock();
        let result = change(&mut jobs);
        self.len.store(jobs.len(), Relaxed);
        result
    }

    /// Not through `with_jobs`, whose closure would take the job out of its registers.
    #[inline(always)]
    pub(super) fn push(&self, priority: Priority, job: Job) {
        let mut jobs = self.jobs.lock();
        jobs.push(priority, job);
        self.len.store(jobs.len(), Relaxed);
    }
}

/// A scheduler's lanes. The open ones are linked by rising index, so that a walk costs nothing for
/// those that are closed. Anyone may walk at any time; the changes need the `idle` lock.
pub(super) struct Lanes<P: Poller> {
    slots: boxcar::Vec<Lane<P>>,
    /// The real time at which a runner should next look for lanes that are stuck.
    pub(super) next_scan: AtomicU64,
    /// How many are open and not claimed.
    unclaimed: AtomicUsize,
}

impl<P: Poller> Lanes<P> {
    pub(super) fn new(first: P::Lane) -> Self {
        let lanes = Self {
            slots: boxcar::vec![Lane::closed(0)],
            next_scan: AtomicU64::new(0),
            unclaimed: AtomicUsize::new(1),
        };
        lanes.get(0).replace_io(Some(first));
        lanes
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &Lane<P> {
        &self.slots[index]
    }

    /// Closed ones too.
    pub(super) fn all(&self) -> impl Iterator<Item = &Lane<P>> {
        self.slots.iter().map(|(_, lane)| lane)
    }

    #[inline]
    pub(super) fn open(&self) -> impl Iterator<Item = &Lane<P>> {
        iter::once(self.get(0)).chain(self.open_after(self.get(0)))
    }

    #[inline]
    fn open_after<'a>(&'a self, lane: &'a Lane<P>) -> impl Iterator<Item = &'a Lane<P>> {
        let next = |lane: &&Lane<P>| match lane.next_open.load(Acquire) {
            0 => None,
            index => Some(self.get(index)),
        };
        iter::successors(Some(lane), next).skip(1)
    }

    #[inline]
    pub(super) fn are_several(&self) -> bool {
        self.get(0).next_open.load(Acquire) != 0
    }

    pub(super) fn has_unclaimed(&self) -> bool {
        self.unclaimed.load(Acquire) > 0
    }

    pub(super) fn set_claimed(&self, lane: &Lane<P>, is_claimed: bool) {
        lane.claimed.store(is_claimed, Release);
        self.add_unclaimed(if is_claimed { -1 } else { 1 });
    }

    fn add_unclaimed(&self, change: isize) {
        self.unclaimed.store(self.unclaimed.load(Relaxed).wrapping_add_signed(change), Release);
    }

    /// Opens a lane in the first slot that is free.
    pub(super) fn add(&self, io: P::Lane) {
        let precedes_gap = |lane: &&Lane<P>| lane.next_open.load(Relaxed) != lane.index + 1;
        let previous = self.open().find(precedes_gap).expect("the last lane has no successor");
        let index = previous.index + 1;
        if self.slots.get(index).is_none() {
            self.slots.push(Lane::closed(index));
        }
        self.get(index).replace_io(Some(io));
        self.get(index).next_open.store(previous.next_open.load(Relaxed), Release);
        previous.next_open.store(index, Release);
        self.add_unclaimed(1);
    }

    /// Closes the lanes after the first that are `unwanted`, and gives their parts of the driver.
    pub(super) fn close(&self, unwanted: impl Fn(&Lane<P>) -> bool) -> Vec<Arc<P::Lane>> {
        let (mut previous, mut closed) = (self.get(0), Vec::new());
        for lane in self.open_after(previous) {
            if unwanted(lane) {
                // It keeps its own link, for anyone whose walk has reached it.
                previous.next_open.store(lane.next_open.load(Relaxed), Release);
                closed.extend(lane.replace_io(None));
                self.add_unclaimed(-1);
            } else {
                previous = lane;
            }
        }
        closed
    }
}
