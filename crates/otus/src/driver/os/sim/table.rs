//! A table whose keys are never reused, so that an event can outlive what it names.

use std::ops::{Index, IndexMut};

use slab::Slab;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// Counts the insertions.
    pub(super) serial: u64,
    index: usize,
}

pub(super) struct Table<T> {
    entries: Slab<(u64, T)>,
    insertions: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), insertions: 0 }
    }
}

impl<T> Table<T> {
    pub(super) fn insert(&mut self, value: T) -> Key {
        self.insertions += 1;
        Key { serial: self.insertions, index: self.entries.insert((self.insertions, value)) }
    }

    pub(super) fn get(&self, key: Key) -> Option<&T> {
        self.entries.get(key.index).filter(|entry| entry.0 == key.serial).map(|entry| &entry.1)
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let entry = self.entries.get_mut(key.index)?;
        (entry.0 == key.serial).then_some(&mut entry.1)
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        Some(self.entries.remove(key.index).1)
    }
}

impl<T> Index<Key> for Table<T> {
    type Output = T;

    fn index(&self, key: Key) -> &T {
        self.get(key).expect("the entry is still there")
    }
}

impl<T> IndexMut<Key> for Table<T> {
    fn index_mut(&mut self, key: Key) -> &mut T {
        self.get_mut(key).expect("the entry is still there")
    }
}
