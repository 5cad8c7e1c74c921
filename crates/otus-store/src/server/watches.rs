//! Streaming a prefix's changes. Each watcher reads the log at its own pace, so the server queues
//! nothing for it, and a slow one holds up no write.

use super::caller::{Session, read_for, require};
use super::watchers::{Next, Watchers};
use crate::storage::Storage;
use crate::{Error, Role, WatchEvent};
use otus::FutureExt;
use otus::group::{Winner, race};
use otus::time;
use otus_rpc::ItemSender;
use std::sync::Arc;
use std::time::Duration;

/// After this long without a change a watcher gets an empty event, which shows that the server
/// lives, and moves the point to resume from past the writes to other keys.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct Watch<'a> {
    pub(super) storage: &'a Arc<Storage>,
    pub(super) watchers: &'a Watchers,
    pub(super) session: &'a Session,
    pub(super) prefix: Arc<str>,
}

impl Watch<'_> {
    /// Sends the changes after the write `after` of `run`, or from now, until something ends the
    /// watch.
    pub(super) async fn run(
        &self,
        after: Option<u64>,
        run: Option<u64>,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        let first = self.storage.start_watch(&self.prefix, after, run)?;
        match race((self.follow(first, events), self.session.closing())).await {
            Winner::First(ended) => ended,
            Winner::Second(()) => Err(Error::Closing),
        }
    }

    async fn follow(
        &self,
        first: WatchEvent,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        let (handle, mut passed) = (self.session.handle(), first.sequence);
        let subscription = self.watchers.subscribe(self.prefix.clone(), passed);
        events.send(first).await;
        let mut heartbeat_at = time::now(&handle) + HEARTBEAT;
        loop {
            let mut batch = match subscription.next(passed) {
                Next::Read(unread) => {
                    let (storage, prefix) = (self.storage.clone(), self.prefix.clone());
                    let read = move || storage.watch_page(&prefix, unread.after);
                    let page = read_for(self.session, read).await?;
                    passed = page.last;
                    page.events
                }
                Next::Wait(sequence, woken) => {
                    passed = sequence;
                    let pause = heartbeat_at.saturating_duration_since(time::now(&handle));
                    if !pause.is_zero() {
                        _ = woken.within(pause).await.map_err(Error::internal)?;
                        continue;
                    }
                    Vec::new()
                }
            };
            if batch.is_empty() && time::now(&handle) >= heartbeat_at {
                // The watchers of a primary that was replaced would wait here for ever.
                self.storage.check_primary()?;
                batch.push(self.storage.empty_event(passed));
            }
            // A page may hold the write that locks this watcher out, and later ones.
            require(self.storage, self.session, Role::Reader)?;
            for event in batch {
                events.send(event).await;
                heartbeat_at = time::now(&handle) + HEARTBEAT;
            }
        }
    }
}
