//! What both kinds of context share: the `run` family, and teardown.

use std::io;

use super::entry::Entry;
use super::services::Registry;
use crate::base::unwind::take_all;
use crate::driver::Driver;
use crate::executor::Handle;
use crate::scheduler::Limits;

/// Tears the context down when it is dropped.
#[derive(Debug)]
pub(super) struct Owner(pub(super) Handle);

impl Owner {
    pub(super) fn run(&self, limits: Limits) -> io::Result<usize> {
        let entry = if limits.may_sleep { Entry::Run } else { Entry::Brief };
        self.0.enter(entry, || self.0.core.run(limits))
    }

    pub(super) fn block_on<F: Future>(&self, future: F) -> io::Result<F::Output> {
        self.0.enter(Entry::Run, || self.0.core.block_on(future))
    }
}

impl Handle {
    /// Drops the tasks of a context that no thread runs any more, and delivers the bytes that they and
    /// all others have left in its streams.
    pub(super) fn finish_program(&self) -> io::Result<()> {
        self.core.poller.errors().begin_finishing();
        self.enter(Entry::Brief, || {
            Registry::of(self).close(|| self.core.drop_work());
            Driver::deliver_all(&self.core)
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let core = &self.0.core;
        core.stop();
        // An entry, since the destructors of tasks may use tokio, as those of connection pools do.
        _ = self.0.enter(Entry::Brief, || {
            take_all([&|| Driver::shut_down(core), &|| {
                Registry::of(&self.0).close(|| core.shut_down())
            }]);
            Ok(())
        });
    }
}

/// Gives a context, which has an `owner` field, its ways of running.
macro_rules! run_family {
    ($context:ty) => {
        impl $context {
            /// Runs jobs until the context is stopped or has no work left, which stops it too.
            /// Returns the number of jobs run.
            ///
            /// Work is a queued job, an unfinished task, an operation being awaited, a dropped
            /// write still going out, or a [`WorkGuard`](crate::WorkGuard).
            ///
            /// # Panics
            /// A handler's panic unwinds out of this call. Nothing else is lost; call it again.
            pub fn run(&self) -> io::Result<usize> {
                self.owner.run(Limits::RUN)
            }

            /// Like [`run`](Self::run), but returns after one job.
            pub fn run_one(&self) -> io::Result<usize> {
                self.owner.run(Limits { jobs: 1, ..Limits::RUN })
            }

            /// Like [`run`](Self::run), but starts no job after `duration`.
            pub fn run_for(&self, duration: Duration) -> io::Result<usize> {
                let clock = &self.core.clock;
                let deadline = clock.instant(clock.real_now()).checked_add(duration);
                self.owner.run(Limits { deadline, ..Limits::RUN })
            }

            /// Like [`run`](Self::run), but starts no job after `deadline`.
            pub fn run_until(&self, deadline: Instant) -> io::Result<usize> {
                self.owner.run(Limits { deadline: Some(deadline), ..Limits::RUN })
            }

            /// Like [`run`](Self::run), but returns instead of waiting: it runs what is ready,
            /// and what that makes ready.
            pub fn poll(&self) -> io::Result<usize> {
                self.owner.run(Limits::POLL)
            }

            /// Like [`poll`](Self::poll), but runs at most one job.
            pub fn poll_one(&self) -> io::Result<usize> {
                self.owner.run(Limits { jobs: 1, ..Limits::POLL })
            }

            /// Runs jobs until `future` ends. The future may borrow, and need not be `Send`.
            ///
            /// This does not stop the context, and restarts one that had run out of work. A call
            /// to [`stop`](crate::Handle::stop) stands, but does not end this call.
            pub fn block_on<F: Future>(&self, future: F) -> io::Result<F::Output> {
                $crate::scheduler::task::box_if_large!(future: F => self.owner.block_on(future))
            }

            /// Lets a stopped context run again.
            pub fn restart(&self) {
                self.core.restart();
            }

            /// The context's executor.
            pub fn handle(&self) -> Handle {
                self.owner.0.clone()
            }
        }
    };
}
pub(super) use run_family;
