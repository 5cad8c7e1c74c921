//! Calls that can only block, made as owned operations on threads that the whole process shares.
//!
//! A call counts as work, and is in the registry, from its first poll until it has *left*. Its
//! result comes back through a runner, which makes the wake and drops a result that nobody wants.
//! So the threads run no user code, unless the context is gone by then.

#[cfg(all(test, not(otus_loom)))]
mod tests;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::unwind::{Panic, catch};
use crate::driver::backend::{
    Core, Driver, FILE_THREADS, Gate, OwnedOp, Pooled, Receipt, Registered, Wakeups,
};
use crate::driver::os::threads::{IDLE_TIME, Threads};
use crate::scheduler::Cue;

/// Apart from the files' threads, so that look-ups which hang cannot hold those up.
static ABANDONABLE: Threads<Pooled> = Threads::new(128, IDLE_TIME, Pooled::run);

type Body<T> = Box<dyn FnOnce(io::Result<()>) -> T + Send>;

/// One call, which is queued at its first poll. Its body must run no user code.
///
/// A drop withdraws a call that has not begun. No context's drop waits for one that has.
pub(crate) struct Call<T: Send + 'static> {
    shared: Arc<Shared<T>>,
    threads: &'static Threads<Pooled>,
    gate: Gate,
    can_be_simulated: bool,
}

struct Shared<T> {
    core: Arc<Core>,
    /// Makes the result of a call that is left running. Without it, the call is waited for.
    abandon: Option<fn(io::Error) -> T>,
    state: Lock<State<T>>,
}

struct State<T> {
    stage: Stage<T>,
    /// The place in the registry, until the call has left.
    key: Option<u32>,
    /// Why it was withdrawn or abandoned, or could not be started.
    trouble: Option<io::Error>,
    waker: Option<Waker>,
}

enum Stage<T> {
    NotBegun(Body<T>),
    InFlight(Receipt),
    Done(Result<T, Panic>),
    Over,
}

impl<T: Send + 'static> Call<io::Result<T>> {
    /// A call that may hang, such as a look-up. A cancel, or the context's drop, fails it at once
    /// and leaves it to end by itself.
    pub(crate) fn abandonable(
        core: &Arc<Core>,
        body: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Self {
        Self::new(core, &ABANDONABLE, Some(Err), Box::new(|go| go.and_then(|()| body())))
    }
}

impl<T: Send + 'static> Call<T> {
    /// A call that owns a buffer, or whose effect must be reported. `body` is given `Ok` on an
    /// internal thread. If a cancel or the context's drop withdraws the call before then, it is given
    /// the error on the polling thread instead, and must hand its buffer back without blocking.
    ///
    /// A call that has begun gives its true result, and counts as work even after a drop.
    pub(crate) fn owning(
        core: &Arc<Core>,
        body: impl FnOnce(io::Result<()>) -> T + Send + 'static,
    ) -> Self {
        Self::new(core, &FILE_THREADS, None, Box::new(body))
    }

    fn new(
        core: &Arc<Core>,
        threads: &'static Threads<Pooled>,
        abandon: Option<fn(io::Error) -> T>,
        body: Body<T>,
    ) -> Self {
        let state = Lock::new(State {
            stage: Stage::NotBegun(body),
            key: None,
            trouble: None,
            waker: None,
        });
        Self {
            shared: Arc::new(Shared { core: core.clone(), abandon, state }),
            threads,
            gate: Gate::new(None),
            can_be_simulated: false,
        }
    }

    /// Says that the body makes only calls that `os` simulates. On a simulated host, any other body
    /// is given `Unsupported`.
    pub(crate) fn simulable(mut self) -> Self {
        self.can_be_simulated = true;
        self
    }

    /// Keeps an abandonable call on a file from waiting behind look-ups.
    pub(crate) fn on_file_threads(mut self) -> Self {
        self.threads = &FILE_THREADS;
        self
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<T> {
        let Self { shared, threads, gate, can_be_simulated } = self;
        let ended = gate.poll(&shared.core, None, cx, |cue| {
            shared.update(|state, wakeups| {
                match cue {
                    Cue::TakePlace => return Poll::Pending,
                    Cue::Abort(cause) => shared.abort(state, cause, wakeups),
                    Cue::Proceed if state.trouble.is_none() => {
                        shared.start(state, threads, *can_be_simulated, wakeups)
                    }
                    Cue::Proceed => {}
                }
                if matches!(state.stage, Stage::InFlight(_))
                    && (state.trouble.is_none() || shared.abandon.is_none())
                {
                    wakeups.register(&mut state.waker, cx.waker());
                    return Poll::Pending;
                }
                Poll::Ready((mem::replace(&mut state.stage, Stage::Over), state.trouble.take()))
            })
        });
        ended.map(|(stage, trouble)| match (stage, trouble, shared.abandon) {
            (Stage::Done(result), ..) => result.unwrap_or_else(|panic| panic.resume()),
            (Stage::NotBegun(body), Some(error), _) => body(Err(error)),
            (Stage::InFlight(_), Some(error), Some(abandon)) => abandon(error),
            _ => panic!("an operation was polled after it completed"),
        })
    }
}

impl<T: Send + 'static> Future for Call<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        Self::poll(self.get_mut(), cx)
    }
}

impl<T: Send + 'static> Drop for Call<T> {
    fn drop(&mut self) {
        self.shared.update(|state, wakeups| {
            state.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
            self.shared.abort(state, Abort::Cancelled, wakeups);
        });
    }
}

impl<T: Send + 'static> Shared<T> {
    fn update<R>(&self, change: impl FnOnce(&mut State<T>, &mut Wakeups) -> R) -> R {
        let mut wakeups = Wakeups::default();
        let result = change(&mut self.state.lock(), &mut wakeups);
        wakeups.deliver(&self.core);
        result
    }

    /// Does nothing if the call has been started before.
    fn start(
        self: &Arc<Self>,
        state: &mut State<T>,
        threads: &'static Threads<Pooled>,
        can_be_simulated: bool,
        wakeups: &mut Wakeups,
    ) {
        let Stage::NotBegun(_) = state.stage else { return };
        if self.core.clock.is_simulated() && !can_be_simulated {
            let cause = "a simulation does not support this call";
            return state.trouble = Some(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        match self.core.poller.register(self.clone()) {
            Ok(key) => state.key = Some(key),
            Err(cause) => return state.trouble = Some(cause.into()),
        }
        self.core.work_started();
        let operation =
            Box::new(BlockingCall(self.clone(), mem::replace(&mut state.stage, Stage::Over)));
        let receipt = Driver::launch(&self.core, operation, threads, wakeups).ok();
        state.stage =
            Stage::InFlight(receipt.expect("a call that has no native form needs no runner"));
    }

    fn abort(&self, state: &mut State<T>, cause: Abort, wakeups: &mut Wakeups) {
        if let (None, Stage::InFlight(receipt)) = (&state.trouble, &state.stage) {
            Driver::cancel_operation(&self.core, receipt, wakeups);
        }
        state.trouble.get_or_insert_with(|| cause.into());
        if self.abandon.is_some() {
            self.leave(state, wakeups);
        }
    }

    fn leave(&self, state: &mut State<T>, wakeups: &mut Wakeups) {
        if let Some(key) = state.key.take() {
            self.core.poller.registry.remove(key);
            wakeups.finish_work();
        }
    }
}

impl<T: Send + 'static> Registered for Shared<T> {
    fn close(self: Arc<Self>) {
        self.update(|state, wakeups| {
            self.abort(state, Abort::ContextDropped, wakeups);
            self.leave(state, wakeups);
            state.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        });
    }
}

/// Carries the body to its thread, and the result back.
struct BlockingCall<T>(Arc<Shared<T>>, Stage<T>);

impl<T: Send + 'static> OwnedOp for BlockingCall<T> {
    /// `Shared::start` has refused the others.
    #[cfg(feature = "sim")]
    fn can_be_simulated(&mut self) -> bool {
        true
    }

    fn perform(&mut self) -> io::Result<usize> {
        if let Stage::NotBegun(body) = mem::replace(&mut self.1, Stage::Over) {
            self.1 = Stage::Done(catch(|| body(Ok(()))));
        }
        Ok(0)
    }

    fn finish(self: Box<Self>, result: io::Result<usize>, wakeups: &mut Wakeups) {
        let Self(shared, mut stage) = *self;
        let mut state = shared.state.lock();
        if let Stage::InFlight(_) = state.stage {
            mem::swap(&mut state.stage, &mut stage);
            state.trouble = state.trouble.take().or(result.err());
        }
        shared.leave(&mut state, wakeups);
        state.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        drop(state);
        // This may be the last hold on a result or a body, whose drop may panic.
        wakeups.discard((shared, stage));
    }
}
