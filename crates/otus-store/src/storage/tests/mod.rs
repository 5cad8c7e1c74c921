//! Tests of the storage, and what they share.

mod backup;
mod checkpoints;
mod damage;
mod disk;
mod faults;
mod fixtures;
mod folder;
mod interruptions;
mod listing;
mod mirror;
mod promotion;
mod records;
mod space;
mod users;

use super::{CopySource, Options, PasswordHash, Position, Storage, Update, Write};
use crate::{Edit, Error, ListRequest, Role};
use disk::Disk;
use std::collections::BTreeMap;

type Records = BTreeMap<String, Vec<u8>>;

/// The exchange at its simplest, with no snapshot kept and no runs told.
impl Storage {
    fn update_for(&self, position: &Position, bytes: usize) -> Result<Update, Error> {
        self.next_update(position, bytes, &mut CopySource::default())
    }

    fn apply(&self, update: &Update) -> Result<(), Error> {
        self.apply_with(update, None)
    }
}

fn primary() -> Storage {
    Disk::default().open(&Options::default())
}

fn as_mirror() -> Options {
    Options { mirror: true, ..Options::default() }
}

/// With a log that is cut to `log_bytes` as exactly as its segments allow.
fn short_log(log_bytes: u64) -> Options {
    Options { log_bytes, min_checkpoint_bytes: 0, reserve_bytes: 0, ..Options::default() }
}

/// Each read goes to the disk.
fn uncached() -> Options {
    Options { cache_bytes: 0, ..Options::default() }
}

fn put(key: &str, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.into(), value: value.into() }
}

fn delete(key: &str) -> Write {
    Write::Delete { key: key.into() }
}

fn put_edit(key: &str, value: impl Into<Vec<u8>>) -> Edit {
    Edit::Put { key: key.into(), value: value.into() }
}

/// Adds a user who cannot log in, which saves the time of hashing.
fn add_user(name: &str, role: Role) -> Write {
    Write::AddUser { name: name.into(), role, hash: PasswordHash(super::password::DECOY.into()) }
}

fn add_user_with(name: &str, role: Role, password: &str) -> Write {
    Write::AddUser { name: name.into(), role, hash: hash_of(password).unwrap() }
}

fn hash_of(password: &str) -> Result<PasswordHash, Error> {
    primary().hash(password)
}

fn write(storage: &Storage, write: Write) -> Result<u64, Error> {
    commit(storage, [write]).remove(0)
}

/// Also does what a server's checkpointer does.
fn commit(storage: &Storage, writes: impl AsRef<[Write]>) -> Vec<Result<u64, Error>> {
    let results = storage.commit(writes);
    if storage.is_checkpoint_due() {
        _ = storage.checkpoint();
    }
    results
}

fn write_all(storage: &Storage, writes: impl IntoIterator<Item = Write>) {
    for result in commit(storage, Vec::from_iter(writes)) {
        result.unwrap();
    }
}

/// The names on each page of a listing.
fn pages(storage: &Storage, mut request: ListRequest) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    loop {
        let page = storage.list(&request).unwrap();
        pages.push(page.entries.iter().map(|entry| entry.name().to_owned()).collect());
        let Some(next) = page.next else { return pages };
        assert!(next > request.start, "the listing does not advance");
        request.start = next;
    }
}

fn records(storage: &Storage) -> Records {
    let keys = pages(storage, ListRequest { recursive: true, ..ListRequest::new("") }).concat();
    keys.into_iter().map(|key| (key.clone(), storage.get(&key).unwrap())).collect()
}

/// One exchange between a mirror and its primary.
fn pull(mirror: &Storage, primary: &Storage, bytes: usize) -> Update {
    let update = primary.update_for(&mirror.position(), bytes).unwrap();
    mirror.apply(&update).unwrap();
    update
}

/// Pulls until the two agree, and returns the updates that it took.
fn catch_up(mirror: &Storage, primary: &Storage, bytes: usize) -> Vec<Update> {
    let updates = (0..1000).map(|_| pull(mirror, primary, bytes));
    let updates = updates.take_while(|update| !update.is_empty()).collect();
    assert_eq!(mirror.position(), primary.position());
    assert!(records(mirror) == records(primary), "the records differ");
    assert_eq!(mirror.users(), primary.users());
    updates
}
