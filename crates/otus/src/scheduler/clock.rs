//! Time, as nanoseconds since the context was made.
//!
//! Threads sleep, and batches end, by the *real* time. Timers follow it too, unless the clock is
//! manual. No other part of the scheduler asks the system for the time.
//!
//! The layers above get steady time, the time of day and random numbers from here alone, so that a
//! simulation can supply all three. Its time then counts as the real time.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::{Duration, Instant, SystemTime};

use crate::base::ambient::Deadline;
#[cfg(feature = "sim")]
use crate::sim::current;

/// Later than any deadline.
pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) struct Clock {
    origin: Instant,
    /// The timers' time, if the user moves it.
    manual: Option<AtomicU64>,
    /// The simulated host whose time is this clock's real time.
    #[cfg(feature = "sim")]
    process: Option<std::sync::Arc<current::Process>>,
    /// The simulation's time at `origin`.
    #[cfg(feature = "sim")]
    simulated_origin: u64,
}

/// The real time, or the simulation's on a simulated thread.
#[inline]
fn instant_here() -> Instant {
    #[cfg(feature = "sim")]
    if let Some(now) = current::with_thread(|current::Thread { process, .. }| {
        process.origin() + Duration::from_nanos(process.now())
    }) {
        return now;
    }
    Instant::now()
}

impl Clock {
    pub(super) fn new(manual: bool) -> Self {
        Self {
            origin: instant_here(),
            manual: manual.then(AtomicU64::default),
            #[cfg(feature = "sim")]
            process: current::process(),
            #[cfg(feature = "sim")]
            simulated_origin: current::with_thread(|it| it.process.now()).unwrap_or(0),
        }
    }

    #[inline]
    pub(crate) fn is_simulated(&self) -> bool {
        cfg_select! {
            feature = "sim" => self.process.is_some(),
            _ => false,
        }
    }

    /// The time that timers follow.
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.manual.as_ref().map_or_else(|| self.real_now(), |now| now.load(Acquire))
    }

    /// The time that threads sleep by.
    #[inline]
    pub(crate) fn real_now(&self) -> u64 {
        #[cfg(feature = "sim")]
        if let Some(process) = &self.process {
            return process.now() - self.simulated_origin;
        }
        // A model must take the same steps each time it is replayed.
        if cfg!(all(test, otus_loom)) { 0 } else { self.at(Instant::now()) }
    }

    /// The time of day.
    pub(crate) fn wall_time(&self) -> SystemTime {
        #[cfg(feature = "sim")]
        if let Some(process) = &self.process {
            return process.wall_time();
        }
        SystemTime::now()
    }

    /// A number for spreading retries out, which is not fit for secrets.
    pub(crate) fn random(&self) -> u64 {
        #[cfg(feature = "sim")]
        if let Some(process) = &self.process {
            return process.random();
        }
        RandomState::new().hash_one(())
    }

    #[inline]
    pub(crate) fn at(&self, instant: Instant) -> u64 {
        Self::add(0, instant.saturating_duration_since(self.origin))
    }

    #[inline]
    pub(crate) fn after(&self, delay: Duration) -> u64 {
        Self::add(self.now(), delay)
    }

    #[inline]
    pub(crate) fn add(time: u64, delay: Duration) -> u64 {
        let nanos = delay
            .as_secs()
            .saturating_mul(1_000_000_000)
            .saturating_add(delay.subsec_nanos().into());
        time.saturating_add(nanos).min(NEVER - 1)
    }

    pub(crate) fn instant(&self, time: u64) -> Instant {
        self.origin + Duration::from_nanos(time)
    }

    /// Starts a scope's deadline. Whose clock it follows is not known until an operation meets it.
    #[inline]
    pub(crate) fn start_deadline(after: Duration) -> Deadline {
        Deadline::new(instant_here(), Some(after))
    }

    /// Whether a scope's deadline has passed, for a wait that is polled outside every context.
    pub(super) fn has_passed_in_real_time(deadline: &Deadline) -> bool {
        let elapsed = instant_here().checked_duration_since(deadline.started);
        elapsed >= Some(deadline.after.unwrap_or_default())
    }

    /// When a scope's deadline falls on this clock.
    pub(crate) fn resolve(&self, deadline: &Deadline) -> u64 {
        let Some(after) = deadline.after else { return self.at(deadline.started) };
        let started = if self.manual.is_some() {
            let started = deadline.started_manually.get().unwrap_or_else(|| self.now());
            deadline.started_manually.set(Some(started));
            started
        } else {
            self.at(deadline.started)
        };
        Self::add(started, after)
    }

    /// The real time at which a sleeper must wake for a timer set to `deadline`.
    pub(super) fn wake_time(&self, deadline: u64) -> u64 {
        match &self.manual {
            None => deadline,
            Some(now) if deadline <= now.load(Acquire) => 0,
            Some(_) => NEVER,
        }
    }

    /// How long it is until the real time `until`, or `None` if that is `NEVER`.
    pub(super) fn timeout(&self, until: u64) -> Option<Duration> {
        (until != NEVER).then(|| Duration::from_nanos(until.saturating_sub(self.real_now())))
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    /// Moves a manual clock. Returns false for a real one.
    pub(crate) fn advance(&self, step: Duration) -> bool {
        self.manual.as_ref().is_some_and(|now| {
            now.fetch_update(AcqRel, Acquire, |now| Some(Self::add(now, step))).is_ok()
        })
    }
}
