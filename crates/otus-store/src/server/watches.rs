//! Streaming a prefix's changes. Each watcher reads the log at its own pace, so the server queues
//! nothing for it, and a slow one holds up no write.

use super::caller::{Session, read_for, require};
use crate::storage::Storage;
use crate::{Error, Role, WatchEvent};
use otus::FutureExt;
use otus::group::{Winner, race};
use otus::sync::Event;
use otus::time;
use otus_rpc::ItemSender;
use std::sync::Arc;
use std::time::Duration;

/// After this long without a change a watcher gets an empty event, which shows that the server
/// lives, and moves the point to resume from past the writes to other keys.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct Watch<'a> {
    pub(super) storage: &'a Arc<Storage>,
    pub(super) committed: Event,
    pub(super) session: &'a Session,
    pub(super) prefix: Arc<str>,
}

impl Watch<'_> {
    /// Sends the changes after the write `after`, or from now, until something ends the watch.
    pub(super) async fn run(
        &self,
        after: Option<u64>,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        let first = self.storage.start_watch(&self.prefix, after)?;
        match race((self.follow(first, events), self.session.closing())).await {
            Winner::First(ended) => ended,
            Winner::Second(()) => Err(Error::Closing),
        }
    }

    /// `heartbeat` is the empty event for the last write that the watch has passed.
    async fn follow(
        &self,
        mut heartbeat: WatchEvent,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        let handle = self.session.handle();
        let mut heartbeat_at = time::now(&handle);
        loop {
            let after = heartbeat.sequence;
            if time::now(&handle) >= heartbeat_at {
                events.send(heartbeat.clone()).await;
                heartbeat_at = time::now(&handle) + HEARTBEAT;
            }
            // Made before looking, so that no commit can fall between the look and the wait.
            let committed = self.committed.wait();
            if self.storage.position().sequence() == after {
                let pause = heartbeat_at.saturating_duration_since(time::now(&handle));
                _ = committed.within(pause).await.map_err(Error::internal)?;
                continue;
            }
            let (storage, prefix) = (self.storage.clone(), self.prefix.clone());
            let page = read_for(self.session, move || storage.watch_page(&prefix, after)).await?;
            // The page may hold the write that locks this watcher out, and later ones.
            require(self.storage, self.session, Role::Reader)?;
            heartbeat = page.end;
            for event in page.events {
                events.send(event).await;
                heartbeat_at = time::now(&handle) + HEARTBEAT;
            }
        }
    }
}
