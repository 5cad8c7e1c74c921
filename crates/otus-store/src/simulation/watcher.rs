//! A client that keeps a copy of all records by watching them, in the way that the manual gives.

use super::clients::{excuse, pause, read_all};
use super::cluster::{Cluster, Replica, refusal};
use crate::{CallError, Edit, Error, Items, WatchEvent, WatchPosition};
use otus::Handle;
use std::io;
use std::rc::Rc;

pub(super) async fn run(cluster: Rc<Cluster>, io: Handle) -> io::Result<()> {
    loop {
        let primary = cluster.primary.get();
        if let Err(error) = watch(&cluster, &io, primary).await {
            let source = cluster.replica.borrow().as_ref().map(|replica| replica.primary);
            match refusal(&error) {
                Some(Error::TooFarBehind { .. }) => _ = cluster.replica.take(),
                Some(Error::NoSuchWrite { .. } | Error::AnotherHistory(_))
                    if source != Some(primary) =>
                {
                    cluster.replica.take();
                }
                _ => excuse(&error),
            }
        }
        pause(&io, 60).await?;
    }
}

async fn watch(cluster: &Cluster, io: &Handle, primary: usize) -> io::Result<()> {
    let client = cluster.connect(io, primary).await?;
    // Until the watch has passed the writes that it copied, no run vouches for those.
    cluster.replica.borrow_mut().take_if(|it| it.primary != primary && it.sequence < it.copied_by);
    let position = |it: &Replica| WatchPosition { sequence: it.sequence, run: it.run };
    let after = cluster.replica.borrow().as_ref().map(position);
    let mut events = match after {
        Some(after) => client.resume_watch("", after),
        None => client.watch("", None),
    };
    let first = next(&mut events).await?;
    assert!(first.edits.is_empty() && after.is_none_or(|after| after == first.position()));
    let WatchEvent { sequence, run, .. } = first;
    if let Some(replica) = &mut *cluster.replica.borrow_mut() {
        replica.primary = primary;
    }
    if cluster.replica.borrow().is_none() {
        let records = read_all(cluster, &client, primary).await?;
        let copied_by = client.info().await?.sequence;
        cluster.replica.replace(Some(Replica { records, primary, sequence, run, copied_by }));
    }
    while cluster.primary.get() == primary {
        match next(&mut events).await {
            Ok(event) => apply(cluster, event),
            Err(CallError::TimedOut) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

async fn next(events: &mut Items<WatchEvent, Error>) -> Result<WatchEvent, CallError<Error>> {
    Ok(events.next().await?.expect("a watch ends only with an error"))
}

fn apply(cluster: &Cluster, event: WatchEvent) {
    let mut replica = cluster.replica.borrow_mut();
    let replica = replica.as_mut().expect("the copy was made");
    // Every write but the first, which adds the admin, changes a record.
    let is_write = !event.edits.is_empty();
    assert_eq!(event.sequence, replica.sequence + u64::from(is_write), "a gap or a repeat");
    if is_write {
        cluster.ledger.borrow_mut().check_event(replica.primary, &event);
    }
    (replica.sequence, replica.run) = (event.sequence, event.run);
    for edit in event.edits {
        match edit {
            Edit::Put { key, value } => replica.records.insert(key, value),
            Edit::Delete { key } => replica.records.remove(&key),
        };
    }
}
