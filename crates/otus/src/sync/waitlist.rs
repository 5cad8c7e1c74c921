//! Those who wait for an announcement, oldest first.
//!
//! Wakes are made outside the lock, because an executor may run or drop a task inside its wake, and
//! that task then comes back to this list.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, iter, mem};

use smallvec::SmallVec;

use crate::base::lock::Lock;
use crate::base::unwind::for_all;

#[derive(Clone, Default)]
pub(crate) struct Waitlist(Arc<Lock<Places>>);

#[derive(Default)]
struct Places {
    /// By ticket. A listener that is missing has been notified.
    waiting: BTreeMap<u64, Option<Waker>>,
    tickets: u64,
}

impl Waitlist {
    /// Joins the list. Check afterwards whether what is awaited has happened meanwhile.
    pub(crate) fn listen(&self) -> Listener {
        let mut places = self.0.lock();
        places.tickets += 1;
        let ticket = places.tickets;
        places.waiting.insert(ticket, None);
        Listener { list: self.clone(), ticket: Some(ticket) }
    }

    /// Notifies the `count` oldest listeners that have not been notified yet.
    pub(crate) fn notify(&self, count: usize) {
        let mut places = self.0.lock();
        let notified = iter::from_fn(|| places.waiting.pop_first()).take(count);
        let wakers: SmallVec<[Waker; 1]> = notified.filter_map(|(_, waker)| waker).collect();
        drop(places);
        for_all(wakers, Waker::wake);
    }
}

impl fmt::Debug for Waitlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waitlist").finish_non_exhaustive()
    }
}

/// Ends when it is notified. Dropped before it has said so, it passes the notification on.
pub(crate) struct Listener {
    list: Waitlist,
    /// `None` once ended.
    ticket: Option<u64>,
}

impl Future for Listener {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut waker = Some(cx.waker().clone());
        self.ticket = self.ticket.filter(|ticket| {
            let mut places = self.list.0.lock();
            places.waiting.get_mut(ticket).map(|known| mem::swap(known, &mut waker)).is_some()
        });
        if self.ticket.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let place = self.list.0.lock().waiting.remove(&ticket);
        if place.is_none() {
            self.list.notify(1);
        }
    }
}
