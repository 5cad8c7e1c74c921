//! The bounded channel.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use super::SendError;
use super::gate::AnyContextGate;
use super::queue::Queue;
use crate::base::wait_list::Key;
use crate::base::waits;
use crate::executor::Operation;

/// A channel that holds up to `capacity` messages, for any number of senders and receivers. With no
/// capacity, a send waits for a receive.
///
/// It closes when either side's last handle and operation are gone.
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let queue = Arc::new(Queue::new(capacity));
    let sender = Sender(Arc::new(Side { queue: queue.clone(), receives: false }));
    (sender, Receiver(Arc::new(Side { queue, receives: true })))
}

/// The sending side of a [`channel`].
pub struct Sender<T>(Arc<Side<T>>);

/// The receiving side of a [`channel`]. Each message goes to one of its clones.
pub struct Receiver<T>(Arc<Side<T>>);

struct Side<T> {
    queue: Arc<Queue<T>>,
    receives: bool,
}

impl<T> Drop for Side<T> {
    fn drop(&mut self) {
        self.queue.close();
        if self.receives {
            self.queue.clear();
        }
    }
}

impl<T> Sender<T> {
    /// Waits for room and sends `message`, after the sends that were polled earlier.
    ///
    /// A send that fails or is cancelled gives the message back. One that is dropped while it waits
    /// is withdrawn, and drops the message.
    pub fn send(&self, message: T) -> Sending<T> {
        let gate = AnyContextGate::default();
        Sending { sender: self.clone(), message: Some(message), key: None, gate }
    }

    /// Sends `message` if there is room or a receive is waiting, and otherwise gives it back.
    pub fn try_send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.queue.push(message, false).map(drop)
    }
}

impl<T> Receiver<T> {
    /// Waits for a message. Gives `None` once the channel is closed and empty.
    ///
    /// A receive that is cancelled or dropped takes no message: the next one gets it.
    pub fn recv(&self) -> Receiving<T> {
        let gate = AnyContextGate::default();
        Receiving { receiver: self.clone(), key: None, has_given_way: false, gate }
    }

    /// Like [`recv`](Self::recv), but fails with [`WouldBlock`](io::ErrorKind::WouldBlock) instead
    /// of waiting.
    pub fn try_recv(&self) -> io::Result<Option<T>> {
        match self.0.queue.pop(&mut None, &mut true, None) {
            Poll::Ready(message) => Ok(message),
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

macro_rules! side {
    ($side:ident) => {
        impl<T> $side<T> {
            /// Fails the waiting sends and all later ones. What is buffered can still be received.
            pub fn close(&self) {
                self.0.queue.close();
            }

            /// Whether sends would fail.
            pub fn is_closed(&self) -> bool {
                self.0.queue.is_closed()
            }

            /// How many messages have been sent and not yet received.
            pub fn len(&self) -> usize {
                self.0.queue.len()
            }

            /// Whether every message that was sent has been received.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The capacity that the channel was made with.
            pub fn capacity(&self) -> usize {
                self.0.queue.capacity
            }
        }

        impl<T> Clone for $side<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T> fmt::Debug for $side<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($side))
                    .field("len", &self.len())
                    .field("is_closed", &self.is_closed())
                    .finish()
            }
        }
    };
}

side!(Sender);
side!(Receiver);

/// The operation of [`Sender::send`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Sending<T> {
    sender: Sender<T>,
    message: Option<T>,
    key: Option<Key>,
    gate: AnyContextGate,
}

impl<T> Unpin for Sending<T> {}

impl<T> Future for Sending<T> {
    type Output = Result<(), SendError<T>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { sender, message, key, gate } = self.get_mut();
        let queue = &sender.0.queue;
        waits::simple_operation::<Self, _>(gate.poll(cx, |verdict| {
            if key.is_none() {
                let message = message.take().expect("a send was polled after it completed");
                if let Err(error) = verdict {
                    return Poll::Ready(Err(SendError::new(error, message)));
                }
                *key = queue.push(message, true)?;
            }
            if verdict.is_ok() && key.is_some_and(|key| queue.is_parked(key, cx.waker())) {
                return Poll::Pending;
            }
            Poll::Ready(match (key.take().and_then(|key| queue.end_send(key)), verdict) {
                (None, _) => Ok(()),
                (Some(message), Ok(())) => Err(SendError::closed(message)),
                (Some(message), Err(error)) => Err(SendError::new(error, message)),
            })
        }))
    }
}

impl<T> Drop for Sending<T> {
    fn drop(&mut self) {
        drop(self.key.and_then(|key| self.sender.0.queue.end_send(key)));
    }
}

impl<T: Send + 'static> Operation for Sending<T> {}

impl<T> fmt::Debug for Sending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sending").field(&self.sender).finish()
    }
}

/// The operation of [`Receiver::recv`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Receiving<T> {
    receiver: Receiver<T>,
    key: Option<Key>,
    has_given_way: bool,
    gate: AnyContextGate,
}

impl<T> Future for Receiving<T> {
    type Output = io::Result<Option<T>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { receiver, key, has_given_way, gate } = self.get_mut();
        let queue = &receiver.0.queue;
        // Passed back through the gate, the message would be copied, at a sixth of the whole cost.
        let mut message = None;
        let outcome = ready!(waits::simple_operation::<Self, _>(gate.poll(cx, |verdict| {
            verdict.inspect_err(|_| key.take().into_iter().for_each(|it| queue.end_receive(it)))?;
            message = ready!(queue.pop(key, has_given_way, Some(cx.waker())));
            Poll::Ready(Ok(()))
        })));
        Poll::Ready(outcome.map(|()| message))
    }
}

impl<T> Drop for Receiving<T> {
    fn drop(&mut self) {
        self.key.into_iter().for_each(|key| self.receiver.0.queue.end_receive(key));
    }
}

impl<T: Send + 'static> Operation for Receiving<T> {}

impl<T> fmt::Debug for Receiving<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiving").field(&self.receiver).finish()
    }
}
