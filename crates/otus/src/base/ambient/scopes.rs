//! The cancel scopes around the future that is being polled.
//!
//! They are a list of stack frames, linked for the length of one poll. An operation looks outwards
//! to learn whether a scope has fired, and a scope learns in return what its future waits for.
//!
//! A scope *reaches* only what is polled with the scope's own waker. Such a wait is polled whenever
//! the scope is woken, so it needs no alarm or listener of its own. A wait with another waker may be
//! shared with other callers, as in `futures::Shared`, and one caller's deadline must not fail it.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{iter, ptr};

use super::{Ambient, get, set};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::primitives::thread_cell;
use crate::base::token::CancelToken;

/// How often a future may use up its job's share after its scope has fired, before it is taken for
/// a loop that will never end. That allows some 16,000 operations for unwinding.
const MOST_YIELDS: u16 = 128;

thread_cell!(HAS_TAKEN_INPUT: bool = false);

pub(super) struct Scope<'a> {
    trigger: Trigger<'a>,
    waker: &'a Waker,
    patience: &'a Cell<Patience>,
    wait: Cell<Wait>,
    outer: *const Scope<'static>,
    /// Whether `outer` reaches what this scope reaches.
    is_reached: bool,
}

/// What makes a scope fire.
#[derive(Clone, Copy)]
pub(crate) enum Trigger<'a> {
    /// An operation that waits gives the function its `Arc<Scheduler>`, for the deadline's alarm.
    Deadline(&'a Deadline, &'a dyn Fn(&dyn Any)),
    Token(&'a CancelToken),
    /// The scope around a member of a group.
    Group {
        is_decided: bool,
    },
}

impl Trigger<'_> {
    /// Why it has fired, as far as that is known without a clock.
    pub(crate) fn cause(self) -> Option<Abort> {
        match self {
            Self::Deadline(deadline, _) => deadline.fired,
            Self::Token(token) => token.is_cancelled().then_some(Abort::TokenCancelled),
            Self::Group { is_decided } => is_decided.then_some(Abort::TokenCancelled),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Deadline {
    pub(crate) started: Instant,
    /// `None` for a deadline at an instant, which is then `started`.
    pub(crate) after: Option<Duration>,
    /// On a manual clock, the time at which that clock first met this scope.
    pub(crate) started_manually: Cell<Option<u64>>,
    /// How its alarm has ended.
    pub(crate) fired: Option<Abort>,
}

impl Deadline {
    #[inline]
    pub(crate) fn new(started: Instant, after: Option<Duration>) -> Self {
        Self { started, after, started_manually: Cell::new(None), fired: None }
    }
}

/// What a future that gave `Pending` waits for. If it waits for several things, the last of these
/// counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wait {
    /// Nothing that a scope which has fired should wait for.
    Other,
    /// Its next turn, because its job's share has run out.
    Turn,
    /// The same, while it is working through input that came in time.
    TurnToRead,
    /// Something that must not be dropped: a shielded future, or an operation that has been
    /// cancelled and waits for the system to let go of it.
    Protected,
}

/// What a scope remembers between polls, to decide when to give up on its future.
#[derive(Default)]
pub(crate) struct Patience {
    protection: Weak<Protection>,
    yields: u16,
}

impl Patience {
    /// Whether to drop a future that gave `wait` after its scope had fired. If not, `waker` will be
    /// woken.
    pub(crate) fn has_run_out(&mut self, wait: Wait, waker: &Waker) -> bool {
        if let Some(protection) = self.protection.upgrade() {
            let _replaced = protection.0.lock().replace(waker.clone());
            return false;
        }
        match wait {
            Wait::Other => true,
            Wait::Turn => {
                self.yields = self.yields.saturating_add(1);
                self.yields > MOST_YIELDS
            }
            Wait::TurnToRead => {
                self.yields = 0;
                false
            }
            Wait::Protected => false,
        }
    }
}

/// Keeps a scope from dropping its future for as long as this lives, and then wakes the scope. It is
/// for a shielded wait that the scope does not reach, and so cannot count on polling.
#[derive(Default)]
pub(crate) struct Protection(Lock<Option<Waker>>);

impl Drop for Protection {
    fn drop(&mut self) {
        let waker = self.0.lock().take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

#[inline]
fn under<R>(innermost: *const Scope<'static>, body: impl FnOnce() -> R) -> R {
    let outer = get().innermost;
    scopeguard::defer! { set(Ambient { innermost: outer, ..get() }) }
    set(Ambient { innermost, ..get() });
    body()
}

/// Shows `visit` every scope around the caller, reached or not, from the inside out.
#[inline]
fn with_scopes<R>(visit: impl FnOnce(&mut dyn Iterator<Item = &Scope<'_>>) -> R) -> R {
    // SAFETY: a scope is linked only while `scoped_as` is on this thread's stack, below the caller,
    // and `visit` cannot keep the references.
    let follow = |scope: *const Scope<'static>| unsafe { scope.as_ref() };
    visit(
        &mut iter::successors(follow(get().innermost), |scope| follow(scope.outer))
            .map(|it| it as _),
    )
}

/// Runs `body`, which polls with `waker`, inside one more scope.
#[inline]
pub(crate) fn scoped<R>(
    trigger: Trigger<'_>,
    patience: &mut Patience,
    waker: &Waker,
    body: impl FnOnce() -> R,
) -> (R, Wait) {
    scoped_as(trigger, patience, waker, waker, body)
}

/// Like `scoped`, for a caller that was polled with `own` and gives `body` another waker. The scopes
/// that reach the caller reach `body` too, so the caller must poll it once one of them has fired.
#[inline]
pub(crate) fn scoped_as<R>(
    trigger: Trigger<'_>,
    patience: &mut Patience,
    own: &Waker,
    waker: &Waker,
    body: impl FnOnce() -> R,
) -> (R, Wait) {
    let scope = Scope {
        trigger,
        waker,
        patience: Cell::from_mut(patience),
        wait: Cell::new(Wait::Other),
        outer: get().innermost,
        is_reached: reaches(own),
    };
    (under(ptr::from_ref(&scope).cast(), body), scope.wait.get())
}

/// Runs `body` outside every scope. To them, what it waits for is a [`Wait::Other`].
pub(crate) fn shielded<R>(body: impl FnOnce() -> R) -> R {
    under(ptr::null(), body)
}

/// Runs `body`, which is a poll with `waker`, outside any scopes that do not reach it.
#[inline(always)]
pub(crate) fn polling_with<R>(waker: &Waker, body: impl FnOnce() -> R) -> R {
    let _restore = (in_scope() && !reaches(waker)).then(|| {
        let innermost = get().innermost;
        set(Ambient { innermost: ptr::null(), ..get() });
        scopeguard::guard((), move |()| set(Ambient { innermost, ..get() }))
    });
    body()
}

#[inline]
pub(crate) fn in_scope() -> bool {
    !get().innermost.is_null()
}

/// Whether a scope reaches what is polled with `waker`.
#[inline]
fn reaches(waker: &Waker) -> bool {
    with_scopes(|scopes| scopes.next().is_some_and(|scope| scope.waker.will_wake(waker)))
}

/// Shows `visit` the innermost scope, and each that reaches as far, from the inside out.
#[inline]
fn for_each_reaching(mut visit: impl FnMut(&Scope<'_>)) {
    with_scopes(|scopes| {
        for scope in scopes {
            visit(scope);
            if !scope.is_reached {
                break;
            }
        }
    });
}

/// Shows `visit` the trigger of each scope that `for_each_reaching` finds.
#[inline]
pub(crate) fn for_each_scope(mut visit: impl FnMut(Trigger<'_>)) {
    for_each_reaching(|scope| visit(scope.trigger));
}

/// Why one of the scopes that reach a poll with `waker` has fired. It reads no clock, so it finds a
/// deadline only once the alarm has gone off, which always leads to another poll.
#[inline]
pub(crate) fn fired_cause(waker: &Waker) -> Option<Abort> {
    let mut cause = None;
    if reaches(waker) {
        for_each_scope(|trigger| {
            // A cancel counts before a deadline.
            if matches!(cause, None | Some(Abort::TimedOut)) {
                cause = trigger.cause().or(cause);
            }
        });
    }
    cause
}

/// Says that a read has taken input which came before a deadline that has passed, so that the loop
/// around it is not taken for an endless one. The caller must not say so without limit.
pub(crate) fn note_timely_input() {
    HAS_TAKEN_INPUT.with(|cell| cell.set(true));
}

/// Tells the scopes that a poll with `waker` gives way to other jobs.
pub(super) fn note_turn(waker: &Waker) {
    let has_taken_input = HAS_TAKEN_INPUT.with(Cell::take);
    note_wait(waker, if has_taken_input { Wait::TurnToRead } else { Wait::Turn });
}

/// Tells the scopes that reach a poll with `waker` why it gives `Pending`.
pub(crate) fn note_wait(waker: &Waker, wait: Wait) {
    if reaches(waker) {
        for_each_reaching(|scope| scope.wait.set(scope.wait.get().max(wait)));
    }
}

/// Keeps every scope around a poll with `waker` from dropping it. The caller keeps the result until
/// its next poll.
pub(crate) fn protect(waker: &Waker) -> Vec<Arc<Protection>> {
    note_wait(waker, Wait::Protected);
    let mut protections = Vec::new();
    let mut is_reached = reaches(waker);
    with_scopes(|scopes| {
        for scope in scopes {
            if !is_reached {
                let mut patience = scope.patience.take();
                let protection = patience.protection.upgrade().unwrap_or_default();
                patience.protection = Arc::downgrade(&protection);
                scope.patience.set(patience);
                protections.push(protection);
            }
            is_reached &= scope.is_reached;
        }
    });
    protections
}
