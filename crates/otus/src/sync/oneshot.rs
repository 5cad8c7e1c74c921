//! The channel for one message.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use super::{Receiving, SendError, Sender, channel};
use crate::executor::Operation;

/// A channel for one message, such as a reply. Sending never waits.
pub fn oneshot<T>() -> (OneshotSender<T>, OneshotReceiver<T>) {
    let (sender, receiver) = channel(1);
    (OneshotSender(sender), OneshotReceiver(receiver.recv()))
}

/// The sending side of a [`oneshot`].
pub struct OneshotSender<T>(Sender<T>);

impl<T> OneshotSender<T> {
    /// Sends `message`, or gives it back if the receiver is gone.
    pub fn send(self, message: T) -> Result<(), SendError<T>> {
        self.0.try_send(message)
    }

    /// Whether the receiver is gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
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
pub struct OneshotReceiver<T>(Receiving<T>);

impl<T> OneshotReceiver<T> {
    /// Takes the message, or fails with [`WouldBlock`](io::ErrorKind::WouldBlock) if it is still to
    /// come.
    pub fn try_recv(&mut self) -> io::Result<T> {
        required(self.0.receiver.try_recv())
    }
}

fn required<T>(received: io::Result<Option<T>>) -> io::Result<T> {
    received?.ok_or_else(|| SendError::closed(()).into())
}

impl<T> Future for OneshotReceiver<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        Pin::new(&mut self.0).poll(cx).map(required)
    }
}

impl<T: Send + 'static> Operation for OneshotReceiver<T> {}

impl<T> fmt::Debug for OneshotReceiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OneshotReceiver").finish_non_exhaustive()
    }
}
