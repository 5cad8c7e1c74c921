//! A watch for C, which resumes by itself after a lost connection.

use super::arguments::{EDIT_DELETE, EDIT_PUT, Out, Text, given, terminated, timeout};
use super::connection::Connection;
use super::status::{CONNECTION, Failure, NO_CHANGE, status};
use crate::{BlockingClient, BlockingItems, CallError, Edit, Error, WatchEvent, WatchPosition};
use std::ffi::c_int;
use std::ptr;
use std::time::{Duration, Instant};

const FROM_NOW: u64 = u64::MAX;

/// A live server sends an event every few seconds, even if nothing changes.
const SILENCE: Duration = Duration::from_secs(30);

type Events = BlockingItems<WatchEvent, Error>;

/// `otus_store_change`.
#[repr(C)]
struct Change {
    kind: c_int,
    key: *const u8,
    key_size: usize,
    value: *const u8,
    size: usize,
}

struct Watch {
    connection: Connection,
    prefix: String,
    position: WatchPosition,
    /// `None` after a failure.
    events: Option<Events>,
    /// The time spent waiting since the last event.
    silence: Duration,
    /// What the caller was last given, and the bytes that it points to.
    changes: Vec<Change>,
    texts: Vec<Box<[u8]>>,
}

/// Starts a watch, and waits for its first event, which says where it starts.
fn start(
    connection: &Connection,
    call: impl Fn(&BlockingClient) -> Events,
) -> Result<(Events, WatchEvent), Failure> {
    connection.read(|client| {
        let mut events = call(client);
        let first = events.next().unwrap_or(Err(CallError::Service(Error::Closing)))?;
        Ok((events, first))
    })
}

impl Watch {
    fn open(
        store: Option<&Connection>,
        prefix: Text,
        watch: Out<Option<Box<Self>>>,
        call: impl Fn(&BlockingClient, &str) -> Events,
    ) -> Result<(), Failure> {
        let watch = given("watch", watch)?.write(None);
        let (connection, prefix) = (given("store", store)?, prefix.get("prefix")?);
        let (events, first) = start(connection, |client| call(client, prefix))?;
        *watch = Some(Box::new(Self {
            connection: connection.clone(),
            prefix: prefix.into(),
            position: first.position(),
            events: Some(events),
            silence: Duration::ZERO,
            changes: Vec::new(),
            texts: Vec::new(),
        }));
        Ok(())
    }

    fn resume(&self) -> Result<Events, Failure> {
        Ok(start(&self.connection, |client| client.resume_watch(&self.prefix, self.position))?.0)
    }

    fn next(&mut self, timeout: Duration) -> Result<Vec<Edit>, Failure> {
        let started = Instant::now();
        loop {
            let mut events = match self.events.take() {
                Some(events) => events,
                None => self.resume()?,
            };
            let time_left = timeout.saturating_sub(started.elapsed());
            // Even a caller who will not wait must be given what has arrived.
            let wait =
                time_left.min(SILENCE.saturating_sub(self.silence)).max(Duration::from_millis(1));
            match events.next_within(wait).unwrap_or(Err(CallError::Service(Error::Closing))) {
                Ok(event) => {
                    self.events = Some(events);
                    self.position = event.position();
                    self.silence = Duration::ZERO;
                    if !event.edits.is_empty() {
                        return Ok(event.edits);
                    }
                    continue;
                }
                Err(CallError::TimedOut) if self.silence + wait < SILENCE => {
                    self.events = Some(events);
                    self.silence += wait;
                }
                Err(error) => {
                    let failure = Failure::from(error);
                    if failure.0 != CONNECTION {
                        return Err(failure);
                    }
                    self.connection.disconnect();
                    self.silence = Duration::ZERO;
                }
            }
            if started.elapsed() >= timeout {
                return Err(Failure(NO_CHANGE, "no change came in time".into()));
            }
        }
    }

    fn lend(&mut self, edits: Vec<Edit>) {
        self.texts.clear();
        let mut keep = |bytes: &[u8]| {
            self.texts.push(terminated(bytes));
            (self.texts[self.texts.len() - 1].as_ptr(), bytes.len())
        };
        let changes = edits.iter().map(|edit| {
            let (key, key_size) = keep(edit.key().as_bytes());
            let (kind, (value, size)) = match edit {
                Edit::Put { value, .. } => (EDIT_PUT, keep(value)),
                Edit::Delete { .. } => (EDIT_DELETE, (ptr::null(), 0)),
            };
            Change { kind, key, key_size, value, size }
        });
        self.changes = changes.collect();
    }
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_open(
    store: Option<&Connection>,
    prefix: Text,
    after: u64,
    watch: Out<Option<Box<Watch>>>,
) -> c_int {
    let after = (after != FROM_NOW).then_some(after);
    status(|| Watch::open(store, prefix, watch, |client, prefix| client.watch(prefix, after)))
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_resume(
    store: Option<&Connection>,
    prefix: Text,
    after: WatchPosition,
    watch: Out<Option<Box<Watch>>>,
) -> c_int {
    status(|| {
        Watch::open(store, prefix, watch, |client, prefix| client.resume_watch(prefix, after))
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_next(
    watch: Option<&mut Watch>,
    timeout_ms: u32,
    changes: Out<*const Change>,
    count: Out<usize>,
) -> c_int {
    status(|| {
        let changes = changes.map(|changes| changes.write(ptr::null()));
        let count = given("count", count)?.write(0);
        let (changes, watch) = (given("changes", changes)?, given("watch", watch)?);
        let edits = watch.next(timeout(timeout_ms))?;
        watch.lend(edits);
        (*changes, *count) = (watch.changes.as_ptr(), watch.changes.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_sequence(watch: Option<&Watch>) -> u64 {
    watch.map_or(0, |watch| watch.position.sequence)
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_position(watch: Option<&Watch>) -> WatchPosition {
    watch.map_or(WatchPosition { sequence: 0, run: 0 }, |watch| watch.position)
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_watch_close(watch: Option<Box<Watch>>) {
    drop(watch);
}
