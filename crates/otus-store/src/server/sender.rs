//! The primary's half of mirroring. It only answers requests, and queues nothing for a mirror, so a
//! slow one costs it nothing.

use crate::storage::{Position, Storage, UPDATE_BYTES, Update};
use crate::{Error, MirrorLag};
use otus::sync::Event;
use otus::{Executor, FutureExt, Handle, Task};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// A mirror that has everything is told so after this long, and so knows that its primary lives.
const HEARTBEAT: Duration = Duration::from_secs(1);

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
}

impl Sender {
    pub(super) fn new(context: Handle, storage: Arc<Storage>, committed: Event) -> Self {
        Self { context, storage, committed, mirrors: Mutex::default() }
    }

    /// Lists a mirror for as long as the result lives.
    pub(super) fn enrol(&self, address: SocketAddr) -> Arc<Progress> {
        tracing::info!(peer = %address, "a mirror has connected");
        let progress = Arc::new(Progress { address, position: Mutex::default() });
        let mut mirrors = self.mirrors.lock().unwrap();
        mirrors.retain(|mirror| mirror.strong_count() > 0);
        mirrors.push(Arc::downgrade(&progress));
        progress
    }

    /// Makes the update that follows `position`, first waiting a while for a write if it is empty.
    pub(super) fn next_update(
        &self,
        progress: &Progress,
        position: Position,
    ) -> Task<Result<Update, Error>> {
        progress.position.lock().unwrap().clone_from(&position);
        // Made before looking, so that no commit can fall between the look and the wait.
        let committed = self.committed.wait();
        let storage = self.storage.clone();
        self.context.spawn(async move {
            let update = storage.update_for(&position, UPDATE_BYTES)?;
            if update.is_empty() && committed.cancel_after(HEARTBEAT).await.is_ok() {
                return storage.update_for(&position, UPDATE_BYTES);
            }
            Ok(update)
        })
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
