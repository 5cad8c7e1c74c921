//! A shared value, and those who wait to hear that it has changed.
//!
//! Change the value and then notify; register and then check the value. Wakes are made outside the
//! lock, because an executor may run or drop a task inside its wake, and that task comes back here.

use std::ops::Deref;
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, iter};

use smallvec::SmallVec;

use super::lock::Lock;
use super::unwind::for_all;
use super::wait_list::{Key, WaitList};

/// Clones are the same value.
#[derive(Default)]
pub(crate) struct Broadcast<T = ()>(Arc<(T, Lock<WaitList<Option<Waker>>>)>);

impl<T> Broadcast<T> {
    pub(crate) fn listen(&self) -> Listener<T> {
        Listener { source: self.clone(), key: self.0.1.lock().push(None) }
    }

    /// Notifies the listeners that have registered since they were last notified.
    pub(crate) fn notify_all(&self) {
        let mut listeners = self.0.1.lock();
        let notified = iter::from_fn(|| listeners.unlink_oldest().map(Option::take));
        let wakers: SmallVec<[Waker; 1]> = notified.flatten().collect();
        drop(listeners);
        for_all(wakers, Waker::wake);
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: fmt::Debug> fmt::Debug for Broadcast<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

pub(crate) struct Listener<T = ()> {
    source: Broadcast<T>,
    key: Key,
}

impl<T> Listener<T> {
    /// Has `waker` woken by the next notification. Takes the last one, and says if there was one.
    pub(crate) fn register(&self, waker: &Waker) -> bool {
        let mut listeners = self.source.0.1.lock();
        let known = listeners.get(self.key);
        let is_known = known.as_ref().is_some_and(|known| known.will_wake(waker));
        let replaced = if is_known { None } else { known.replace(waker.clone()) };
        let was_notified = listeners.link(self.key);
        drop((listeners, replaced));
        was_notified
    }
}

impl<T> Drop for Listener<T> {
    fn drop(&mut self) {
        let _waker = self.source.0.1.lock().remove(self.key);
    }
}
