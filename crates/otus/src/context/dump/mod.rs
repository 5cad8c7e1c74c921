//! A description of all that a context is waiting for.

mod names;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use crate::driver::{Core, Objects};
use crate::executor::Handle;
use crate::scheduler::{Activity, Clock, Count, TaskView};

/// A job that has run for less is not worth a line.
const LONG_JOB: Duration = Duration::from_millis(100);
const MOST_STREAMS: usize = 10;

/// What a context's threads, tasks and streams were doing at one moment. [`Handle::dump`] makes it, and
/// it displays as a line for each. The wording is for people, and may change.
#[derive(Clone, Debug)]
pub struct Dump {
    pub(crate) lines: Vec<String>,
}

impl Handle {
    /// Describes each task: where it was spawned, how old it is, what it waits for and for how long.
    /// Tasks that are alike share a line. It also lists the threads that are stuck in a job, and the
    /// streams with the most bytes queued.
    ///
    /// The future ends at its first poll and needs none of the context's threads. So even if all of
    /// those are stuck, another thread gets a dump with [`wait_for`](Self::wait_for).
    ///
    /// ```
    /// use otus::{Executor, IoContext, time};
    /// use std::time::Duration;
    ///
    /// let ctx = IoContext::new()?;
    /// ctx.spawn(time::sleep(&ctx, Duration::from_secs(60)));
    /// ctx.poll()?;
    /// let dump = ctx.wait_for(ctx.dump())?;
    /// assert!(dump.to_string().contains("waits for time::Sleep"));
    /// # std::io::Result::Ok(())
    /// ```
    pub fn dump(&self) -> impl Future<Output = Dump> + Send + use<> {
        let core = self.core.clone();
        async move { Dump::new(&core, Duration::ZERO, |_| true) }
    }
}

impl Dump {
    /// Shows the tasks whose futures have types that are `wanted`. Their times leave out the last
    /// `idle_time`, in which nothing has happened.
    pub(crate) fn new(core: &Core, idle_time: Duration, wanted: impl Fn(&str) -> bool) -> Self {
        let (mut dump, objects) = (Self { lines: Vec::new() }, Objects::of(core));
        dump.add_stuck_threads(core);
        let mut tasks =
            core.view_tasks(core.clock.real_now().saturating_sub(Clock::add(0, idle_time)));
        tasks.retain(|task| wanted(task.name));
        dump.add_tasks(&tasks, &objects);
        dump.add_queued_jobs(core);
        dump.add_streams(&objects);
        dump
    }

    fn add_stuck_threads(&mut self, core: &Core) {
        for job in core.view_jobs() {
            let elapsed = Duration::from_nanos(core.clock.real_now().saturating_sub(job.started));
            let what = match job.place {
                _ if elapsed < LONG_JOB => continue,
                Some(place) => format!("one step of the task that was spawned at {place}"),
                None => "a handler, or in the future that it blocks on".to_owned(),
            };
            self.lines.push(format!("a thread has been stuck for {} in {what}", seconds(elapsed)));
        }
    }

    fn add_tasks(&mut self, tasks: &[TaskView], objects: &Objects) {
        // Each group's size, and the member that has waited longest.
        let mut groups = BTreeMap::new();
        for task in tasks {
            let operations =
                (task.activity == Activity::Waiting).then_some(task.waiting.operations);
            let key = (task.activity, task.place, task.name, operations);
            let (count, longest) = groups.entry(key).or_insert((0, task));
            *count += 1;
            if task.waiting.duration > longest.waiting.duration {
                *longest = task;
            }
        }
        self.lines.extend(groups.into_values().map(|(count, task)| describe(task, count, objects)));
    }

    fn add_queued_jobs(&mut self, core: &Core) {
        let dequeued = core.total(Count::Jobs) + core.total(Count::JobsDropped);
        if let count @ 1.. = core.total(Count::JobsQueued).saturating_sub(dequeued) {
            self.lines.push(format!("jobs that are ready to run, new tasks included: {count}"));
        }
    }

    fn add_streams(&mut self, objects: &Objects) {
        let mut streams = objects.with_queued_bytes();
        streams.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let (largest, others) = streams.split_at(streams.len().min(MOST_STREAMS));
        for &(address, bytes) in largest {
            if let Some(name) = objects.name(address) {
                self.lines.push(format!("{bytes} bytes are queued on {name}"));
            }
        }
        if let bytes @ 1.. = others.iter().map(|(_, bytes)| bytes).sum::<usize>() {
            self.lines.push(format!("{bytes} bytes are queued on {} other streams", others.len()));
        }
    }
}

/// The line for `count` tasks, of which `task` has waited longest.
fn describe(task: &TaskView, count: usize, objects: &Objects) -> String {
    let (function, waiting) = (names::function(task.name), &task.waiting);
    let mut line = match task.place {
        Some(_) => format!("the task {function}"),
        None if task.name.starts_with("otus::sim::") => "the program".to_owned(),
        None => format!("a thread in {function}"),
    };
    if count > 1 {
        _ = write!(line, " ({count} of them)");
    }
    match task.activity {
        Activity::Running => line += " is running",
        Activity::Ready => line += " is ready to run",
        Activity::Waiting => {
            let mut operations: Vec<_> =
                waiting.operations.into_iter().rev().flatten().map(names::operation).collect();
            operations.dedup();
            if operations.is_empty() {
                operations
                    .push("a wake from something that is not one of Otus's operations".to_owned());
            }
            let longest = if count > 1 { "the longest " } else { "" };
            let duration = seconds(waiting.duration);
            _ = write!(line, " waits for {}, {longest}for {duration}", operations.join(" or "));
            if let Some(name) = objects.name(waiting.object) {
                _ = write!(line, ", on {name}");
            }
        }
    }
    if let Some(place) = task.place {
        _ = write!(line, "; spawned at {place}, {} ago", seconds(waiting.age));
    }
    line
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lines.is_empty() {
            true => f.write_str("nothing is waiting"),
            false => f.write_str(&self.lines.join("\n")),
        }
    }
}
