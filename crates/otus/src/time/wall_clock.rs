//! A clock that can be set, and the monitor of changes to it.
//!
//! A wait sleeps on the steady clock for the time that is left, and checks when it wakes, which
//! covers a clock that was set back. One monitor for all the waits notices one that was set forward.

use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::base::broadcast::{Broadcast, Listener};
use crate::base::lock::Lock;
use crate::driver::Alarm;
use crate::executor::Handle;
use crate::scheduler::{Clock, NEVER};

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Nanoseconds by which two readings of the clocks may differ without a change.
const JITTER: i128 = 1_000_000;

/// The time of day, for a [`WallTimer`](super::WallTimer) to follow. Clones are the same clock.
///
/// While any of its timers is waited for, the clock is read once a second, however many there are.
/// At other times it costs nothing.
#[derive(Clone)]
pub struct WallClock(Arc<Shared>);

struct Shared {
    handle: Handle,
    source: Box<dyn Fn() -> SystemTime + Send + Sync>,
    monitor: Lock<Weak<Monitor>>,
}

impl WallClock {
    /// The system's clock.
    pub fn new(handle: &Handle) -> Self {
        let core = handle.core.clone();
        Self::with_source(handle, move || core.clock.wall_time())
    }

    /// A clock of your own, such as a test's. Between changes it should keep pace with
    /// [`now`](super::now).
    pub fn with_source(
        handle: &Handle,
        source: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        let (handle, source) = (handle.clone(), Box::new(source));
        Self(Arc::new(Shared { handle, source, monitor: Lock::default() }))
    }

    /// What the clock reads.
    pub fn now(&self) -> SystemTime {
        (self.0.source)()
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.0.handle
    }

    /// The monitor runs for as long as someone holds it.
    pub(super) fn monitor(&self) -> Arc<Monitor> {
        let mut known = self.0.monitor.lock();
        known.upgrade().unwrap_or_else(|| {
            let monitor = Arc::new(Monitor {
                clock: self.clone(),
                alarm: Lock::new(Alarm::background(&self.0.handle.core, NEVER)),
                least_lead: Lock::new(None),
                set_forward: Broadcast::default(),
            });
            *known = Arc::downgrade(&monitor);
            monitor.rearm();
            monitor
        })
    }

    /// The wall time, the steady time, and how far the first leads the second.
    fn read(&self) -> (SystemTime, u64, i128) {
        let (wall, steady) = (self.now(), self.0.handle.core.clock.now());
        let since_epoch = match wall.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos().cast_signed(),
            Err(before) => -before.duration().as_nanos().cast_signed(),
        };
        (wall, steady, since_epoch - i128::from(steady))
    }
}

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WallClock").field("now", &self.now()).finish()
    }
}

pub(super) struct Monitor {
    clock: WallClock,
    alarm: Lock<Alarm>,
    /// The least lead that any wait has assumed.
    least_lead: Lock<Option<i128>>,
    set_forward: Broadcast,
}

impl Monitor {
    /// The steady time of `expiry`, and what tells when that is no longer soon enough.
    pub(super) fn estimate(&self, expiry: SystemTime) -> (u64, Listener) {
        let listener = self.set_forward.listen();
        let (wall, steady, lead) = self.clock.read();
        let mut least = self.least_lead.lock();
        *least = Some(least.map_or(lead, |least| least.min(lead)));
        (Clock::add(steady, expiry.duration_since(wall).unwrap_or_default()), listener)
    }

    /// Returns whether the context is still there.
    fn rearm(self: &Arc<Self>) -> bool {
        let mut alarm = self.alarm.lock();
        alarm.reset(self.clock.handle().core.clock.after(CHECK_PERIOD));
        alarm.poll(&Waker::from(Arc::new(Check(Arc::downgrade(self))))).is_pending()
    }
}

struct Check(Weak<Monitor>);

impl Wake for Check {
    fn wake(self: Arc<Self>) {
        if let Some(monitor) = self.0.upgrade()
            && monitor.rearm()
        {
            let (.., lead) = monitor.clock.read();
            let outdated = monitor.least_lead.lock().take_if(|least| lead > *least + JITTER);
            if outdated.is_some() {
                monitor.set_forward.notify_all();
            }
        }
    }
}
