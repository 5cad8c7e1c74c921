//! Values by small keys, in a table that can shrink after a burst.
//!
//! A slab cannot. It always reuses the key that was freed last, so one timer that is armed again and
//! again keeps the burst's highest key in use for good.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

/// A table or a queue keeps room for this many members.
pub(crate) const KEPT_CAPACITY: usize = 4096;

pub(crate) struct Table<T> {
    places: Vec<Option<T>>,
    /// The keys of the empty places. The next to be used is at the back.
    free: VecDeque<u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { places: Vec::new(), free: VecDeque::new() }
    }
}

impl<T> Table<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.places.len() - self.free.len()
    }

    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        let key = self.free.pop_back().unwrap_or_else(|| {
            self.places.push(None);
            u32::try_from(self.places.len() - 1).expect("a table has fewer than 2^32 members")
        });
        self.places[key as usize] = Some(value);
        key
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        let value = self.places[key as usize].take().expect("the key is in use");
        if key as usize >= KEPT_CAPACITY && self.is_mostly_empty() {
            self.free.push_front(key);
        } else {
            self.free.push_back(key);
        }
        value
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        self.places.get(key as usize)?.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.places).filter_map(|(key, place)| Some((key, place.as_ref()?)))
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.places.into_iter().flatten()
    }

    #[inline]
    pub(crate) fn is_mostly_empty(&self) -> bool {
        self.places.len() > KEPT_CAPACITY.max(self.len() * 8)
    }

    /// If it is mostly empty, frees the places after the last member, and has the lowest keys used first.
    pub(crate) fn shrink(&mut self) {
        if self.is_mostly_empty() {
            let end = self.places.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            self.places.truncate(end);
            self.places.shrink_to_fit();
            self.free = (0..end as u32).rev().filter(|&key| self.get(key).is_none()).collect();
        }
    }
}

impl<T> Index<u32> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        self.get(key).expect("the key is in use")
    }
}

impl<T> IndexMut<u32> for Table<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.places[key as usize].as_mut().expect("the key is in use")
    }
}
