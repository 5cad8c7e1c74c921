//! The primary's half of mirroring. It only answers requests, and queues nothing for a mirror, so a
//! slow one never holds it up.

use crate::storage::{CopySource, Position, Storage, Update};
use crate::{Error, MirrorLag};
use otus::FutureExt;
use otus::scope::Timed;
use otus::sync::Event;
use otus::{Executor, Handle, Task, time};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// A mirror that has everything is told so after this long, and so knows that its primary lives.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long the snapshot of a full copy is kept for a mirror that has stopped asking.
const COPY_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Sender {
    context: Handle,
    storage: Arc<Storage>,
    committed: Event,
    mirrors: Mutex<Vec<Weak<Progress>>>,
}

/// What a mirror last said that it has. Its connection owns this.
pub(super) struct Progress {
    address: SocketAddr,
    position: Mutex<Position>,
    source: Mutex<CopySource>,
    updates: AtomicU64,
}

impl Sender {
    pub(super) fn new(context: Handle, storage: Arc<Storage>, committed: Event) -> Self {
        Self { context, storage, committed, mirrors: Mutex::default() }
    }

    /// Lists a mirror for as long as the result lives.
    pub(super) fn enrol(&self, address: SocketAddr) -> Arc<Progress> {
        tracing::info!(peer = %address, "a mirror has connected");
        let progress = Arc::new(Progress {
            address,
            position: Mutex::default(),
            source: Mutex::default(),
            updates: AtomicU64::new(0),
        });
        let mut mirrors = self.mirrors.lock().unwrap();
        mirrors.retain(|mirror| mirror.strong_count() > 0);
        mirrors.push(Arc::downgrade(&progress));
        progress
    }

    /// Makes the update that follows `position`, first waiting a while for a write if it is empty.
    pub(super) fn next_update(
        &self,
        progress: &Arc<Progress>,
        position: Position,
    ) -> Task<Result<Update, Error>> {
        progress.position.lock().unwrap().clone_from(&position);
        // Made before looking, so that no commit can fall between the look and the wait.
        let committed = self.committed.wait();
        let (context, storage, progress) =
            (self.context.clone(), self.storage.clone(), progress.clone());
        self.context.spawn(async move {
            let update = make_update(&context, &storage, &progress, &position)?;
            if !update.is_empty() {
                return Ok(update);
            }
            match committed.within(HEARTBEAT).await.map_err(Error::internal)? {
                Timed::Done(()) => make_update(&context, &storage, &progress, &position),
                Timed::Expired(_) => Ok(update),
            }
        })
    }

    /// The last write that every connected mirror has.
    pub(super) fn confirmed(&self) -> u64 {
        let mirrors = self.mirrors.lock().unwrap();
        let mirrors = mirrors.iter().filter_map(Weak::upgrade);
        mirrors.map(|mirror| mirror.position.lock().unwrap().sequence()).min().unwrap_or(u64::MAX)
    }

    /// How far each mirror is behind the write numbered `sequence`.
    pub(super) fn lags(&self, sequence: u64) -> Vec<MirrorLag> {
        let mirrors = self.mirrors.lock().unwrap();
        let lags = mirrors.iter().filter_map(Weak::upgrade).map(|mirror| {
            let position = mirror.position.lock().unwrap();
            MirrorLag {
                address: mirror.address.to_string(),
                lag: sequence.saturating_sub(position.sequence()),
                copying: position.is_copying(),
            }
        });
        lags.collect()
    }
}

fn make_update(
    context: &Handle,
    storage: &Storage,
    progress: &Arc<Progress>,
    position: &Position,
) -> Result<Update, Error> {
    let mut source = progress.source.lock().unwrap();
    let update = storage.next_update(position, storage.options().update_bytes, &mut source)?;
    let number = progress.updates.fetch_add(1, Relaxed) + 1;
    if source.holds_snapshot() {
        let (pause, progress) = (time::sleep(context, COPY_PATIENCE), Arc::downgrade(progress));
        context.spawn(async move {
            _ = pause.await;
            if let Some(progress) = progress.upgrade()
                && progress.updates.load(Relaxed) == number
            {
                *progress.source.lock().unwrap() = CopySource::default();
            }
        });
    }
    Ok(update)
}
