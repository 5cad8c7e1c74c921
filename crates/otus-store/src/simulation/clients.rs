//! The clients that write and read while the faults go on.

use super::cluster::{Cluster, address, refusal};
use super::ledger::{COUNT_KEY, Listing, Moment, Records};
use crate::storage::records_of_backup;
use crate::{CallError, Client, Edit, Entry, Error, KeyRange, ListRequest, Role, ScanRequest};
use futures_util::future::{join_all, try_join, try_join_all};
use otus::{Handle, time};
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::time::Duration;

/// The most writes that are sent together, in a usual round and in a burst.
const ROUND: usize = 3;
const BURST: usize = 20;

pub(super) fn below(io: &Handle, bound: usize) -> usize {
    (io.random() % bound as u64) as usize
}

pub(super) async fn pause(io: &Handle, longest_millis: usize) -> io::Result<()> {
    time::sleep(io, Duration::from_micros(below(io, longest_millis * 1000) as u64)).await
}

/// Panics at an error that no fault explains.
#[track_caller]
pub(super) fn excuse(error: &io::Error) {
    use Error::{Closing, DiskFull, Interrupted, Io, NotReady, Replaced};
    let is_excused = match refusal(error) {
        Some(refusal) => {
            matches!(refusal, Closing | DiskFull(_) | Io(_) | Interrupted(_) | NotReady | Replaced)
        }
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
            let mut writer = Writer::new(cluster, io, cluster.connect(io, primary).await?, primary);
            while !cluster.is_calm.get() && cluster.primary.get() == primary {
                match writer.round().await {
                    // The server has answered, so the connection is still good.
                    Err(error) if refusal(&error).is_some() => excuse(&error),
                    round => round?,
                }
                pause(io, 20).await?;
            }
            io::Result::Ok(())
        };
        _ = session.await.inspect_err(excuse);
        pause(io, 40).await?;
    }
    Ok(())
}

/// One connection to a primary.
pub(super) struct Writer<'a> {
    cluster: &'a Cluster,
    io: &'a Handle,
    client: Client,
    primary: usize,
    connection: Moment,
    /// The mirrors that this primary has shown to be level at some time.
    expected: BTreeSet<usize>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        io: &'a Handle,
        client: Client,
        primary: usize,
    ) -> Self {
        let connection = cluster.ledger.borrow_mut().now();
        Self { cluster, io, client, primary, connection, expected: BTreeSet::new() }
    }

    async fn round(&mut self) -> io::Result<()> {
        let mut outcomes = Vec::new();
        match below(self.io, 8) {
            0 => self.increment().await?,
            1 => self.change_user().await?,
            kind => {
                // Writes that are sent together may share a commit.
                let count = 1 + below(self.io, if kind == 2 { BURST } else { ROUND });
                outcomes = join_all((0..count).map(|_| self.write(0))).await;
            }
        }
        self.cluster.rounds.set(self.cluster.rounds.get() + 1);
        let acknowledged = Vec::from_iter(outcomes.iter().flatten().copied());
        let errors = outcomes.into_iter().filter_map(Result::err).inspect(excuse);
        if let Some(error) = errors.min_by_key(|error| refusal(error).is_some()) {
            return Err(error);
        }
        self.hold_mirrors_to(&acknowledged).await
    }

    /// A primary that misses no mirror vouches that each has all that was acknowledged. They must
    /// then show those writes for ever, also after a promotion.
    async fn hold_mirrors_to(&mut self, acknowledged: &[usize]) -> io::Result<()> {
        let info = self.client.info().await?;
        for mirror in self.cluster.mirrors().filter(|&it| !self.cluster.hosts[it].is_distant) {
            if info
                .mirrors
                .iter()
                .any(|it| it.address == address(mirror) && it.lag == 0 && !it.copying)
            {
                self.expected.insert(mirror);
            }
        }
        if info.counters["missing_mirrors"] == 0 && !self.cluster.is_calm.get() {
            let ledger = &mut *self.cluster.ledger.borrow_mut();
            for &mirror in &self.expected {
                for &id in acknowledged {
                    ledger.confirm(id, mirror);
                    ledger.mirrored += 1;
                }
            }
        }
        Ok(())
    }

    /// Makes a put, a conditional put, a delete or a batch, and gives its number in the ledger.
    pub(super) async fn write(&self, least_puts: usize) -> io::Result<usize> {
        let Self { cluster, io, ref client, primary, connection, .. } = *self;
        let victims = cluster.ledger.borrow().victims(primary);
        // The more records there are, the likelier a delete.
        let victim = victims.get(below(io, victims.len() + 3)).copied();
        let puts = least_puts + below(io, 3) + usize::from(victim.is_none());
        let size = |_| below(io, [40, 40, 40, 40, 40, 600, 600, 12_000][below(io, 8)]) as u64;
        let sizes = Vec::from_iter((0..puts).map(size));
        let (id, edits) = cluster.ledger.borrow_mut().plan((primary, connection), &sizes, victim);
        // Neither a delete nor a conditional put may be refused, so one that is made twice is noticed.
        match &edits[..] {
            [Edit::Put { key, value }] if id % 2 == 0 => client.put(key, value).await?,
            [Edit::Put { key, value }] => client.put_if(key, None, value).await?,
            [Edit::Delete { key }] if id % 2 == 0 => client.delete(key).await?,
            [Edit::Delete { key }] => assert_eq!(client.delete_range(KeyRange::new(key)).await?, 1),
            _ => client.batch(edits).await?,
        }
        cluster.ledger.borrow_mut().confirm(id, primary);
        Ok(id)
    }

    async fn increment(&self) -> io::Result<()> {
        let count = match self.client.size(COUNT_KEY).await {
            Err(CallError::Service(Error::NotFound(_))) => 0,
            size => size?,
        };
        let value = vec![0; count as usize + 1];
        match self.client.put_if(COUNT_KEY, (count > 0).then_some(&value[1..]), &value).await {
            // An increment that was given up on has got through meanwhile.
            Err(CallError::Service(Error::Conflict(_))) => return Ok(()),
            put => put?,
        }
        let ledger = &mut *self.cluster.ledger.borrow_mut();
        let now = ledger.now();
        ledger.count.confirm(self.primary, now, count + 1);
        Ok(())
    }

    /// Adds a reader, or makes the last one a writer.
    async fn change_user(&self) -> io::Result<()> {
        let steps = count_user_steps(&self.client).await?;
        let name = format!("user-{}", steps / 2);
        self.cluster.ledger.borrow_mut().user_writes += 1;
        let changed = if steps % 2 == 0 {
            self.client.add_user(&name, Role::Reader, "hoot").await
        } else {
            self.client.set_role(&name, Role::Writer).await
        };
        match changed {
            Err(CallError::Service(Error::UserExists(_))) => return Ok(()),
            changed => changed?,
        }
        let ledger = &mut *self.cluster.ledger.borrow_mut();
        let now = ledger.now();
        ledger.users.confirm(self.primary, now, steps + 1);
        Ok(())
    }
}

async fn count_user_steps(client: &Client) -> io::Result<u64> {
    let steps = |role| match role {
        Role::Reader => 1,
        Role::Writer => 2,
        Role::Admin => 0,
    };
    Ok(client.users().await?.into_iter().map(|user| steps(user.role)).sum())
}

/// Checks a server's users against the ledger, and gives how many changes they have had.
pub(super) async fn check_users(
    cluster: &Cluster,
    client: &Client,
    server: usize,
) -> io::Result<u64> {
    let asked = cluster.ledger.borrow_mut().now();
    let steps = count_user_steps(client).await?;
    let ledger = &mut *cluster.ledger.borrow_mut();
    let now = ledger.now();
    ledger.users.check(server, asked, now, steps);
    Ok(steps)
}

/// Checks all records, which `read` gives as of one moment.
async fn check_records(
    cluster: &Cluster,
    server: usize,
    read: impl Future<Output = io::Result<Records>>,
) -> io::Result<()> {
    let asked = cluster.ledger.borrow_mut().now();
    let records = read.await?;
    let listing = records.iter().map(|(key, value)| (key.clone(), value.len() as u64)).collect();
    cluster.ledger.borrow_mut().check_listing(server, asked, &listing);
    cluster.ledger.borrow().check_values(server, &records);
    Ok(())
}

async fn back_up(client: &Client) -> io::Result<Records> {
    let (mut parts, mut file) = (client.backup(), Vec::new());
    while let Some(part) = parts.next().await? {
        file.extend(part.bytes);
    }
    Ok(records_of_backup(&file)?.into_iter().collect())
}

async fn scan(client: &Client, reverse: bool) -> io::Result<Records> {
    let page = client.scan(ScanRequest::new(KeyRange::new("")).reverse(reverse)).await?;
    assert!(page.records.is_sorted_by(|a, b| a.key != b.key && (a.key > b.key) == reverse));
    assert_eq!(page.next, None);
    Ok(page.records.into_iter().map(|record| (record.key, record.value)).collect())
}

async fn keep_reading(cluster: &Cluster, io: &Handle, server: usize) -> io::Result<()> {
    while !cluster.is_calm.get() {
        let session = async {
            pause(io, 150).await?;
            let client = cluster.connect(io, server).await?;
            while !cluster.is_calm.get() {
                list(cluster, &client, server).await?;
                match below(io, 24) {
                    0 => _ = client.compact().await?,
                    1..4 => check_records(cluster, server, back_up(&client)).await?,
                    kind @ 4..10 => check_records(cluster, server, scan(&client, kind < 7)).await?,
                    10..16 => _ = check_users(cluster, &client, server).await?,
                    _ => {}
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
