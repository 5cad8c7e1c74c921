//! Every interleaving of a few posts to one strand.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use super::{Executor, Job, Strand};

/// Loom reports two accesses to the log that nothing orders.
#[derive(Clone, Default)]
struct Log(Arc<Entries>);

#[derive(Default)]
struct Entries(UnsafeCell<Vec<u8>>);

// SAFETY: loom runs one thread at a time, and checks each access.
#[allow(unsafe_code)]
unsafe impl Sync for Entries {}

impl Log {
    #[allow(unsafe_code)]
    fn with<R>(&self, body: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        // SAFETY: as above.
        self.0.0.with_mut(|entries| body(unsafe { &mut *entries }))
    }

    fn writer(&self, entry: u8) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.with(|entries| entries.push(entry))
    }

    /// Each of `0..count` is there once, and 0 is before 1.
    fn assert_complete(&self, count: u8) {
        self.with(|entries| {
            let position = |entry| entries.iter().position(|&found| found == entry);
            assert!(position(0) < position(1), "{entries:?}");
            entries.sort_unstable();
            assert_eq!(*entries, Vec::from_iter(0..count));
        });
    }
}

/// Runs every job on the spot, and claims that any thread is inside it.
#[derive(Clone)]
struct Inline;

impl Executor for Inline {
    fn execute(&self, job: Job) {
        job.run();
    }

    fn running_in_this_thread(&self) -> bool {
        true
    }
}

/// Gives each job a new thread.
#[derive(Clone, Default)]
struct Threads(Arc<std::sync::Mutex<Vec<JoinHandle<()>>>>);

impl Executor for Threads {
    fn execute(&self, job: Job) {
        let thread = thread::spawn(move || job.run());
        self.0.lock().unwrap().push(thread);
    }

    fn running_in_this_thread(&self) -> bool {
        false
    }
}

#[test]
fn loom_racing_posts_and_dispatches_each_run_once_and_alone() {
    loom::model(|| {
        let (strand, log) = (Strand::new(Inline), Log::default());
        let other = thread::spawn({
            let (strand, log) = (strand.clone(), log.clone());
            move || (0..3).for_each(|entry| strand.post(log.writer(entry)))
        });
        strand.dispatch(log.writer(3));
        strand.post(log.writer(4));
        other.join().unwrap();
        log.assert_complete(5);
    });
}

#[test]
fn loom_a_turn_that_moves_between_threads_strands_no_job() {
    loom::model(|| {
        let (threads, log) = (Threads::default(), Log::default());
        let strand = Strand::new(threads.clone());
        (0..3).for_each(|entry| strand.post(log.writer(entry)));
        let next = || threads.0.lock().unwrap().pop();
        while let Some(thread) = next() {
            thread.join().unwrap();
        }
        log.assert_complete(3);
    });
}
