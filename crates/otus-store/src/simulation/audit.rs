//! Once the faults have stopped, every server must get well, and all copies must come to agree.

use super::clients::{Writer, check_users, excuse, list, read_all};
use super::cluster::{Cluster, Stop, WATCHED, refusal};
use crate::{Client, Error, Info};
use otus::{Handle, time};
use std::io;
use std::rc::Rc;
use std::time::Duration;

/// Longer than any of the store's own timeouts.
const DEADLINE: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Several times what a mirror takes to try again and make a copy.
const FIRST_COPY_TIME: Duration = Duration::from_secs(10);

struct Audit {
    cluster: Rc<Cluster>,
    io: Handle,
    clients: Vec<Option<Client>>,
    has_written: bool,
    waited: Duration,
}

pub(super) async fn run(cluster: Rc<Cluster>, io: Handle) -> io::Result<()> {
    let clients = vec![None; cluster.hosts.len()];
    let mut audit = Audit { cluster, io, clients, has_written: false, waited: Duration::ZERO };
    loop {
        let Err(error) = audit.attempt().await else { return Ok(()) };
        excuse(&error);
        if audit.waited > DEADLINE {
            let starts = Vec::from_iter(audit.cluster.hosts.iter().map(|it| it.last_error.take()));
            panic!("no recovery: {error}; the last failures to start were {starts:?}");
        }
        let pause = FIRST_PAUSE + audit.waited / 2;
        time::sleep(&audit.io, pause).await?;
        audit.waited += pause;
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise())) }
}

impl Audit {
    async fn attempt(&mut self) -> io::Result<()> {
        let cluster = self.cluster.clone();
        let primary = cluster.primary.get();
        require(primary == cluster.chosen.get(), || "the promotion is not done".into())?;
        let (client, _) = self.reach(primary).await?;
        if !self.has_written {
            // It has a key for each watcher, so that none has to wait for a heartbeat.
            Writer::new(&cluster, &self.io, client.clone(), primary).write(2).await?;
            self.has_written = true;
        }
        let sequence = self.reach(primary).await?.1.sequence;
        let mut mirrors = Vec::new();
        for mirror in cluster.mirrors() {
            let (client, info) = self.reach_healthy(mirror).await?;
            require(info.sequence == sequence, || format!("mirror {mirror} lags: {info:?}"))?;
            mirrors.push((mirror, client));
        }
        self.reach_healthy(primary).await?;
        let require_level_watcher = || {
            cluster.replicas.iter().try_for_each(|replica| {
                let watched = replica.borrow().as_ref().map(|it| (it.primary, it.sequence));
                require(watched == Some((primary, sequence)), || format!("watched {watched:?}"))
            })
        };
        require_level_watcher()?;
        if primary != 0 {
            let (client, info) = self.reach(0).await?;
            require(info.counters["replaced"] == 1, || "the old primary takes writes".into())?;
            list(&cluster, &client, 0).await?;
        }

        let records = read_all(&cluster, &client, primary).await?;
        let users = check_users(&cluster, &client, primary).await?;
        let mut copies = Vec::new();
        for (mirror, client) in mirrors {
            let users = check_users(&cluster, &client, mirror).await?;
            copies.push((mirror, read_all(&cluster, &client, mirror).await?, users));
        }
        // A write that was given up on may have got through meanwhile.
        require(client.info().await?.sequence == sequence, || "the writes go on".into())?;
        // It may also have got through, and reached the watcher, while that answer was on its way.
        require_level_watcher()?;
        for (mirror, copy, its_users) in copies {
            assert_eq!(its_users, users, "mirror {mirror} has other users");
            assert!(
                copy == records,
                "mirror {mirror} has {:?} of {:?}",
                copy.keys(),
                records.keys()
            );
        }
        for (prefix, replica) in WATCHED.into_iter().zip(&cluster.replicas) {
            let copy = replica.borrow().as_ref().expect("it is level").records.clone();
            let is_equal =
                copy.iter().eq(records.iter().filter(|(key, _)| key.starts_with(prefix)));
            assert!(
                is_equal,
                "the copy of {prefix:?} has {:?} of {:?}",
                copy.keys(),
                records.keys()
            );
        }
        Ok(())
    }

    async fn reach(&mut self, server: usize) -> io::Result<(Client, Info)> {
        let client = match self.clients[server].take() {
            Some(client) => client,
            None => self.cluster.connect(&self.io, server).await?,
        };
        let info = client.info().await?;
        self.clients[server] = Some(client.clone());
        Ok((client, info))
    }

    async fn reach_healthy(&mut self, server: usize) -> io::Result<(Client, Info)> {
        let shared = self.cluster.last_shared_write.get();
        let (client, info) = self.reach(server).await.inspect_err(|error| {
            // One that has diverged during its first copy has no users, so nobody can ask it.
            if shared.is_some()
                && refusal(error) == Some(&Error::NotReady)
                && self.waited > FIRST_COPY_TIME
            {
                self.give_empty_folder(server);
            }
        })?;
        if info.primary.as_ref().and_then(|link| link.error.as_ref())
            == Some(&Error::Diverged.to_string())
        {
            let is_ahead = shared.is_some_and(|shared| info.sequence > shared);
            assert!(is_ahead, "mirror {server} was refused at {} of {shared:?}", info.sequence);
            self.give_empty_folder(server);
        }
        let problems = info.problems();
        require(problems.is_empty(), || format!("server {server} has problems: {problems:?}"))?;
        Ok((client, info))
    }

    fn give_empty_folder(&self, server: usize) {
        let host = &self.cluster.hosts[server];
        if host.folder.replace("/second") != "/second" {
            self.cluster.ledger.borrow_mut().forget(server);
            host.stop(Stop::Drop);
        }
    }
}
