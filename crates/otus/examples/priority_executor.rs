//! An executor of your own: of the jobs that are waiting, the most urgent runs first. Callbacks,
//! tasks and strands all work on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};

use otus::{Executor, Handle, IoContext, Job, Strand, WorkGuard};

#[derive(Default)]
struct Queue {
    jobs: BTreeMap<(Reverse<u8>, u64), Job>,
    arrivals: u64,
}

#[derive(Clone)]
struct Prioritised {
    io: Handle,
    queue: Arc<Mutex<Queue>>,
    priority: u8,
}

impl Executor for Prioritised {
    fn execute(&self, job: Job) {
        let mut queue = self.queue.lock().unwrap();
        queue.arrivals += 1;
        let place = (Reverse(self.priority), queue.arrivals);
        queue.jobs.insert(place, job);
        drop(queue);
        // One visit for each job. It runs whichever is the most urgent by then.
        let queue = self.queue.clone();
        self.io.post(move || {
            let (_, job) = queue.lock().unwrap().jobs.pop_first().expect("a job for each visit");
            job.run();
        });
    }

    /// So that `dispatch` does not jump the queue.
    fn running_in_this_thread(&self) -> bool {
        false
    }

    fn track_work(&self) -> Option<WorkGuard> {
        self.io.track_work()
    }
}

fn main() -> io::Result<()> {
    let (ctx, queue) = (IoContext::new()?, Arc::default());
    let at = |priority| Prioritised { io: ctx.handle(), queue: Arc::clone(&queue), priority };
    let (log, logged) = mpsc::channel();
    let note = move |text| {
        let log = log.clone();
        move || log.send(text).unwrap()
    };

    at(1).post(note("a handler at 1"));
    Strand::new(at(5)).post(note("a strand at 5"));
    let urgent = note("a task at 9");
    at(9).spawn(async move { urgent() });
    ctx.run()?;

    let order: Vec<_> = logged.try_iter().collect();
    assert_eq!(order, ["a task at 9", "a strand at 5", "a handler at 1"]);
    println!("{}", order.join(", then "));
    Ok(())
}
