//! The list of waiters that somebody else notifies, oldest first.
//!
//! An entry belongs to its waiter from `push` until `remove`, and its key is valid for that long.
//! To notify a waiter is to unlink its entry, which stays for the waiter to find. Every step takes
//! constant time, and memory follows the number of entries, however long the oldest one stays.

use slab::Slab;

/// An empty list keeps room for this many entries.
const MOST_KEPT: usize = 64;

pub(crate) struct WaitList<T> {
    entries: Slab<Entry<T>>,
    /// The linked entries form a ring, so the newest is the one before this.
    oldest: Option<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(u32);

struct Entry<T> {
    value: T,
    /// The entries before and after this one, while it is linked.
    links: Option<[Key; 2]>,
}

impl<T> Default for WaitList<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), oldest: None }
    }
}

impl<T> WaitList<T> {
    /// How many entries there are, linked or not.
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Adds a linked entry.
    #[inline]
    pub(crate) fn push(&mut self, value: T) -> Key {
        let index = self.entries.insert(Entry { value, links: None });
        let key = Key(index.try_into().expect("a list has fewer than 2^32 waiters"));
        self.link(key);
        key
    }

    pub(crate) fn get(&mut self, key: Key) -> &mut T {
        &mut self.entry(key).value
    }

    pub(crate) fn is_linked(&self, key: Key) -> bool {
        self.entries[key.0 as usize].links.is_some()
    }

    /// Links an entry as the newest, unless it is linked. Returns whether it did.
    #[inline]
    pub(crate) fn link(&mut self, key: Key) -> bool {
        if self.is_linked(key) {
            return false;
        }
        self.entry(key).links = Some([key, key]);
        let after = *self.oldest.get_or_insert(key);
        if after != key {
            let [before, _] = *self.links(after);
            self.join(before, key);
            self.join(key, after);
        }
        true
    }

    /// Returns whether the entry was linked.
    #[inline]
    pub(crate) fn unlink(&mut self, key: Key) -> bool {
        let Some([before, after]) = self.entry(key).links.take() else { return false };
        if after != key {
            self.join(before, after);
        }
        if self.oldest == Some(key) {
            self.oldest = Some(after).filter(|&after| after != key);
        }
        true
    }

    #[inline]
    pub(crate) fn unlink_oldest(&mut self) -> Option<&mut T> {
        let key = self.oldest?;
        self.unlink(key);
        Some(self.get(key))
    }

    /// Gives the value, and whether the entry was still linked.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> (T, bool) {
        let was_linked = self.unlink(key);
        let value = self.entries.remove(key.0 as usize).value;
        if self.entries.is_empty() && self.entries.capacity() > MOST_KEPT {
            self.entries = Slab::new();
        }
        (value, was_linked)
    }

    fn entry(&mut self, key: Key) -> &mut Entry<T> {
        &mut self.entries[key.0 as usize]
    }

    fn links(&mut self, key: Key) -> &mut [Key; 2] {
        self.entry(key).links.as_mut().expect("the entry is linked")
    }

    fn join(&mut self, before: Key, after: Key) {
        self.links(before)[1] = after;
        self.links(after)[0] = before;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_notified_in_the_order_of_linking_whoever_leaves() {
        let (mut list, mut rng) = (WaitList::default(), fastrand::Rng::with_seed(1));
        let (mut entries, mut linked) = (Vec::new(), Vec::new());
        for value in 0..5000 {
            match (rng.u8(0..4), rng.choice(entries.clone())) {
                (0, _) | (_, None) => {
                    entries.push((list.push(value), value));
                    linked.push(value);
                }
                (1, Some((key, value))) => {
                    assert_eq!(list.remove(key), (value, linked.contains(&value)));
                    entries.retain(|entry| entry.1 != value);
                    linked.retain(|&other| other != value);
                }
                (2, Some((key, value))) => {
                    assert_eq!(list.link(key), !linked.contains(&value));
                    linked.extend(Some(value).filter(|value| !linked.contains(value)));
                }
                _ => {
                    let oldest = (!linked.is_empty()).then(|| linked.remove(0));
                    assert_eq!(list.unlink_oldest().copied(), oldest);
                }
            }
        }
    }
}
