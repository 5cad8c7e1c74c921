//! The group commit: the writes that arrive during one commit share the next.

use crate::storage::{Storage, Write};
use crate::{Compaction, Error};
use otus::sync::{self, Event, OneshotSender};
use otus::{Executor, Handle, time};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Further writes wait in their handlers, and so in the end stop their connections being read.
const QUEUED_WRITES: usize = 64;

/// A group stops growing at either of these, which bounds how long its first write waits.
const GROUP_WRITES: usize = 4096;
const GROUP_BYTES: usize = 16 << 20;

/// How often a disk that is full or failing is tried again while nobody writes.
const PROBE_PERIOD: Duration = Duration::from_secs(1);

type Queued = (Write, OneshotSender<Result<u64, Error>>);

pub(super) struct Committer {
    context: Handle,
    storage: Arc<Storage>,
    queue: sync::Sender<Queued>,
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
        Self { context: context.clone(), storage, queue, tally }
    }

    /// Succeeds once the write is durable. A drop withdraws it only if it is not yet queued.
    pub(super) async fn write(&self, write: Write) -> Result<(), Error> {
        write.check()?;
        let (reply, replied) = sync::oneshot();
        self.queue.send((write, reply)).await.map_err(Error::internal)?;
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
        let (writes, replies): (Vec<_>, Vec<_>) = gather(first, &queued).into_iter().unzip();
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
    let mut bytes = first.0.size();
    let mut group = vec![first];
    while group.len() < GROUP_WRITES
        && bytes < GROUP_BYTES
        && let Ok(Some(next)) = queued.try_recv()
    {
        bytes += next.0.size();
        group.push(next);
    }
    group
}
