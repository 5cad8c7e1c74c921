//! The group commit: the writes that arrive during one commit share the next.

use crate::storage::{Storage, Write};
use crate::{Compaction, Error};
use otus::sync::{self, Event, OneshotSender, Permit, Semaphore};
use otus::{Executor, Handle, time};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Further writes wait in their handlers, and so in the end stop their connections being read. A
/// write that waits there may miss a commit, so the queue has room for a whole group of small ones.
const QUEUED_WRITES: usize = GROUP_WRITES;
const QUEUED_LARGE_WRITES: usize = 64;
const SMALL_WRITE_BYTES: usize = GROUP_BYTES / GROUP_WRITES;

/// A group stops growing at either of these, which bounds how long its first write waits.
const GROUP_WRITES: usize = 4096;
const GROUP_BYTES: usize = 16 << 20;

/// How often a disk that is full or failing is tried again while nobody writes.
const PROBE_PERIOD: Duration = Duration::from_secs(1);

struct Queued {
    write: Write,
    reply: OneshotSender<Result<u64, Error>>,
    /// A large write keeps its place until it leaves the queue, even if its caller has gone.
    _place: Option<Permit>,
}

pub(super) struct Committer {
    context: Handle,
    storage: Arc<Storage>,
    queue: sync::Sender<Queued>,
    large_places: Semaphore,
    tally: Arc<Tally>,
}

#[derive(Default)]
struct Tally {
    writes: AtomicU64,
    commits: AtomicU64,
    committed: Event,
}

impl Committer {
    /// Commits on `context`, whose thread it blocks.
    pub(super) fn start(context: &Handle, storage: Arc<Storage>) -> Self {
        let (queue, queued) = sync::channel(QUEUED_WRITES);
        let tally = Arc::<Tally>::default();
        context.spawn(commit_groups(storage.clone(), queued, tally.clone()));
        context.spawn(probe_disk(context.clone(), storage.clone()));
        let large_places = Semaphore::new(QUEUED_LARGE_WRITES);
        Self { context: context.clone(), storage, queue, large_places, tally }
    }

    /// Succeeds once the write is durable. A drop withdraws it only if it is not yet queued.
    pub(super) async fn write(&self, write: Write) -> Result<(), Error> {
        write.check()?;
        let _place = if write.memory() > SMALL_WRITE_BYTES {
            Some(self.large_places.acquire().await.map_err(Error::internal)?)
        } else {
            None
        };
        let (reply, replied) = sync::oneshot();
        self.queue.send(Queued { write, reply, _place }).await.map_err(Error::internal)?;
        replied.await.map_err(Error::internal)?.map(|_sequence| ())
    }

    /// Compacts between two commits. The log keeps the writes after `keep_after`.
    pub(super) async fn compact(&self, keep_after: u64) -> Result<Compaction, Error> {
        let storage = self.storage.clone();
        let compacting = self.context.spawn(async move { storage.compact(keep_after) });
        let (bytes_before, bytes_after) = compacting.await.map_err(Error::internal)??;
        Ok(Compaction { bytes_before, bytes_after })
    }

    /// An event that ends its waits after each commit.
    pub(super) fn announcements(&self) -> Event {
        self.tally.committed.clone()
    }

    pub(super) fn writes(&self) -> u64 {
        self.tally.writes.load(Relaxed)
    }

    pub(super) fn commits(&self) -> u64 {
        self.tally.commits.load(Relaxed)
    }
}

async fn commit_groups(
    storage: Arc<Storage>,
    queued: sync::Receiver<Queued>,
    tally: Arc<Tally>,
) -> io::Result<()> {
    while let Some(first) = queued.recv().await? {
        let group = gather(first, &queued).into_iter();
        let (writes, replies): (Vec<_>, Vec<_>) =
            group.map(|next| (next.write, next.reply)).unzip();
        let results = storage.commit(writes);
        let made = results.iter().flatten().count() as u64;
        if made > 0 {
            tally.writes.fetch_add(made, Relaxed);
            tally.commits.fetch_add(1, Relaxed);
        }
        // Even a write that is reported as failed may have become durable.
        tally.committed.set();
        tally.committed.reset();
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(error) = errors
            .find(|error| matches!(error, Error::DiskFull(_) | Error::Damaged(_) | Error::Io(_)))
        {
            tracing::error!("a commit failed: {error}");
        }
        for (reply, result) in replies.into_iter().zip(results) {
            // The client may have left.
            _ = reply.send(result);
        }
    }
    Ok(())
}

/// Without this, a server that gets no writes because it is unhealthy would stay so.
async fn probe_disk(context: Handle, storage: Arc<Storage>) {
    while time::sleep(&context, PROBE_PERIOD).await.is_ok() {
        storage.probe();
    }
}

fn gather(first: Queued, queued: &sync::Receiver<Queued>) -> Vec<Queued> {
    let mut bytes = first.write.memory();
    let mut group = vec![first];
    while group.len() < GROUP_WRITES
        && bytes < GROUP_BYTES
        && let Ok(Some(next)) = queued.try_recv()
    {
        bytes += next.write.memory();
        group.push(next);
    }
    group
}
