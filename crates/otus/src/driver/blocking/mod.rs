//! Calls that can only block, made on threads that the whole process shares.
//!
//! A call waits on an [`Alarm`] that is never due, which counts as work and ends when the context is
//! dropped. The thread that finishes the call swaps that for one that is due at once. So a runner,
//! even one in `wait_for`, makes the wake and drops a result that nobody wants, and the pool's
//! threads run no user code. Only when the context is gone do they have to do both themselves.

#[cfg(all(test, not(otus_loom)))]
mod tests;
mod threads;

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{io, mem};

use super::{Alarm, Core, Watch};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::unwind::{Panic, catch};
use crate::scheduler::NEVER;
use threads::{Run, Threads};

const IDLE_TIME: Duration = Duration::from_secs(10);
// Apart, so that look-ups which hang cannot hold up files.
static ABANDONABLE: Threads = Threads::new(128, IDLE_TIME);
static OWNING: Threads = Threads::new(64, IDLE_TIME);

/// Runs `job` on a thread that no context waits for. It is for blocking calls whose result, if
/// any, is reported some other way.
pub(super) fn detach(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    static DETACHED: Threads = Threads::new(4096, IDLE_TIME);
    struct Once<F>(Lock<Option<F>>);
    impl<F: FnOnce() + Send + 'static> Run for Once<F> {
        fn run(self: Arc<Self>) {
            let job = self.0.lock().take();
            job.into_iter().for_each(|job| job());
        }
    }
    DETACHED.enqueue(Arc::new(Once(Lock::new(Some(job))))).map(drop)
}

type Body<T> = Box<dyn FnOnce(io::Result<()>) -> T + Send>;

/// One call, which is queued at its first poll. Its body must run no user code.
///
/// A drop withdraws a call that has not begun. No context's drop waits for one that has.
pub(crate) struct Call<T: Send + 'static> {
    core: Arc<Core>,
    threads: &'static Threads,
    shared: Arc<Shared<T>>,
    ticket: Option<u64>,
    /// Makes the result of a call that is left running. Without it, the call is waited for.
    abandon: Option<fn(io::Error) -> T>,
    watch: Watch,
}

struct Shared<T>(Lock<State<T>>);

struct State<T> {
    stage: Stage<T>,
    /// Wakes this state, which wakes `waker`. Gone before the call is done only if the context is,
    /// or if the call was abandoned.
    alarm: Option<Alarm>,
    waker: Option<Waker>,
    is_wanted: bool,
}

enum Stage<T> {
    Waiting(Body<T>),
    Running,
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
    /// A call that owns a buffer, or whose effect must be reported. `body` is given `Ok` on the
    /// pool's thread. If a cancel or the context's drop withdraws the call before then, it is given
    /// the error on the polling thread instead, and must hand its buffer back without blocking.
    ///
    /// A call that has begun gives its true result, and counts as work even after a drop.
    pub(crate) fn owning(
        core: &Arc<Core>,
        body: impl FnOnce(io::Result<()>) -> T + Send + 'static,
    ) -> Self {
        Self::new(core, &OWNING, None, Box::new(body))
    }

    fn new(
        core: &Arc<Core>,
        threads: &'static Threads,
        abandon: Option<fn(io::Error) -> T>,
        body: Body<T>,
    ) -> Self {
        let state =
            State { stage: Stage::Waiting(body), alarm: None, waker: None, is_wanted: true };
        let shared = Arc::new(Shared(Lock::new(state)));
        Self { core: core.clone(), threads, shared, ticket: None, abandon, watch: Watch::new() }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<T> {
        if self.ticket.is_none() && !ambient::has_share() {
            return ambient::give_way(cx);
        }
        let waker = cx.waker().clone();
        let replaced = self.shared.0.lock().waker.replace(waker);
        drop(replaced);
        let started = if self.ticket.is_none() { self.start() } else { Ok(()) };
        let trouble = started.and_then(|()| Ok(self.watch.poll(&self.core, cx.waker())?));
        self.settle(trouble.err()).map_or(Poll::Pending, Poll::Ready)
    }

    /// Does what a cancel scope would, for an object's own `cancel` and `close`. Gives the result
    /// unless the call has begun and must be waited for: poll it on in that case.
    pub(crate) fn abort(&mut self, cause: Abort) -> Option<T> {
        self.settle(Some(cause.into()))
    }

    fn start(&mut self) -> io::Result<()> {
        Watch::check(&self.core)?;
        let mut state = self.shared.0.lock();
        state.alarm = Some(self.shared.arm(&self.core, NEVER).ok_or(Abort::ContextDropped)?);
        drop(state);
        self.ticket = Some(self.threads.enqueue(self.shared.clone())?);
        Ok(())
    }

    fn settle(&mut self, trouble: Option<io::Error>) -> Option<T> {
        let mut state = self.shared.0.lock();
        let trouble =
            trouble.or_else(|| state.alarm.is_none().then(|| Abort::ContextDropped.into()));
        let must_wait = match state.stage {
            Stage::Waiting(_) => trouble.is_none(),
            Stage::Running => trouble.is_none() || self.abandon.is_none(),
            Stage::Done(_) | Stage::Over => false,
        };
        if must_wait {
            return None;
        }
        let stage = mem::replace(&mut state.stage, Stage::Over);
        drop(state);
        self.leave();
        ambient::spend();
        Some(match (stage, trouble, self.abandon) {
            (Stage::Done(result), ..) => result.unwrap_or_else(|panic| panic.resume()),
            (Stage::Waiting(body), Some(error), _) => body(Err(error)),
            (Stage::Running, Some(error), Some(abandon)) => abandon(error),
            _ => panic!("an operation was polled after it completed"),
        })
    }

    fn leave(&mut self) {
        self.watch.clear();
        let mut state = self.shared.0.lock();
        state.is_wanted = false;
        let goes_on = matches!(state.stage, Stage::Running) && self.abandon.is_none();
        let remains =
            (!goes_on).then(|| (mem::replace(&mut state.stage, Stage::Over), state.alarm.take()));
        let waker = state.waker.take();
        drop(state);
        self.ticket.take().into_iter().for_each(|ticket| self.threads.forget(ticket));
        drop((remains, waker));
    }
}

impl<T: Send + 'static> Future for Call<T> {
    type Output = T;

    fn poll(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        Self::poll(self.get_mut(), cx)
    }
}

impl<T: Send + 'static> Drop for Call<T> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<T: Send + 'static> Shared<T> {
    /// Returns `None` if the context has been dropped.
    fn arm(self: &Arc<Self>, core: &Arc<Core>, deadline: u64) -> Option<Alarm> {
        let mut alarm = Alarm::new(core, deadline);
        alarm.poll(&self.clone().into()).is_pending().then_some(alarm)
    }
}

impl<T: Send + 'static> Run for Shared<T> {
    fn run(self: Arc<Self>) {
        let mut state = self.0.lock();
        let body = match mem::replace(&mut state.stage, Stage::Running) {
            Stage::Waiting(body) if state.alarm.is_some() => body,
            withdrawn => return state.stage = withdrawn,
        };
        drop(state);
        let result = catch(|| body(Ok(())));

        let mut state = self.0.lock();
        state.stage = Stage::Done(result);
        match state.alarm.as_ref().and_then(|waiting| self.arm(waiting.scheduler(), 0)) {
            Some(due) => state.alarm = Some(due),
            None => {
                drop(state);
                self.wake();
            }
        }
    }
}

impl<T: Send + 'static> Wake for Shared<T> {
    fn wake(self: Arc<Self>) {
        let mut state = self.0.lock();
        let is_garbage = !state.is_wanted && matches!(state.stage, Stage::Done(_));
        let _garbage = is_garbage.then(|| mem::replace(&mut state.stage, Stage::Over));
        let (waker, _alarm) = (state.waker.take(), state.alarm.take());
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}
