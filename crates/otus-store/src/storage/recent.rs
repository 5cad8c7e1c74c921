//! The records' recent versions, which are kept in memory until the tree has taken them.
//!
//! All snapshots share one table, to which the writer only adds. Each reads it as of its own last
//! write, so it sees neither later writes nor those that are still being logged.

use std::collections::{BTreeSet, HashMap};
use std::iter;
use std::ops::Bound;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// `None` if the record was deleted.
pub(super) type Value = Option<Arc<[u8]>>;

/// Clones are the same table. A reader holds its lock for one key at a time.
#[derive(Clone, Default)]
pub(super) struct Recent(Arc<RwLock<Table>>);

#[derive(Default)]
struct Table {
    /// Each key's newest place in `versions`.
    newest: HashMap<Arc<str>, usize>,
    /// The same keys. A search here costs several times as much, so only ranges make one.
    keys: BTreeSet<Arc<str>>,
    /// In the order of their writes.
    versions: Vec<Version>,
}

#[derive(Clone)]
pub(super) struct Version {
    pub(super) sequence: u64,
    pub(super) value: Value,
    /// The place of the key's version before this one.
    former: Option<usize>,
}

impl Recent {
    /// The version that a record had after the write `as_of`, if that is here.
    pub(super) fn get(&self, key: &str, as_of: u64) -> Option<Value> {
        Some(self.read().version(key, as_of)?.value.clone())
    }

    /// Each key from `start` up to `end`, which is left out, with its version after `as_of`.
    pub(super) fn range(
        &self,
        start: &str,
        end: Option<&str>,
        reverse: bool,
        as_of: u64,
    ) -> impl Iterator<Item = (Arc<str>, Version)> + use<'_> {
        let mut start = Bound::Included(Arc::from(start));
        let mut end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(Arc::from(end)));
        let next_key = move || {
            let table = self.read();
            let mut rest = table.keys.range::<Arc<str>, _>((start.as_ref(), end.as_ref()));
            let key = if reverse { rest.next_back() } else { rest.next() }?;
            *(if reverse { &mut end } else { &mut start }) = Bound::Excluded(key.clone());
            Some(table.version(key, as_of).map(|version| (key.clone(), version.clone())))
        };
        iter::from_fn(next_key).flatten()
    }

    /// Adds a version that is no older than any other. If the key had one here, this gives the
    /// length of its value.
    pub(super) fn add(&self, key: &str, sequence: u64, value: Value) -> Option<Option<usize>> {
        let Table { newest, keys, versions } = &mut *self.write();
        let former = match newest.get_mut(key) {
            Some(place) => Some(std::mem::replace(place, versions.len())),
            None => {
                let key = Arc::<str>::from(key);
                keys.insert(key.clone());
                newest.insert(key, versions.len())
            }
        };
        versions.push(Version { sequence, value, former });
        Some(versions[former?].value.as_deref().map(<[u8]>::len))
    }

    /// Removes the versions of the writes after `last`, which were planned and then not logged.
    pub(super) fn forget_after(&self, last: u64) {
        let Table { newest, keys, versions } = &mut *self.write();
        let kept = versions.partition_point(|version| version.sequence <= last);
        if kept < versions.len() {
            newest.retain(|_, place| {
                let mut places = iter::successors(Some(*place), |&it| versions[it].former);
                places.find(|&it| it < kept).map(|found| *place = found).is_some()
            });
            keys.retain(|key| newest.contains_key(key));
            versions.truncate(kept);
        }
    }

    /// A new table, of what the writes after `after` and up to `last` have left.
    pub(super) fn between(&self, after: u64, last: u64) -> Self {
        let table = self.read();
        let versions = table.newest.keys().filter_map(|key| Some((key, table.version(key, last)?)));
        let mut newer = Vec::from_iter(versions.filter(|(_, version)| version.sequence > after));
        newer.sort_unstable_by_key(|(_, version)| version.sequence);
        let new = Self::default();
        for (key, version) in newer {
            new.add(key, version.sequence, version.value.clone());
        }
        new
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn version(&self, key: &str, as_of: u64) -> Option<&Version> {
        let newest = &self.versions[*self.newest.get(key)?];
        iter::successors(Some(newest), |version| Some(&self.versions[version.former?]))
            .find(|version| version.sequence <= as_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(recent: &Recent, reverse: bool, as_of: u64) -> Vec<(String, Value)> {
        let range = recent.range("", None, reverse, as_of);
        range.map(|(key, version)| (key.to_string(), version.value)).collect()
    }

    #[test]
    fn each_snapshot_reads_its_own_write_whatever_is_added_forgotten_or_pruned() {
        let mut random = fastrand::Rng::with_seed(1);
        let (recent, mut history) = (Recent::default(), vec![BTreeSet::new()]);
        for _ in 0..500 {
            let (key, mut now) = (random.u8(..20).to_string(), history[history.len() - 1].clone());
            let value = random.bool().then(|| vec![0; random.usize(..9)].into());
            let former = now.extract_if(.., |(own, _): &(_, Value)| *own == key).next();
            let former_len = recent.add(&key, history.len() as u64, value.clone());
            assert_eq!(former_len, former.map(|(_, value)| value.map(|it| it.len())));
            now.insert((key, value));
            history.push(now);
            if random.u8(..10) == 0 {
                history.truncate(history.len().saturating_sub(random.usize(..5)).max(1));
                recent.forget_after(history.len() as u64 - 1);
            }
        }
        for (as_of, records) in (0..).zip(&history) {
            assert!(all(&recent, false, as_of).iter().eq(records));
            assert!(all(&recent, true, as_of).iter().eq(records.iter().rev()));
            assert!(all(&recent.between(0, as_of), false, u64::MAX).iter().eq(records));
            assert!(all(&recent.between(as_of, as_of), false, u64::MAX).is_empty());
        }
    }
}
