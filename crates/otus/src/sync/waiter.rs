//! How a wait that has no context of its own obeys cancel scopes and takes its fair share.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::waitlist::{self, Waitlist};
use crate::base::ambient::{self, Trigger};
use crate::base::error::Abort;
use crate::base::token::Listener;
use crate::context::system;
use crate::driver::{Core, Watch};

/// A [`Watch`] that borrows the timers of whichever context polls it.
#[derive(Default)]
pub(crate) enum Scopes {
    #[default]
    Unwatched,
    Tokens(Vec<Listener>),
    Timed(Arc<Core>, Watch),
}

impl Scopes {
    /// Lets an operation start, unless its job has had its share or a scope has fired.
    #[inline]
    pub(super) fn admit(cx: &Context<'_>) -> Poll<io::Result<()>> {
        if !ambient::has_share() {
            return ambient::give_way(cx);
        }
        ambient::spend();
        Poll::Ready(if ambient::in_scope() { Self::check().map_err(Abort::into) } else { Ok(()) })
    }

    fn check() -> Result<(), Abort> {
        if let Some(core) = Core::current() {
            return Watch::check(&core);
        }
        let (mut cancelled, mut late) = (false, false);
        ambient::for_each_scope(|trigger| match trigger {
            Trigger::Token(token) => cancelled |= token.is_cancelled(),
            Trigger::Deadline(deadline) => late |= deadline.started.elapsed() >= deadline.after,
        });
        match (cancelled, late) {
            (true, _) => Err(Abort::Cancelled),
            (_, true) => Err(Abort::TimedOut),
            _ => Ok(()),
        }
    }

    /// Fails if a scope has fired, and otherwise has `waker` woken when one does.
    pub(crate) fn poll(&mut self, waker: &Waker) -> io::Result<()> {
        let mut has_deadline = false;
        ambient::for_each_scope(|trigger| has_deadline |= matches!(trigger, Trigger::Deadline(_)));
        if !has_deadline {
            return self.poll_tokens(waker);
        }
        if ambient::has_handler() {
            // This is the thread that called `submit`. The next poll is on the handler's context.
            waker.wake_by_ref();
            return Ok(());
        }
        let core = match Core::current() {
            Some(core) => core,
            None => system()?.core.clone(),
        };
        let mut watch = match std::mem::take(self) {
            Self::Timed(known, watch) if Arc::ptr_eq(&known, &core) => watch,
            _ => Watch::new(),
        };
        watch.poll(&core, waker)?;
        *self = Self::Timed(core, watch);
        Ok(())
    }

    fn poll_tokens(&mut self, waker: &Waker) -> io::Result<()> {
        let mut listeners = match std::mem::take(self) {
            Self::Tokens(listeners) => listeners,
            _ => Vec::new(),
        };
        listeners.clear();
        let mut cancelled = false;
        ambient::for_each_scope(|trigger| {
            if let Trigger::Token(token) = trigger {
                let listener = token.listen();
                listener.register(waker);
                listeners.push(listener);
                cancelled |= token.is_cancelled();
            }
        });
        if cancelled {
            return Err(Abort::Cancelled.into());
        }
        *self = Self::Tokens(listeners);
        Ok(())
    }
}

/// A wait for something that is announced to a list. It can be used again once it has ended.
#[derive(Default)]
pub(super) struct Waiter {
    /// Passes its notification on if it is dropped without having used it.
    listener: Option<waitlist::Listener>,
    scopes: Scopes,
}

impl Waiter {
    /// Calls `attempt` until it gives a value.
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        list: &Waitlist,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Poll<io::Result<T>> {
        if self.listener.is_none() {
            ready!(Scopes::admit(cx))?;
        }
        let outcome = loop {
            self.listener.take_if(|listener| Pin::new(listener).poll(cx).is_ready());
            if let Some(value) = attempt() {
                break Ok(value);
            } else if self.listener.is_none() {
                self.listener = Some(list.listen());
            } else if let Err(error) = self.scopes.poll(cx.waker()) {
                break Err(error);
            } else {
                return Poll::Pending;
            }
        };
        *self = Self::default();
        Poll::Ready(outcome)
    }
}
