//! A table whose keys are never reused, so that an event can outlive what it names.

use std::ops::{Index, IndexMut};

use slab::Slab;

/// The count of insertions in the high bits, and the entry's place in the rest. One word keeps the
/// events small, which the queue moves about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

/// Room for more sockets than fit in memory.
const INDEX_BITS: u32 = 28;

impl Key {
    /// Counts the insertions.
    pub(crate) fn serial(self) -> u64 {
        self.0 >> INDEX_BITS
    }

    fn index(self) -> usize {
        (self.0 % (1 << INDEX_BITS)) as usize
    }
}

pub(crate) struct Table<T> {
    entries: Slab<(Key, T)>,
    insertions: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), insertions: 0 }
    }
}

impl<T> Table<T> {
    pub(crate) fn insert(&mut self, value: T) -> Key {
        self.insertions += 1;
        let key = Key(self.insertions << INDEX_BITS | self.entries.vacant_key() as u64);
        self.entries.insert((key, value));
        key
    }

    pub(crate) fn get(&self, key: Key) -> Option<&T> {
        self.entries.get(key.index()).filter(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let entry = self.entries.get_mut(key.index())?;
        (entry.0 == key).then_some(&mut entry.1)
    }

    pub(crate) fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        Some(self.entries.remove(key.index()).1)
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
