//! Clients that keep a copy of a prefix by watching it, in the way that the manual gives.

use super::clients::{excuse, pause, read_all};
use super::cluster::{Cluster, Replica, WATCHED, refusal};
use super::ledger::COUNT_KEY;
use crate::{CallError, Edit, Error, Items, WatchEvent, WatchPosition};
use futures_util::future::try_join_all;
use otus::Handle;
use std::cell::RefCell;
use std::io;
use std::rc::Rc;

struct Watcher<'a> {
    cluster: &'a Cluster,
    io: &'a Handle,
    prefix: &'static str,
    replica: &'a RefCell<Option<Replica>>,
}

pub(super) async fn run(cluster: Rc<Cluster>, io: Handle) -> io::Result<()> {
    let watcher = |(prefix, replica)| Watcher { cluster: &cluster, io: &io, prefix, replica }.run();
    try_join_all(WATCHED.into_iter().zip(&cluster.replicas).map(watcher)).await.map(drop)
}

impl Watcher<'_> {
    async fn run(self) -> io::Result<()> {
        loop {
            let primary = self.cluster.primary.get();
            if let Err(error) = self.watch(primary).await {
                let source = self.replica.borrow().as_ref().map(|replica| replica.primary);
                match refusal(&error) {
                    Some(Error::TooFarBehind { .. }) => _ = self.replica.take(),
                    Some(Error::AnotherHistory(_) | Error::NoSuchWrite { .. })
                        if source != Some(primary) =>
                    {
                        self.replica.take();
                    }
                    _ => excuse(&error),
                }
            }
            pause(self.io, 60).await?;
        }
    }

    async fn watch(&self, primary: usize) -> io::Result<()> {
        let client = self.cluster.connect(self.io, primary).await?;
        // Until the watch has passed the writes that it copied, no run vouches for those.
        self.replica.borrow_mut().take_if(|it| it.primary != primary && it.sequence < it.copied_by);
        let position = |it: &Replica| WatchPosition { sequence: it.sequence, run: it.run };
        let after = self.replica.borrow().as_ref().map(position);
        let mut events = match after {
            Some(after) => client.resume_watch(self.prefix, after),
            None => client.watch(self.prefix, None),
        };
        let first = next(&mut events).await?;
        assert!(first.edits.is_empty() && after.is_none_or(|after| after == first.position()));
        if let Some(replica) = &mut *self.replica.borrow_mut() {
            replica.primary = primary;
        }
        if after.is_none() {
            let mut records = read_all(self.cluster, &client, primary).await?;
            records.retain(|key, _| key.starts_with(self.prefix));
            let (copied_by, WatchEvent { sequence, run, .. }) =
                (client.info().await?.sequence, first);
            self.replica.replace(Some(Replica {
                records,
                primary,
                sequence,
                run,
                copied_by,
                unseen: 0,
            }));
        }
        while self.cluster.primary.get() == primary {
            match next(&mut events).await {
                Ok(event) => self.apply(event),
                Err(CallError::TimedOut) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn apply(&self, event: WatchEvent) {
        let (mut replica, mut ledger) =
            (self.replica.borrow_mut(), self.cluster.ledger.borrow_mut());
        let replica = replica.as_mut().expect("the copy was made");
        let expected = replica.sequence + u64::from(!event.edits.is_empty());
        replica.unseen += event.sequence.checked_sub(expected).expect("a write was repeated");
        let is_in_ledger = event.edits.first().is_some_and(|edit| edit.key() != COUNT_KEY);
        if self.prefix.is_empty() {
            assert!(replica.unseen <= ledger.user_writes, "a gap before write {}", event.sequence);
            if is_in_ledger {
                ledger.check_event(replica.primary, &event);
            }
        } else if is_in_ledger {
            ledger.check_part(self.prefix, &event);
        }
        replica.sequence = event.sequence;
        replica.run = event.run;
        for edit in event.edits {
            match edit {
                Edit::Put { key, value } => replica.records.insert(key, value),
                Edit::Delete { key } => replica.records.remove(&key),
            };
        }
    }
}

async fn next(events: &mut Items<WatchEvent, Error>) -> Result<WatchEvent, CallError<Error>> {
    Ok(events.next().await?.expect("a watch ends only with an error"))
}
