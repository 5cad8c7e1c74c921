//! The primary's half of mirroring. It only answers requests, and queues nothing for a mirror. A
//! request for the next update is also the mirror's word that it has the last one on its disk.

use super::roster::{Roster, TICKS_IN_TIMEOUT};
use crate::storage::{CopySource, KnownMirror, MirrorId, Position, Storage, Update};
use crate::{Error, MirrorLag};
use otus::FutureExt;
use otus::scope::Timed;
use otus::sync::Event;
use otus::{Executor, Handle, time};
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
    roster: Arc<Roster>,
    committed: Event,
    heartbeat: Duration,
    connected: Mutex<Vec<Weak<Progress>>>,
}

/// What a mirror last said that it has. Its connection owns this.
pub(super) struct Progress {
    /// `None` for a mirror that asks for updates without joining. No write waits for it.
    id: Option<MirrorId>,
    address: String,
    position: Mutex<Position>,
    /// The primary's last write when it made the last update.
    offered: AtomicU64,
    source: Mutex<CopySource>,
    requests: AtomicU64,
    updates: AtomicU64,
}

impl Drop for Progress {
    fn drop(&mut self) {
        tracing::warn!("the mirror at {} has disconnected", self.address);
    }
}

impl Sender {
    /// Works on `context`, whose thread it blocks. A mirror may be silent for `timeout`.
    pub(super) fn start(
        context: Handle,
        storage: Arc<Storage>,
        roster: Arc<Roster>,
        committed: Event,
        timeout: Duration,
    ) -> Arc<Self> {
        let (heartbeat, connected) = (HEARTBEAT.min(timeout / 4), Mutex::default());
        let this = Arc::new(Self { context, storage, roster, committed, heartbeat, connected });
        let sender = this.clone();
        this.context.spawn(async move {
            while time::sleep(&sender.context, timeout / TICKS_IN_TIMEOUT).await.is_ok() {
                sender.roster.tick(|id| sender.connection_of(id).is_none());
            }
        });
        this
    }

    /// Lists a mirror as connected for as long as the result lives.
    pub(super) fn connect(&self, id: Option<MirrorId>, address: String) -> Arc<Progress> {
        tracing::info!("the mirror at {address} has connected");
        let progress = Arc::new(Progress {
            id,
            address,
            position: Mutex::default(),
            offered: AtomicU64::new(u64::MAX),
            source: Mutex::default(),
            requests: AtomicU64::new(0),
            updates: AtomicU64::new(0),
        });
        let mut connected = self.connected.lock().unwrap();
        connected.retain(|mirror| mirror.strong_count() > 0);
        connected.push(Arc::downgrade(&progress));
        progress
    }

    pub(super) async fn join(
        self: &Arc<Self>,
        id: MirrorId,
        known: KnownMirror,
    ) -> Result<(), Error> {
        self.run(move |this| async move {
            this.storage.check_primary()?;
            this.roster.join(id, known, |other| this.connection_of(other).is_none())
        })
        .await
    }

    pub(super) async fn forget(self: &Arc<Self>, address: String) -> Result<(), Error> {
        self.run(move |this| async move {
            this.storage.check_primary()?;
            this.roster.forget(&address)
        })
        .await
    }

    /// Steps down in favour of the mirror `id`, unless that goes on following. Then it was only a
    /// copy of its folder that was promoted, as in a drill.
    pub(super) async fn step_down(self: &Arc<Self>, id: MirrorId) -> Result<(), Error> {
        if !self.storage.notes().mirrors.contains_key(&id) {
            return Err(Error::NotLoggedIn);
        }
        let requests = || self.connection_of(id).map(|mirror| mirror.requests.load(Relaxed));
        if let Some(before) = requests() {
            time::sleep(&self.context, 3 * self.heartbeat).await.map_err(Error::internal)?;
            // One of them may have been on its way when the mirror stopped.
            if requests().is_some_and(|after| after > before + 1) {
                return Err(Error::Interrupted("that mirror is still following".into()));
            }
        }
        self.run(|this| async move { this.roster.step_down() }).await
    }

    /// Makes the update that follows `position`, first waiting a while for a write if it is empty.
    pub(super) async fn next_update(
        self: &Arc<Self>,
        progress: &Arc<Progress>,
        position: Position,
    ) -> Result<Update, Error> {
        // The task outlives a lost connection, which must not seem to be there meanwhile.
        let progress = Arc::downgrade(progress);
        self.run(move |this| async move {
            let connection = || progress.upgrade().ok_or(Error::Closing);
            this.hear(&*connection()?, &position)?;
            // Made before looking, so that no commit can fall between the look and the wait.
            let committed = this.committed.wait();
            let update = this.make_update(&connection()?, &position)?;
            if !update.is_empty() {
                return Ok(update);
            }
            match committed.within(this.heartbeat).await.map_err(Error::internal)? {
                Timed::Done(()) => this.make_update(&connection()?, &position),
                Timed::Expired(_) => Ok(update),
            }
        })
        .await
    }

    /// The last write that every connected mirror has.
    pub(super) fn confirmed(&self) -> u64 {
        let sequences =
            self.connections().into_iter().map(|it| it.position.lock().unwrap().sequence());
        sequences.min().unwrap_or(u64::MAX)
    }

    /// How far each mirror is behind the write numbered `sequence`.
    pub(super) fn lags(&self, sequence: u64) -> Vec<MirrorLag> {
        let connected = self.connections().into_iter().map(|mirror| {
            let position = mirror.position.lock().unwrap();
            MirrorLag {
                address: mirror.address.clone(),
                lag: sequence.saturating_sub(position.sequence()),
                copying: position.is_copying(),
            }
        });
        let gone =
            self.roster.list().into_iter().filter(|(id, ..)| self.connection_of(*id).is_none());
        let gone = gone.map(|(_, address, last)| MirrorLag {
            address,
            lag: sequence.saturating_sub(last),
            copying: false,
        });
        connected.chain(gone).collect()
    }

    fn hear(&self, progress: &Progress, position: &Position) -> Result<(), Error> {
        progress.requests.fetch_add(1, Relaxed);
        self.storage.check_follower(position)?;
        if let Some(id) = progress.id
            && !position.is_copying()
        {
            self.roster.hear(id, position.sequence(), progress.offered.load(Relaxed));
        }
        progress.position.lock().unwrap().clone_from(position);
        Ok(())
    }

    fn make_update(&self, progress: &Arc<Progress>, position: &Position) -> Result<Update, Error> {
        let (mut source, bytes) =
            (progress.source.lock().unwrap(), self.storage.options().update_bytes);
        let update = self.storage.next_update(position, bytes, &mut source)?;
        progress.offered.store(update.primary_sequence(), Relaxed);
        let number = progress.updates.fetch_add(1, Relaxed) + 1;
        if source.holds_snapshot() {
            let pause = time::sleep(&self.context, COPY_PATIENCE);
            let progress = Arc::downgrade(progress);
            self.context.spawn(async move {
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

    fn connections(&self) -> Vec<Arc<Progress>> {
        self.connected.lock().unwrap().iter().filter_map(Weak::upgrade).collect()
    }

    fn connection_of(&self, id: MirrorId) -> Option<Arc<Progress>> {
        self.connections().into_iter().rfind(|mirror| mirror.id == Some(id))
    }

    /// Does `work` on the sender's thread.
    async fn run<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, Error> {
        self.context.spawn(work(self.clone())).await.map_err(Error::internal)?
    }
}
