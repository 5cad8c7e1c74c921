//! A client that keeps a copy of all records by watching them, in the way that the manual gives.

use super::clients::{excuse, pause, read_all};
use super::cluster::{Cluster, Replica, refusal};
use crate::{CallError, Edit, Error, Items, WatchEvent};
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
                Some(Error::NoSuchWrite { .. }) if source != Some(primary) => {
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
    let after = cluster.replica.borrow().as_ref().map(|replica| replica.sequence);
    let mut events = client.watch("", after);
    let WatchEvent { sequence, run, edits } = next(&mut events).await?;
    assert!(edits.is_empty() && after.is_none_or(|after| after == sequence));
    if let Some(replica) = cluster.replica.take() {
        assert!(replica.run == run || replica.primary != primary, "write {sequence} was replaced");
        cluster.replica.replace((replica.run == run).then_some(Replica { primary, ..replica }));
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
