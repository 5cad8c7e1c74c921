//! The group commit: the writes that arrive during one commit share the next.

use super::bell::Bell;
use super::checkpointer::Checkpointer;
use super::order::Place;
use super::roster::Roster;
use super::watchers::Watchers;
use crate::storage::{Storage, Write};
use crate::{Compaction, Error};
use otus::sync::{self, Event, OneshotReceiver, OneshotSender, Permit, Semaphore};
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

type Reply = OneshotSender<Result<u64, Error>>;

struct Queued {
    /// `None` only asks for a reply once the writes before it are made.
    write: Option<Write>,
    reply: Reply,
    /// A large write keeps its room until it leaves the queue, even if its caller has gone.
    _room: Option<Permit>,
}

pub(super) struct Committer {
    context: Handle,
    clients: Handle,
    storage: Arc<Storage>,
    roster: Arc<Roster>,
    checkpointer: Checkpointer,
    queue: sync::Sender<Queued>,
    bell: Arc<Bell>,
    large_rooms: Semaphore,
    pub(super) watchers: Watchers,
    /// Ends its waits after each commit.
    pub(super) committed: Event,
    /// Set once the queue is closed and empty.
    finished: Event,
    writes: AtomicU64,
    commits: AtomicU64,
}

impl Committer {
    /// Commits on `context`, whose thread it blocks, for handlers that run on `clients`.
    pub(super) fn start(
        context: &Handle,
        clients: &Handle,
        storage: Arc<Storage>,
        roster: Arc<Roster>,
        checkpointer: Checkpointer,
    ) -> Arc<Self> {
        let (queue, queued) = sync::channel(QUEUED_WRITES);
        let this = Arc::new(Self {
            context: context.clone(),
            clients: clients.clone(),
            watchers: Watchers::new(storage.position().sequence()),
            storage,
            roster,
            checkpointer,
            queue,
            bell: Bell::new(clients.clone()),
            large_rooms: Semaphore::new(QUEUED_LARGE_WRITES),
            committed: Event::new(),
            finished: Event::new(),
            writes: AtomicU64::new(0),
            commits: AtomicU64::new(0),
        });
        context.spawn(this.clone().commit_groups(queued));
        context.spawn(this.clone().probe_disk());
        this
    }

    /// Succeeds once the write is durable, here and on the mirrors that are level. A drop withdraws
    /// it only if it is not yet queued.
    pub(super) async fn write(&self, place: Place<'_>, write: Write) -> Result<(), Error> {
        write.check()?;
        let replied = self.enqueue(&place, Some(write)).await?;
        drop(place);
        let sequence = replied.await.map_err(Error::internal)??;
        self.roster.confirmation(sequence).await
    }

    /// Waits until the writes of the connection that come before `place` have been made.
    pub(super) async fn flush(&self, place: &Place<'_>) -> Result<u64, Error> {
        self.enqueue(place, None).await?.await.map_err(Error::internal)?
    }

    async fn enqueue(
        &self,
        place: &Place<'_>,
        write: Option<Write>,
    ) -> Result<OneshotReceiver<Result<u64, Error>>, Error> {
        place.front().await;
        if self.roster.is_replaced() {
            return Err(Error::Replaced);
        }
        let _room = if write.as_ref().is_some_and(|write| write.memory() > SMALL_WRITE_BYTES) {
            Some(self.large_rooms.acquire().await.map_err(Error::internal)?)
        } else {
            None
        };
        let (reply, replied) = sync::oneshot();
        if let Err(full) = self.queue.try_send(Queued { write, reply, _room }) {
            self.queue.send(full.into_message()).await.map_err(|_| Error::Closing)?;
        }
        self.bell.ring_soon();
        Ok(replied)
    }

    /// Refuses new writes, and waits until the level mirrors have all the others. They could not
    /// confirm those once their connections are closing.
    pub(super) async fn finish(&self) -> Result<(), Error> {
        self.queue.close();
        self.bell.ring();
        self.finished.wait().await.map_err(Error::internal)?;
        self.roster.confirmation(self.storage.position().sequence()).await
    }

    /// Compacts between two commits. The log keeps the writes after `keep_after`, and those that
    /// a watcher has yet to see.
    pub(super) async fn compact(self: &Arc<Self>, keep_after: u64) -> Result<Compaction, Error> {
        let this = self.clone();
        let compacting = self
            .context
            .spawn(async move { this.storage.compact(keep_after.min(this.watchers.passed())) });
        let (bytes_before, bytes_after) = compacting.await.map_err(Error::internal)??;
        Ok(Compaction { bytes_before, bytes_after })
    }

    pub(super) fn writes(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    pub(super) fn commits(&self) -> u64 {
        self.commits.load(Relaxed)
    }

    async fn commit_groups(self: Arc<Self>, queued: sync::Receiver<Queued>) -> io::Result<()> {
        while let Some(first) = self.next(&queued).await? {
            let (mut writes, mut replies, mut flushes) = (Vec::new(), Vec::new(), Vec::new());
            for Queued { write, reply, .. } in gather(first, &queued) {
                if let Some(write) = write {
                    writes.push(write);
                    replies.push(reply);
                } else {
                    flushes.push(reply);
                }
            }
            let mut results = self.commit(&writes);
            results.resize(results.len() + flushes.len(), Ok(self.storage.position().sequence()));
            // One job wakes all the handlers, so their thread is woken once, and frees what it made.
            self.clients.post(move || {
                drop(writes);
                for (reply, result) in replies.into_iter().chain(flushes).zip(results) {
                    // A client may have left, so a reply that cannot be sent is no failure.
                    _ = reply.send(result);
                }
            });
        }
        self.finished.set();
        Ok(())
    }

    async fn next(&self, queued: &sync::Receiver<Queued>) -> io::Result<Option<Queued>> {
        loop {
            // Made before the look, so that no ring can fall between that and the wait.
            let rung = self.bell.wait();
            if !queued.is_empty() || queued.is_closed() {
                return queued.recv().await;
            }
            rung.await?;
        }
    }

    fn commit(&self, writes: &[Write]) -> Vec<Result<u64, Error>> {
        let results = self.storage.commit(writes);
        let made = results.iter().flatten().count() as u64;
        if made > 0 {
            self.writes.fetch_add(made, Relaxed);
            self.commits.fetch_add(1, Relaxed);
        }
        self.committed.pulse();
        self.watchers.announce(writes, self.storage.position().sequence());
        self.checkpointer.nudge();
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(error) = errors
            .find(|error| matches!(error, Error::DiskFull(_) | Error::Damaged(_) | Error::Io(_)))
        {
            tracing::error!("a commit failed: {error}");
        }
        results
    }

    /// Without this, a server that gets no writes because it is unhealthy would stay so.
    async fn probe_disk(self: Arc<Self>) {
        while time::sleep(&self.context, PROBE_PERIOD).await.is_ok() {
            self.storage.probe();
            self.checkpointer.nudge();
        }
    }
}

fn gather(first: Queued, queued: &sync::Receiver<Queued>) -> Vec<Queued> {
    let memory = |queued: &Queued| queued.write.as_ref().map_or(0, Write::memory);
    let mut bytes = memory(&first);
    let mut group = vec![first];
    while group.len() < GROUP_WRITES
        && bytes < GROUP_BYTES
        && let Ok(Some(next)) = queued.try_recv()
    {
        bytes += memory(&next);
        group.push(next);
    }
    group
}
