//! Moves sockets between rings, so that as few threads wake for them as the load needs.
//!
//! The kernel does a receive's work on the thread that submitted it. One thread that finds many
//! messages at each wake is much cheaper than two that each find a few, so the runner of a ring
//! measures its own CPU time, and at the end of each [`WINDOW`] may make a [`Gift`]:
//!
//! - all its sockets go to the lowest lane that has traffic too, and room for its load;
//! - if it has had no time to spare for a while, a share goes to a lane that has.
//!
//! A gift applies to each socket that receives something in the next window. Its receive is
//! cancelled, and started again by the other lane's runner. Silent sockets cost nothing, and stay.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::lock::Lock;
use crate::base::thread;
use crate::driver::backend::Core;

// Times are in nanoseconds, and a load is a percentage of one core.
const WINDOW: u64 = 20_000_000;
/// A runner must be overloaded for so many windows in a row, since a burst soon passes.
const LASTING: u8 = 4;
/// A lane that a join has nearly filled does not split for so long. Two lanes have just done no more
/// than one can, since either the load has no use for two or the second found no free core.
const REST_AFTER_JOIN: u64 = 50 * WINDOW;
/// With a load below this, a lane does not count as using a core.
const IDLE_LOAD: u64 = 10;
/// A completion that takes longer is worth a wake of its own, and others should not wait behind it.
const SLOW_COMPLETION: u64 = 25_000;
/// With fewer completions at each look, a runner keeps up, however little it sleeps.
const LONG_QUEUE: u64 = 8;

/// Two loads are joined if their sum is below `room`, and one is split if it is above `overload`.
struct Limits {
    room: u64,
    overload: u64,
}

/// Joined, quick completions take less than the sum, since they share their wakes.
const FOR_QUICK: Limits = Limits { room: 110, overload: 95 };
const FOR_SLOW: Limits = Limits { room: 30, overload: 45 };

#[derive(Default)]
pub(super) struct Balance {
    /// Only the ring's own runner uses it.
    window: Lock<Window>,
    /// The load in the last window, and when that ended.
    load: AtomicU64,
    measured_at: AtomicU64,
    rests_until: AtomicU64,
}

#[derive(Default)]
struct Window {
    began: u64,
    /// The thread's CPU time then.
    cpu_time: u64,
    looks: u64,
    completions: u64,
    /// The looks that woke a job which the runner does not take, as under `wait_for`.
    passed_on: u64,
    overloads_in_a_row: u8,
    gift: Option<Gift>,
}

#[derive(Clone, Copy)]
pub(super) struct Gift {
    lane: u16,
    percent: u64,
    /// Makes each gift choose other sockets.
    salt: u64,
}

impl Gift {
    /// The lane that the socket with this key is to go to, if it is part of the gift.
    pub(super) fn lane_for(self, key: u32) -> Option<u16> {
        // Fibonacci hashing spreads keys that are close together.
        let hash = (u64::from(key) + self.salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * 100) >> 32 < self.percent).then_some(self.lane)
    }
}

impl Balance {
    /// Called by the runner of lane `own` before it reaps. Gives the gift that is in force.
    #[inline]
    pub(super) fn count(
        &self,
        core: &Core,
        own: usize,
        completions: usize,
        now: u64,
    ) -> Option<Gift> {
        let mut window = self.window.lock();
        window.looks += 1;
        window.completions += completions as u64;
        if now >= window.began + WINDOW {
            self.end_window(&mut window, core, own, now);
        }
        window.gift
    }

    pub(super) fn count_passing_on(&self) {
        self.window.lock().passed_on += 1;
    }

    /// `None` if the ring has had no traffic lately.
    fn load(&self, now: u64) -> Option<u64> {
        let is_fresh = now < self.measured_at.load(Relaxed) + 2 * WINDOW;
        is_fresh.then(|| self.load.load(Relaxed))
    }

    fn publish(&self, load: u64, now: u64) {
        self.load.store(load, Relaxed);
        self.measured_at.store(now, Relaxed);
    }

    #[cold]
    fn end_window(&self, window: &mut Window, core: &Core, own: usize, now: u64) {
        let cpu_time = thread::cpu_time().unwrap_or(0);
        // The lane may have had another thread when the window began.
        let used = cpu_time.saturating_sub(window.cpu_time).min(now - window.began);
        let load = used * 100 / (now - window.began);
        self.publish(load, now);

        let is_slow = used / window.completions > SLOW_COMPLETION;
        let limits = if is_slow { FOR_SLOW } else { FOR_QUICK };
        let has_queue = is_slow || window.completions / window.looks >= LONG_QUEUE;
        let is_overloaded = has_queue && load > limits.overload;
        let overloads = if is_overloaded { window.overloads_in_a_row + 1 } else { 0 };
        let gift = if !core.running_in_this_thread() {
            // Each message would wake this thread, only for it to wake another.
            let passes_most_on = 2 * window.passed_on > window.looks;
            core.working_lanes(now).next().filter(|_| passes_most_on).map(|(lane, _)| (lane, 100))
        } else if overloads == LASTING && now >= self.rests_until.load(Relaxed) {
            split(core, load, now)
        } else {
            join(core, own, load, limits.room, now)
        };
        *window = Window {
            began: now,
            cpu_time,
            overloads_in_a_row: overloads % LASTING,
            gift: gift.map(|(lane, percent)| Gift { lane: lane as u16, percent, salt: now }),
            ..Window::default()
        };
    }
}

/// Chooses a lane for all the sockets of lane `own`.
fn join(core: &Core, own: usize, load: u64, room: u64, now: u64) -> Option<(usize, u64)> {
    for (index, lane) in core.working_lanes(now).take_while(|&(index, _)| index < own) {
        let theirs = &lane.ring().balance;
        let Some(sum) = theirs.load(now).map(|theirs| theirs + load) else { continue };
        if sum < room {
            // So that a third lane does not count on the same room.
            theirs.publish(sum, now);
            if sum > room * 2 / 3 {
                theirs.rests_until.store(now + REST_AFTER_JOIN, Relaxed);
            }
            return Some((index, 100));
        }
    }
    None
}

/// Chooses a lane, and the percentage of the sockets that would make its load equal to `load`.
fn split(core: &Core, load: u64, now: u64) -> Option<(usize, u64)> {
    let loads = || {
        core.working_lanes(now)
            .map(|(index, lane)| (lane.ring().balance.load(now).unwrap_or(0), index))
    };
    let has_free_core = loads().filter(|&(load, _)| load >= IDLE_LOAD).count() < core.free_cores();
    let (least, lane) = loads().filter(|&(load, _)| has_free_core || load >= IDLE_LOAD).min()?;
    (least < load * 2 / 3).then(|| (lane, 50 * (load - least) / load))
}
