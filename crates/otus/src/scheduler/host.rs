//! A local scheduler inside someone else's loop.
//!
//! Between entries the host stands in as the watcher, so whatever would wake a sleeper makes the
//! driver's descriptor readable instead.

use std::time::Duration;

use super::{NEVER, Poller, Scheduler};

impl<P: Poller> Scheduler<P> {
    #[cfg(unix)]
    pub(crate) fn start_hosting(self: &std::sync::Arc<Self>) -> std::io::Result<()> {
        if self.hosted.swap(true, std::sync::atomic::Ordering::Relaxed) {
            Ok(())
        } else {
            self.enter(false, |_| Ok(()))
        }
    }

    /// Called once the runner has left.
    pub(super) fn hand_to_host(&self) {
        let lane = self.lanes.get(0);
        if let Some(successor) = P::lane_for_host(self) {
            lane.replace_io(Some(successor));
        }
        let io = lane.io().expect("the first lane is never closed");
        let until = self.seat_host();
        let until = if lane.bell.arm() { until } else { 0 };
        let timeout = (until != NEVER)
            .then(|| Duration::from_nanos(until.saturating_sub(self.clock.real_now())));
        if self.poller.set_host_timer(&io, timeout).is_err() {
            // Better a host that polls too often than one that misses a timer.
            self.poller.interrupt(&io);
        }
    }
}
