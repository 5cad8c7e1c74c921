//! Keeping a connection's writes in the order of their calls.
//!
//! Handlers start in that order, but any wait lets a later one overtake. So each takes a place in
//! line before its first wait, and hands its write to the committer only when it is at the front.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Mutex;
use std::task::{Poll, Waker};

#[derive(Default)]
pub(super) struct WriteOrder(Mutex<Line>);

#[derive(Default)]
struct Line {
    issued: u64,
    /// The number of each place that is held, in order, and who waits there.
    places: VecDeque<(u64, Option<Waker>)>,
}

/// Later writes of the connection wait until this is dropped.
pub(super) struct Place<'a> {
    order: &'a WriteOrder,
    number: u64,
}

impl WriteOrder {
    pub(super) fn take_place(&self) -> Place<'_> {
        let mut line = self.0.lock().unwrap();
        let number = line.issued;
        line.issued += 1;
        line.places.push_back((number, None));
        Place { order: self, number }
    }
}

impl Line {
    fn index_of(&self, place: &Place) -> usize {
        self.places.partition_point(|(number, _)| *number < place.number)
    }
}

impl Place<'_> {
    /// Waits until all earlier places have been given up.
    pub(super) async fn front(&self) {
        poll_fn(|cx| {
            let mut line = self.order.0.lock().unwrap();
            let index = line.index_of(self);
            if index == 0 {
                return Poll::Ready(());
            }
            line.places[index].1 = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut line = self.order.0.lock().unwrap();
        let index = line.index_of(self);
        line.places.remove(index);
        let next = line.places.front_mut().and_then(|(_, waker)| waker.take());
        drop(line);
        if let Some(next) = next {
            next.wake();
        }
    }
}
