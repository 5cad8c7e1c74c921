//! A local scheduler inside someone else's loop.
//!
//! That loop, the host, watches a descriptor of the driver's and polls the scheduler when it is
//! readable. Between two entries the host is listed as the monitor. So whatever would wake a
//! sleeper makes the descriptor readable instead, and so does a timer set to the next deadline.

use super::sleepers::Sleepers;
use super::{NEVER, Poller, Scheduler};
use crate::base::primitives::atomic::AtomicBool;
use crate::base::primitives::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(super) struct Host {
    /// Once set, it stays so.
    pub(super) exists: AtomicBool,
}

impl Host {
    /// Called as a runner enters, under the lock of `Idle`.
    pub(super) fn stop_waiting<P: Poller>(&self, scheduler: &Scheduler<P>, list: &mut Sleepers) {
        if self.exists.load(Relaxed) {
            list.remove(0);
            scheduler.lanes.get(0).wake_flag.disarm();
        }
    }

    /// Called once the runner has left.
    pub(super) fn start_waiting<P: Poller>(&self, scheduler: &Scheduler<P>) {
        if !self.exists.load(Relaxed) {
            return;
        }
        let lane = scheduler.lanes.get(0);
        if let Some(successor) = P::lane_for_host(scheduler) {
            lane.replace_io(Some(successor));
        }
        let io = lane.io().expect("the first lane is never closed");
        let until = scheduler.idle.update(|idle| {
            let has_news = idle.has_jobs() || scheduler.is_turn_requested();
            let until = if has_news { 0 } else { scheduler.next_due() };
            idle.sleepers.add_host(until);
            if scheduler.stopped() { NEVER } else { until }
        });
        let until = if lane.wake_flag.arm() { until } else { 0 };
        if scheduler.poller.set_host_timer(&io, scheduler.clock.timeout(until)).is_err() {
            // Better a host that polls too often than one that misses a timer.
            scheduler.poller.interrupt(&io);
        }
    }
}
