//! Reports of jobs that take too long, both after their end and while they are stuck.

use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io, thread};

use crate::base::error::while_doing;
use crate::driver::Core;
use crate::scheduler::JobTimer;

/// A job that ends sooner is reported only once, when it has.
const SHORTEST_STUCK_TIME: Duration = Duration::from_millis(100);
/// Its thread ends within this time of the context's drop.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What [`Builder::on_slow_handler`](crate::Builder::on_slow_handler) reports. It displays as a sentence.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SlowHandler {
    /// How long the job has run.
    pub elapsed: Duration,
    /// Where its task was spawned or its operation was submitted. A posted handler has no such place.
    pub spawned_at: Option<&'static Location<'static>>,
    /// The job is still running. If it ever ends, another report follows.
    pub is_stuck: bool,
}

impl fmt::Display for SlowHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spawned_at {
            Some(place) => write!(f, "a step of the task that was spawned at {place}")?,
            None => f.write_str("a handler")?,
        }
        let verb = if self.is_stuck { "has been stuck for" } else { "took" };
        write!(f, " {verb} {:.1?}", self.elapsed)
    }
}

#[derive(Clone)]
pub(super) struct SlowHook {
    pub(super) threshold: Duration,
    pub(super) hook: Arc<dyn Fn(SlowHandler) + Send + Sync>,
}

impl SlowHook {
    /// Reports the jobs that have ended.
    pub(super) fn job_timer(&self) -> JobTimer {
        let Self { threshold, hook } = self.clone();
        Arc::new(move |elapsed, spawned_at| {
            if elapsed >= threshold {
                hook(SlowHandler { elapsed, spawned_at, is_stuck: false });
            }
        })
    }

    /// Starts the thread that reports the jobs which are stuck. It lasts as long as the context.
    pub(super) fn start_watching(&self, core: &Arc<Core>) -> io::Result<()> {
        // A simulated thread that woke for ever would hide each deadlock.
        if core.clock.is_simulated() {
            return Ok(());
        }
        let (core, threshold) = (Arc::downgrade(core), self.threshold.max(SHORTEST_STUCK_TIME));
        // The hook is dropped with the context, and not when this thread next wakes.
        let hook = Arc::downgrade(&self.hook);
        let started = thread::Builder::new()
            .name("otus-slow".to_owned())
            .spawn(move || watch(&core, &hook, threshold));
        started.map(drop).map_err(|error| while_doing("starting to watch for slow handlers", error))
    }
}

fn watch(core: &Weak<Core>, hook: &Weak<dyn Fn(SlowHandler) + Send + Sync>, threshold: Duration) {
    // The lane and the start of each job that was stuck at the last look.
    let mut reported = Vec::new();
    loop {
        thread::sleep(LONGEST_PAUSE.min(threshold / 2));
        let (Some(core), Some(hook)) = (core.upgrade(), hook.upgrade()) else { return };
        let mut stuck = Vec::new();
        for job in core.view_jobs() {
            let elapsed = Duration::from_nanos(core.clock.real_now().saturating_sub(job.started));
            if elapsed >= threshold {
                stuck.push((job.lane, job.started));
                if !reported.contains(&(job.lane, job.started)) {
                    hook(SlowHandler { elapsed, spawned_at: job.place, is_stuck: true });
                }
            }
        }
        reported = stuck;
    }
}
