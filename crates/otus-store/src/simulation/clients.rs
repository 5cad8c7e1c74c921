//! The clients that write and read while the faults go on.

use super::cluster::{Cluster, refusal};
use super::ledger::{Listing, Records};
use crate::{Client, Edit, Entry, Error, ListRequest};
use futures_util::future::{join_all, try_join, try_join_all};
use otus::{Handle, time};
use std::io;
use std::rc::Rc;
use std::time::Duration;

const WRITERS: usize = 3;

pub(super) fn below(io: &Handle, bound: usize) -> usize {
    (io.random() % bound as u64) as usize
}

pub(super) async fn pause(io: &Handle, longest_millis: usize) -> io::Result<()> {
    time::sleep(io, Duration::from_micros(below(io, longest_millis * 1000) as u64)).await
}

/// Panics at an error that no fault explains.
#[track_caller]
pub(super) fn excuse(error: &io::Error) {
    use Error::{Closing, DiskFull, Io, NotReady, Replaced};
    let is_excused = match refusal(error) {
        Some(refusal) => matches!(refusal, Closing | DiskFull(_) | Io(_) | NotReady | Replaced),
        None => !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput),
    };
    assert!(is_excused, "a client was told: {error}");
}

pub(super) async fn run(cluster: Rc<Cluster>, io: Handle) -> io::Result<()> {
    let readers = (0..cluster.hosts.len()).map(|server| keep_reading(&cluster, &io, server));
    try_join(keep_writing(&cluster, &io), try_join_all(readers)).await.map(drop)
}

async fn keep_writing(cluster: &Cluster, io: &Handle) -> io::Result<()> {
    while !cluster.is_calm.get() {
        let primary = cluster.primary.get();
        let session = async {
            let client = cluster.connect(io, primary).await?;
            while !cluster.is_calm.get() && cluster.primary.get() == primary {
                // Writes that are sent together may share a commit.
                let writes = (0..=below(io, WRITERS)).map(|_| write(cluster, io, &client, primary));
                let errors = join_all(writes).await.into_iter().filter_map(Result::err);
                let mut errors = Vec::from_iter(errors.inspect(excuse));
                errors.retain(|error| refusal(error).is_none());
                errors.pop().map_or(Ok(()), Err)?;
                pause(io, 30).await?;
            }
            io::Result::Ok(())
        };
        _ = session.await.inspect_err(excuse);
        pause(io, 40).await?;
    }
    Ok(())
}

/// Makes a put, a conditional put, a delete or a batch.
pub(super) async fn write(
    cluster: &Cluster,
    io: &Handle,
    client: &Client,
    primary: usize,
) -> io::Result<()> {
    let victims = cluster.ledger.borrow().victims(primary);
    // The more records there are, the likelier a delete.
    let victim = victims.get(below(io, victims.len() + 3)).copied();
    let puts = below(io, 3) + usize::from(victim.is_none());
    let size = |_| below(io, [40, 40, 40, 600, 600, 12_000][below(io, 6)]) as u64;
    let sizes = Vec::from_iter((0..puts).map(size));
    let (id, edits) = cluster.ledger.borrow_mut().plan(primary, &sizes, victim);
    // Neither a delete nor a conditional put may be refused, so one that is made twice is noticed.
    match &edits[..] {
        [Edit::Put { key, value }] if id % 2 == 0 => client.put(key, value).await?,
        [Edit::Put { key, value }] => client.put_if(key, None, value).await?,
        [Edit::Delete { key }] => client.delete(key).await?,
        _ => client.batch(edits).await?,
    }
    cluster.ledger.borrow_mut().confirm(id, primary);
    Ok(())
}

async fn keep_reading(cluster: &Cluster, io: &Handle, server: usize) -> io::Result<()> {
    while !cluster.is_calm.get() {
        let session = async {
            pause(io, 150).await?;
            let client = cluster.connect(io, server).await?;
            while !cluster.is_calm.get() {
                list(cluster, &client, server).await?;
                if below(io, 24) == 0 {
                    client.compact().await?;
                }
                pause(io, 100).await?;
            }
            io::Result::Ok(())
        };
        _ = session.await.inspect_err(excuse);
    }
    Ok(())
}

/// Lists all records as of one moment, and checks that against the ledger.
pub(super) async fn list(cluster: &Cluster, client: &Client, server: usize) -> io::Result<Listing> {
    let asked = cluster.ledger.borrow_mut().now();
    let page = client.list(ListRequest { recursive: true, ..ListRequest::new("") }).await?;
    assert_eq!(page.next, None);
    let listing = Listing::from_iter(page.entries.into_iter().map(|entry| match entry {
        Entry::Record { key, size } => (key, size),
        folder => panic!("a recursive listing has {folder:?}"),
    }));
    cluster.ledger.borrow_mut().check_listing(server, asked, &listing);
    cluster.hosts[server].has_served.set(true);
    Ok(listing)
}

/// Lists and gets all records, leaving out those that are deleted in between.
pub(super) async fn read_all(
    cluster: &Cluster,
    client: &Client,
    server: usize,
) -> io::Result<Records> {
    let gets = list(cluster, client, server).await?.into_keys().map(async |key| {
        match client.get(&key).await.map_err(io::Error::from) {
            Err(error) if matches!(refusal(&error), Some(Error::NotFound(_))) => Ok(None),
            value => value.map(|value| Some((key, value.to_vec()))),
        }
    });
    let records = try_join_all(gets).await?.into_iter().flatten().collect();
    cluster.ledger.borrow().check_values(server, &records);
    Ok(records)
}
