//! The memory of requests, which is used again so that a steady load allocates nothing.
//!
//! A duplicate of a handle shares its port, so other code, or another process, can cause packets
//! that name memory of its own. Only an address that is lent out here is ever followed.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::mem::MaybeUninit;

use crate::base::lock::Lock;

const MOST_SPARE: usize = 1024;

pub(super) struct Boxes<T>(Lock<Stock<T>>);

struct Stock<T> {
    lent: HashSet<usize>,
    spare: Vec<Box<MaybeUninit<T>>>,
}

impl<T> Boxes<T> {
    pub(super) fn new() -> Self {
        Self(Lock::new(Stock { lent: HashSet::new(), spare: Vec::new() }))
    }

    /// Gives `value` an address, where it stays until `reclaim`, even if `self` is dropped.
    pub(super) fn lend(&self, value: T) -> *mut T {
        let mut stock = self.0.lock();
        let room = stock.spare.pop().unwrap_or_else(Box::new_uninit);
        let place = Box::into_raw(Box::write(room, value));
        stock.lent.insert(place.addr());
        place
    }

    pub(super) fn has_lent(&self, address: usize) -> bool {
        self.0.lock().lent.contains(&address)
    }

    /// # Safety
    ///
    /// `place` came from `lend`, and nothing will use it again.
    pub(super) unsafe fn reclaim(&self, place: *mut T) -> T {
        // SAFETY: it is a box with a value in it, which counts as empty once that has been read.
        let (value, room) = unsafe { (place.read(), Box::from_raw(place.cast())) };
        let mut stock = self.0.lock();
        stock.lent.remove(&place.addr());
        if stock.spare.len() < MOST_SPARE {
            stock.spare.push(room);
        }
        value
    }
}
