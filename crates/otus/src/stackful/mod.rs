//! Stackful coroutines: ordinary functions that wait for operations, at any depth of calls.
//!
//! ```
//! use otus::stackful::{Coroutine, Yield};
//! use otus::{Handle, LocalContext, time};
//! use std::{io, time::Duration};
//!
//! fn nap(co: &Yield, io: &Handle) -> io::Result<()> {
//!     co.wait(time::sleep(io, Duration::from_millis(1)))
//! }
//!
//! let ctx = LocalContext::new()?;
//! let io = ctx.handle();
//! let task = ctx.spawn_local(Coroutine::new(move |co| nap(co, &io))?);
//! ctx.block_on(task)???;
//! # io::Result::Ok(())
//! ```
// Cancel scopes, entries into a loop and strands are lists of stack frames that hang from
// thread-locals, and a suspended stack must have no frame in any of them. So a coroutine runs
// outside every scope, hands each future to its resumer to be polled there, and may be suspended
// only while all three lists are as its resumer left them.
#![allow(unsafe_code)]

mod thread_exit;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use corosensei::stack::DefaultStack;
use corosensei::{CoroutineResult, Yielder};

use crate::base::ambient;
use crate::base::error::while_doing;
use crate::executor::presence::{self, Mark, Place};
use thread_exit::Epoch;

const DEFAULT_STACK: usize = 256 * 1024;
/// Leaves room for the panic that unwinds a cancelled coroutine.
const SMALLEST_STACK: usize = 32 * 1024;
const LARGEST_STACK: usize = 1 << 30;

/// Polls the future that a coroutine is waiting for, and leaves the outcome on that one's stack.
type PollAwaited<'a> = dyn FnMut(&mut Context<'_>) -> Poll<()> + 'a;
type Awaited = NonNull<PollAwaited<'static>>;

/// A function on a stack of its own, as a future. A guard page ends the process if it overflows.
///
/// Its stack may hold anything, so it is not `Send`: give it to
/// [`spawn_local`](crate::LocalHandle::spawn_local) or to `block_on`.
///
/// ```compile_fail,E0277
/// fn spawn(executor: impl otus::Executor) {
///     executor.spawn(otus::stackful::Coroutine::new(|_| ()).unwrap());
/// }
/// ```
///
/// A cancel scope around it reaches each operation that it waits for. Dropping it, as a cancelled
/// task or a dropped context does, unwinds its stack and so runs its destructors; in a program built
/// with `panic = "abort"`, that aborts.
///
/// A coroutine that is still waiting when its thread exits is leaked, and panics if it is polled: its
/// stack may refer to thread-locals that are gone. To have its destructors run, do not leave it, or
/// its context, to a thread-local's destructor.
#[must_use = "futures do nothing unless polled"]
pub struct Coroutine<T> {
    stack: ManuallyDrop<corosensei::Coroutine<Place, Awaited, T>>,
    awaited: Option<Awaited>,
    /// `None` while the stack can hold no reference to a thread-local.
    epoch: Option<Epoch>,
    is_movable: bool,
}

impl<T: 'static> Coroutine<T> {
    /// Gives `body` a stack of 256 KiB. It starts at the first poll.
    pub fn new(body: impl FnOnce(&Yield<'_>) -> T + 'static) -> io::Result<Self> {
        Self::with_stack_size(DEFAULT_STACK, body)
    }

    /// Like [`new`](Self::new), with a stack of `bytes`, from 32 KiB to 1 GiB. Only the pages that
    /// are used take memory.
    pub fn with_stack_size(
        bytes: usize,
        body: impl FnOnce(&Yield<'_>) -> T + 'static,
    ) -> io::Result<Self> {
        if !(SMALLEST_STACK..=LARGEST_STACK).contains(&bytes) {
            let cause = format!(
                "the stack size is {bytes}, but must be from {SMALLEST_STACK} to {LARGEST_STACK}"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let stack = DefaultStack::new(bytes).map_err(|e| while_doing("mapping a stack", e))?;
        let stack = corosensei::Coroutine::with_stack(stack, |yielder, place| {
            body(&Yield { yielder, resumed_at: Cell::new(Some(place)) })
        });
        Ok(Self { stack: ManuallyDrop::new(stack), awaited: None, epoch: None, is_movable: false })
    }

    /// Lets the coroutine be [spawned](crate::Executor::spawn) on any executor, such as a strand,
    /// and so carry on from each wait on another thread.
    ///
    /// # Safety
    /// The body must be `Send`, and so must each future that it waits for, that future's output, and
    /// all that it holds across a wait. It must not wait while it is panicking. No function that is
    /// on its stack during a wait may use a thread-local, even through an inlined call: the compiler
    /// may keep the address from before the wait.
    pub unsafe fn into_movable(mut self) -> Movable<T> {
        (self.epoch, self.is_movable) = (None, true);
        Movable(self)
    }
}

impl<T> Unpin for Coroutine<T> {}

impl<T> Future for Coroutine<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        assert!(
            !this.epoch.is_some_and(Epoch::has_ended),
            "a coroutine cannot go on once its thread is exiting"
        );
        loop {
            if let Some(mut awaited) = this.awaited {
                // SAFETY: the closure is in the frame of `Yield::wait`, which stays suspended, and
                // does not touch it, until the resume below.
                let poll_awaited = unsafe { awaited.as_mut() };
                ready!(poll_awaited(cx));
                this.awaited = None;
            }
            match apart(|| this.stack.resume(Place::here())) {
                CoroutineResult::Yield(awaited) => {
                    this.awaited = Some(awaited);
                    if !this.is_movable {
                        this.epoch.get_or_insert_with(Epoch::begin);
                    }
                }
                CoroutineResult::Return(output) => return Poll::Ready(output),
            }
        }
    }
}

impl<T> Drop for Coroutine<T> {
    fn drop(&mut self) {
        if self.epoch.is_some_and(Epoch::has_ended) && !self.stack.done() {
            return;
        }
        // SAFETY: the field is not used again.
        let mut stack = unsafe { ManuallyDrop::take(&mut self.stack) };
        // Left to the stack's own destructor, a panic from this would abort.
        apart(|| stack.force_unwind());
    }
}

/// Switches to a coroutine's stack, which neither sees the caller's scopes nor changes them.
fn apart<R>(switch: impl FnOnce() -> R) -> R {
    ambient::shielded(|| presence::marked(Mark::Unbroken, switch))
}

impl<T> fmt::Debug for Coroutine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coroutine").field("is_finished", &self.stack.done()).finish()
    }
}

/// A [`Coroutine`] that is `Send`, from [`Coroutine::into_movable`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Movable<T>(Coroutine<T>);

// SAFETY: the caller of `into_movable` vouches for all that is on the stack.
unsafe impl<T: Send> Send for Movable<T> {}

impl<T> Future for Movable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        Pin::new(&mut self.0).poll(cx)
    }
}

/// What a [`Coroutine`] waits through.
pub struct Yield<'a> {
    yielder: &'a Yielder<Place, Awaited>,
    /// `None` while the coroutine is suspended, and once it has been dropped.
    resumed_at: Cell<Option<Place>>,
}

impl Yield<'_> {
    /// Suspends the coroutine until `future` ends, as `.await` would. The future may borrow.
    ///
    /// # Panics
    /// Inside [`Guarded::with`](crate::Guarded::with), a strand's inline `dispatch`, a nested `run`,
    /// `block_on` or `wait_for`, or a future that is being waited for. Also once the coroutine has
    /// been dropped, which in a destructor aborts.
    #[track_caller]
    pub fn wait<F: IntoFuture>(&self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        let mut outcome = None;
        let mut poll = |cx: &mut Context<'_>| {
            // A panic belongs to the coroutine, as if it had polled the future itself.
            outcome = match panic::catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
                Ok(poll) => Some(Ok(ready!(poll))),
                Err(payload) => Some(Err(payload)),
            };
            Poll::Ready(())
        };
        self.suspend(&mut poll);
        let outcome = outcome.expect("a coroutine is resumed once its future has ended");
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Never inlined, so that a movable coroutine looks its thread-locals up afresh each time.
    #[inline(never)]
    #[track_caller]
    fn suspend(&self, poll: &mut PollAwaited<'_>) {
        assert!(
            self.resumed_at.get() == Some(Place::here()) && !ambient::in_scope(),
            "a coroutine cannot wait inside `Guarded::with`, a strand's dispatch, a nested loop or \
             a future, or once it has been dropped"
        );
        // SAFETY: only the lifetime changes, and the resumer stops using the pointer before this
        // call returns or unwinds.
        let awaited = unsafe { mem::transmute::<NonNull<PollAwaited<'_>>, Awaited>(poll.into()) };
        self.resumed_at.set(None);
        self.resumed_at.set(Some(self.yielder.suspend(awaited)));
    }
}

impl fmt::Debug for Yield<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Yield").finish_non_exhaustive()
    }
}
