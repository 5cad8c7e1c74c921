//! Where a handler leaves signals for a set: a count for each number, and a socket as a doorbell.
//!
//! [`deliver`] runs in a signal handler, so it takes no lock and allocates nothing.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Duration;
use std::{process, ptr, thread};

use super::Signal;
use crate::driver::os::Descriptor;

/// One more than the highest signal of any system.
pub(crate) const NUMBERS: usize = 129;

// A count is one more than the number of signals that wait.
const ABSENT: usize = 0;
const EMPTY: usize = 1;

/// Never shrinks, so that a handler can walk it at any moment. Vacant places are used again.
static PLACES: boxcar::Vec<Place> = boxcar::Vec::new();

struct Place {
    mailbox: AtomicPtr<Mailbox>,
    /// The handlers that may be using the mailbox.
    visitors: AtomicUsize,
}

pub(crate) struct Mailbox {
    /// A forked child shares the doorbell, and must not ring it.
    process: u32,
    doorbell: Descriptor,
    counts: [AtomicUsize; NUMBERS],
}

impl Mailbox {
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    pub(crate) fn admit(&self, signal: Signal) {
        _ = self.counts[signal.as_raw() as usize].compare_exchange(ABSENT, EMPTY, SeqCst, SeqCst);
    }

    pub(crate) fn discard(&self, signal: Signal) {
        self.counts[signal.as_raw() as usize].store(ABSENT, SeqCst);
    }

    pub(crate) fn take_lowest(&self) -> Option<Signal> {
        let take = |count: &AtomicUsize| {
            count.try_update(SeqCst, SeqCst, |count| (count > EMPTY).then(|| count - 1)).is_ok()
        };
        self.counts.iter().position(take).map(|number| Signal::from_raw(number as i32))
    }

    pub(crate) fn has_mail(&self) -> bool {
        self.counts.iter().any(|count| count.load(SeqCst) > EMPTY)
    }

    fn accept(&self, number: usize) -> bool {
        let add = |count: usize| (count != ABSENT).then(|| count.saturating_add(1));
        let is_wanted = !self.is_inherited()
            && self.counts.get(number).is_some_and(|it| it.try_update(SeqCst, SeqCst, add).is_ok());
        if is_wanted {
            // If the socket is full, the bell is ringing already.
            _ = self.doorbell.send(&[0]);
        }
        is_wanted
    }
}

#[cfg(feature = "sim")]
impl crate::sim::kernel::process::SignalHandler for Mailbox {
    fn accept(&self, number: usize) -> bool {
        self.accept(number)
    }
}

/// A mailbox that handlers can find.
pub(crate) struct Listed {
    mailbox: Arc<Mailbox>,
    /// A simulated process keeps a list of its own, which real signals never reach.
    place: Option<&'static Place>,
}

impl Listed {
    pub(crate) fn new(doorbell: Descriptor) -> Self {
        let counts = [const { AtomicUsize::new(ABSENT) }; NUMBERS];
        let mailbox = Arc::new(Mailbox { process: process::id(), doorbell, counts });
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            process.add_signal_handler(Arc::<Mailbox>::downgrade(&mailbox));
            return Self { mailbox, place: None };
        }
        let address = Arc::as_ptr(&mailbox).cast_mut();
        let vacant = PLACES.iter().find(|(_, place)| {
            place.mailbox.compare_exchange(ptr::null_mut(), address, SeqCst, SeqCst).is_ok()
        });
        let fresh = || PLACES.push(Place { mailbox: address.into(), visitors: 0.into() });
        Self { mailbox, place: Some(&PLACES[vacant.map_or_else(fresh, |(index, _)| index)]) }
    }

    /// Whether signals come to it from the real system.
    pub(crate) fn is_real(&self) -> bool {
        self.place.is_some()
    }
}

impl Deref for Listed {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.mailbox
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Some(place) = self.place else { return };
        if self.is_inherited() {
            // A visitor may have been counted on a thread that the fork left behind.
            return std::mem::forget(self.mailbox.clone());
        }
        place.mailbox.store(ptr::null_mut(), SeqCst);
        while place.visitors.load(SeqCst) > 0 {
            // A handler may have woken this thread and lost its processor to it. A real-time thread
            // that only yielded would never let that handler finish.
            thread::sleep(Duration::from_micros(50));
        }
    }
}

/// Queues a signal in every set that has it, and returns whether there was one.
pub(crate) fn deliver(number: usize) -> bool {
    let mut was_wanted = false;
    for (_, place) in &PLACES {
        place.visitors.fetch_add(1, SeqCst);
        // SAFETY: a mailbox is freed only after it has left its place and the visitors have gone.
        let mailbox = unsafe { place.mailbox.load(SeqCst).as_ref() };
        was_wanted |= mailbox.is_some_and(|mailbox| mailbox.accept(number));
        place.visitors.fetch_sub(1, SeqCst);
    }
    was_wanted
}
