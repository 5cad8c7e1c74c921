//! A hierarchical timing wheel on nanoseconds: arming and cancelling take constant time, and no
//! deadline is rounded.
//!
//! An entry sits at the level of the highest six-bit digit in which its deadline differs from
//! `elapsed`. Each slot remembers the earliest deadline put in it, so a sleeper wakes when a timer
//! is due rather than each time a slot must be split.

use super::NEVER;
use super::trim::Trimmer;
use crate::base::table::Table;

const BITS: u32 = 6;
const SLOTS: usize = 1 << BITS;
const LEVELS: usize = u64::BITS.div_ceil(BITS) as usize;
const NONE: u32 = u32::MAX;
const UNLINKED: u16 = u16::MAX;

pub(super) struct Wheel<T> {
    entries: Table<Entry<T>>,
    slots: Box<[Slot; LEVELS * SLOTS]>,
    occupied: [u64; LEVELS],
    elapsed: u64,
}

struct Entry<T> {
    value: T,
    deadline: u64,
    previous: u32,
    next: u32,
    slot: u16,
}

#[derive(Clone, Copy)]
struct Slot {
    first: u32,
    last: u32,
    /// A lower bound, since entries may have left.
    earliest: u64,
}

const EMPTY: Slot = Slot { first: NONE, last: NONE, earliest: NEVER };

impl<T> Wheel<T> {
    pub(super) fn new() -> Self {
        Self {
            entries: Table::default(),
            slots: Box::new([EMPTY; _]),
            occupied: [0; _],
            elapsed: 0,
        }
    }

    /// Adds an entry that is not linked yet.
    #[inline]
    pub(super) fn insert(&mut self, deadline: u64, value: T) -> u32 {
        self.entries.insert(Entry { value, deadline, previous: NONE, next: NONE, slot: UNLINKED })
    }

    #[inline]
    pub(super) fn remove(&mut self, key: u32, trimmer: &Trimmer) -> T {
        trimmer.note_table(&self.entries);
        self.unlink(key);
        self.entries.remove(key).value
    }

    #[inline]
    pub(super) fn value(&mut self, key: u32) -> &mut T {
        &mut self.entries[key].value
    }

    /// Frees the room of entries that are gone, as far as the keys of the others allow.
    pub(super) fn shrink(&mut self) {
        self.entries.shrink();
    }

    pub(super) fn keys(&self) -> Vec<u32> {
        self.entries.iter().map(|(key, _)| key).collect()
    }

    #[inline]
    pub(super) fn link(&mut self, key: u32) {
        let entry = &mut self.entries[key];
        let deadline = entry.deadline.max(self.elapsed);
        let level = ((deadline ^ self.elapsed) | 1).ilog2() / BITS;
        let digit = (deadline >> (level * BITS)) as usize % SLOTS;
        let index = level as usize * SLOTS + digit;
        let slot = &mut self.slots[index];
        (entry.slot, entry.previous, entry.next) = (index as u16, slot.last, NONE);
        slot.earliest = slot.earliest.min(deadline);
        match std::mem::replace(&mut slot.last, key) {
            NONE => slot.first = key,
            last => self.entries[last].next = key,
        }
        self.occupied[level as usize] |= 1 << digit;
    }

    #[inline]
    pub(super) fn unlink(&mut self, key: u32) {
        let Entry { previous, next, slot, .. } = self.entries[key];
        if slot == UNLINKED {
            return;
        }
        self.entries[key].slot = UNLINKED;
        let index = usize::from(slot);
        match previous {
            NONE => self.slots[index].first = next,
            _ => self.entries[previous].next = next,
        }
        match next {
            NONE => self.slots[index].last = previous,
            _ => self.entries[next].previous = previous,
        }
        if self.slots[index].first == NONE {
            self.clear(index);
        }
    }

    fn clear(&mut self, index: usize) {
        self.slots[index] = EMPTY;
        self.occupied[index / SLOTS] &= !(1 << (index % SLOTS));
    }

    fn first_slot(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some(level * SLOTS + self.occupied[level].trailing_zeros() as usize)
    }

    /// No linked entry is due before this.
    pub(super) fn next(&self) -> u64 {
        self.first_slot().map_or(NEVER, |index| self.slots[index].earliest)
    }

    /// Unlinks and returns the earliest entry, if it is due at `now`.
    pub(super) fn pop_due(&mut self, now: u64) -> Option<u32> {
        loop {
            let index = self.first_slot()?;
            let Slot { first, earliest, .. } = self.slots[index];
            if earliest > now {
                return None;
            }
            self.elapsed = earliest;
            if index < SLOTS {
                self.unlink(first);
                return Some(first);
            }
            // `elapsed` now lies within this slot, so its entries all move to lower levels.
            self.clear(index);
            let mut key = first;
            while key != NONE {
                let next = self.entries[key].next;
                self.link(key);
                key = next;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn entries_come_out_in_order_and_neither_early_nor_late() {
        let trimmer = Trimmer::new(Default::default());
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut wheel, mut model, mut now) = (Wheel::new(), BTreeMap::new(), 0u64);
            for serial in 0..2000 {
                let span = random.u64(..) >> random.u32(14..64);
                match random.u8(0..4) {
                    0 | 1 => {
                        let key = wheel.insert(now + span, serial);
                        wheel.link(key);
                        model.insert((now + span, serial), key);
                    }
                    2 => {
                        if let Some((&id, &key)) = model.range((now + span, 0)..).next() {
                            assert_eq!(wheel.remove(key, &trimmer), id.1, "seed {seed}");
                            model.remove(&id);
                        }
                    }
                    _ => {
                        now += span;
                        while let Some(key) = wheel.pop_due(now) {
                            let ((deadline, serial), _) = model.pop_first().unwrap();
                            assert_eq!(wheel.remove(key, &trimmer), serial, "seed {seed}");
                            assert!(deadline <= now, "seed {seed}");
                        }
                        assert!(wheel.next() > now, "seed {seed}");
                    }
                }
                assert!(
                    model.keys().next().is_none_or(|first| wheel.next() <= first.0),
                    "seed {seed}"
                );
            }
        }
    }
}
