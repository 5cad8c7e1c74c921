//! The channel for one message.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, io, mem};

use super::SendError;
use super::gate::AnyContextGate;
use crate::base::lock::Lock;
use crate::base::waits;
use crate::executor::Operation;

/// A channel for one message, such as a reply. Sending never waits.
pub fn oneshot<T>() -> (OneshotSender<T>, OneshotReceiver<T>) {
    let state = Arc::new(Lock::new(State::Empty(None)));
    let sender = OneshotSender(Some(state.clone()));
    (sender, OneshotReceiver { state: Some(state), gate: AnyContextGate::default() })
}

/// A side lets go of this once it has done its part, and then has nothing to do when it is dropped.
type Shared<T> = Option<Arc<Lock<State<T>>>>;

enum State<T> {
    /// Both sides are there. The waker is the receiver's.
    Empty(Option<Waker>),
    Sent(T),
    Closed,
}

/// Gives the state that it replaces, for the caller to drop outside the lock.
fn close<T>(shared: &mut Shared<T>) -> Option<State<T>> {
    shared.take().map(|state| mem::replace(&mut *state.lock(), State::Closed))
}

/// The sending side of a [`oneshot`].
pub struct OneshotSender<T>(Shared<T>);

impl<T> OneshotSender<T> {
    /// Sends `message`, or gives it back if the receiver is gone.
    pub fn send(mut self, message: T) -> Result<(), SendError<T>> {
        let shared = self.0.take().expect("only a send or a drop takes it");
        let mut state = shared.lock();
        let State::Empty(waker) = &mut *state else {
            drop(state);
            return Err(SendError::closed(message));
        };
        let waker = waker.take();
        *state = State::Sent(message);
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Whether the receiver is gone.
    pub fn is_closed(&self) -> bool {
        self.0.as_ref().is_none_or(|state| matches!(*state.lock(), State::Closed))
    }
}

impl<T> Drop for OneshotSender<T> {
    fn drop(&mut self) {
        if let Some(State::Empty(Some(waker))) = close(&mut self.0) {
            waker.wake();
        }
    }
}

impl<T> fmt::Debug for OneshotSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OneshotSender").field("is_closed", &self.is_closed()).finish()
    }
}

/// The receiving side of a [`oneshot`]: a future of the message, which fails with
/// [`BrokenPipe`](io::ErrorKind::BrokenPipe) if the sender is dropped without sending.
///
/// After a cancel it can be awaited again, so await it as `&mut receiver` to keep it. Dropping it
/// drops the message, or fails the send.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct OneshotReceiver<T> {
    state: Shared<T>,
    gate: AnyContextGate,
}

impl<T> OneshotReceiver<T> {
    /// Takes the message, or fails with [`WouldBlock`](io::ErrorKind::WouldBlock) if it is still to
    /// come.
    pub fn try_recv(&mut self) -> io::Result<T> {
        match receive(&mut self.state, None) {
            Poll::Ready(message) => required(message),
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

fn required<T>(message: Option<T>) -> io::Result<T> {
    message.ok_or_else(|| SendError::closed(()).into())
}

/// Gives `None` if no message will come.
#[inline(always)]
fn receive<T>(shared: &mut Shared<T>, waker: Option<&Waker>) -> Poll<Option<T>> {
    let mut last = State::Closed;
    if let Some(state) = shared {
        let mut state = state.lock();
        if let State::Empty(known) = &mut *state {
            let replaced = waker.and_then(|waker| known.replace(waker.clone()));
            drop((state, replaced));
            return Poll::Pending;
        }
        mem::swap(&mut *state, &mut last);
    }
    *shared = None;
    Poll::Ready(match last {
        State::Sent(message) => Some(message),
        _ => None,
    })
}

impl<T> Future for OneshotReceiver<T> {
    type Output = io::Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        let Self { state, gate } = self.get_mut();
        // Passed back through the gate, the message would be copied, at a sixth of the whole cost.
        let mut message = None;
        ready!(waits::simple_operation::<Self, _>(gate.poll(cx, |verdict| {
            verdict?;
            message = ready!(receive(state, Some(cx.waker())));
            Poll::Ready(io::Result::Ok(()))
        })))?;
        Poll::Ready(required(message))
    }
}

impl<T> Drop for OneshotReceiver<T> {
    fn drop(&mut self) {
        drop(close(&mut self.state));
    }
}

impl<T: Send + 'static> Operation for OneshotReceiver<T> {}

impl<T> fmt::Debug for OneshotReceiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OneshotReceiver").finish_non_exhaustive()
    }
}
