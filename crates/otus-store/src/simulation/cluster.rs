//! The servers' hosts: what each runs, and what the operator and the clients know about them.

use super::disk::{Cache, Process};
use super::ledger::{Ledger, Records, SERVERS};
use crate::storage::{Options, Storage};
use crate::{CallError, Client, Endpoint, Error, Server};
use otus::sim::Sim;
use otus::{Handle, sync, time};
use std::cell::{Cell, RefCell};
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) const NAMES: [&str; SERVERS] = ["server-0", "server-1", "server-2"];
/// The second prefix gets a part of most batches.
pub(super) const WATCHED: [&str; 2] = ["", "1/"];
const PORT: u16 = 7400;
const PASSWORD: &str = "hoot";
const CHEAPEST_HASH: &str = "$argon2id$v=19$m=8,t=1,p=1\
    $AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
/// During the faults a client soon gives up on a write, and makes others while that may still happen.
const SHORT_PATIENCE: Duration = Duration::from_millis(150);
const LONG_PATIENCE: Duration = Duration::from_secs(2);
const RESTART_PAUSE: Duration = Duration::from_millis(20);
const MIRROR_TIMEOUT: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_millis(30);

/// Server 0 is the first primary. After a promotion it stays up, with nobody to follow it.
pub(super) struct Cluster {
    pub(super) hosts: Vec<Host>,
    /// The server that the operator wants as the primary.
    pub(super) chosen: Cell<usize>,
    /// The one that clients are pointed at, which is the same once it has been promoted.
    pub(super) primary: Cell<usize>,
    /// A mirror that is past this write has diverged from the promoted primary.
    pub(super) last_shared_write: Cell<Option<u64>>,
    /// The faults have stopped.
    pub(super) is_calm: Cell<bool>,
    pub(super) ledger: RefCell<Ledger>,
    /// One for each of [`WATCHED`].
    pub(super) replicas: [RefCell<Option<Replica>>; 2],
    /// How many rounds of writes have been acknowledged.
    pub(super) rounds: Cell<u64>,
}

pub(super) struct Host {
    options: Options,
    threads: usize,
    pub(super) is_distant: bool,
    pub(super) folder: Cell<&'static str>,
    /// It has answered a client, so it has data to be promoted with.
    pub(super) has_served: Cell<bool>,
    pub(super) last_error: RefCell<Option<String>>,
    process: RefCell<Option<Process>>,
    order: Cell<Option<sync::OneshotSender<Stop>>>,
}

/// A watcher's copy of the records.
pub(super) struct Replica {
    pub(super) records: Records,
    pub(super) primary: usize,
    /// The last event's.
    pub(super) sequence: u64,
    pub(super) run: u64,
    /// The first copy had nothing later than this write.
    pub(super) copied_by: u64,
    /// How many writes have made no event.
    pub(super) unseen: u64,
}

/// How a server's process ends while its host stays up. It is started again at once.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Shutdown,
    Drop,
    Kill,
}

pub(super) fn pick<T: Copy>(sim: &mut Sim, choices: &[T]) -> T {
    choices[sim.random(0..choices.len() as u64) as usize]
}

/// How a primary lists this server as its mirror. Hosts get their addresses in order.
pub(super) fn address(server: usize) -> String {
    format!("10.0.0.{}:{PORT}", server + 1)
}

fn endpoint(server: usize) -> Endpoint {
    Endpoint::new(format!("{}:{PORT}", NAMES[server]), "admin", PASSWORD).allow_plain_text(true)
}

/// The store's own error, if that is why a call or a login failed.
pub(super) fn refusal(error: &io::Error) -> Option<&Error> {
    match error.get_ref()?.downcast_ref()? {
        CallError::Service(error) => Some(error),
        _ => None,
    }
}

/// Whether a fault explains an error's text. None of them damages what was durable.
pub(super) fn is_from_disk(error: &str) -> bool {
    error.contains("the disk is full: ") || error.contains("storage failed: ")
}

impl Host {
    /// Small limits bring a few writes to the edges that otherwise take gigabytes.
    fn new(sim: &mut Sim) -> Self {
        let options = Options {
            log_bytes: pick(sim, &[0, 2 << 10, 20 << 10, 1 << 20, 1 << 20]),
            min_checkpoint_bytes: pick(sim, &[1 << 10, 8 << 10, 64 << 10]),
            cache_bytes: pick(sim, &[0, 1 << 20, 1 << 20, 16 << 20, 16 << 20, 16 << 20]),
            update_bytes: pick(sim, &[200, 4 << 10, 1 << 20]),
            reserve_bytes: 64 << 10,
            model_hash: CHEAPEST_HASH,
            ..Options::default()
        };
        let (threads, folder) = (pick(sim, &[1, 1, 2]), "/data".into());
        let (has_served, last_error, process, order) = Default::default();
        let is_distant = sim.random(0..6) == 0;
        Self { options, threads, is_distant, folder, has_served, last_error, process, order }
    }

    pub(super) fn stop(&self, how: Stop) {
        if let Stop::Kill = how {
            self.process.borrow().iter().for_each(Process::kill);
        }
        // A process that has failed to start is not listening.
        _ = self.order.take().map(|order| order.send(how));
    }

    pub(super) fn current_sync(&self) -> Option<u64> {
        self.process.borrow().as_ref().and_then(Process::current_sync)
    }
}

/// Ends a process's use of the disk when its host loses power.
struct Power(Process);

impl Drop for Power {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl Cluster {
    pub(super) fn start(sim: &mut Sim) -> Rc<Self> {
        let count = pick(sim, &[2, 2, SERVERS]);
        let hosts = (0..count).map(|_| Host::new(sim)).collect();
        let (chosen, primary, last_shared_write, is_calm, ledger, replicas, rounds) =
            Default::default();
        let this = Rc::new(Self {
            hosts,
            chosen,
            primary,
            last_shared_write,
            is_calm,
            ledger,
            replicas,
            rounds,
        });
        for (server, name) in NAMES[..count].iter().enumerate() {
            let this = this.clone();
            sim.host(name, move |io| this.clone().supervise(io, server));
        }
        this
    }

    pub(super) fn mirrors(&self) -> impl Iterator<Item = usize> {
        (1..self.hosts.len()).filter(|&server| server != self.chosen.get())
    }

    pub(super) async fn connect(&self, io: &Handle, server: usize) -> io::Result<Client> {
        let patience = if self.is_calm.get() { LONG_PATIENCE } else { SHORT_PATIENCE };
        Client::open(io, &endpoint(server).timeout(patience)).await
    }

    /// Keeps a server running, as a service manager would.
    async fn supervise(self: Rc<Self>, io: Handle, server: usize) -> io::Result<()> {
        let (host, cache) = (&self.hosts[server], Cache::default());
        loop {
            let (power, (order, ordered)) = (Power(Process::new(&cache)?), sync::oneshot());
            host.process.replace(Some(power.0.clone()));
            host.order.set(Some(order));
            match self.start_server(server, &power.0) {
                Ok(running) => match ordered.await? {
                    Stop::Shutdown => running.shutdown(GRACE)?,
                    Stop::Drop | Stop::Kill => drop(running),
                },
                Err(error) if power.0.is_dead() || is_from_disk(&error.to_string()) => {
                    host.last_error.replace(Some(error.to_string()));
                    time::sleep(&io, RESTART_PAUSE).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn start_server(&self, server: usize, process: &Process) -> io::Result<Server> {
        let (host, chosen) = (&self.hosts[server], self.chosen.get());
        let (files, random) = (Arc::new(process.clone()), Arc::new(process.clone()));
        let options = Options { files, random, ..host.options.clone() };
        if server == chosen && server != self.primary.get() {
            self.promote(server, &options).map_err(io::Error::other)?;
        }
        let mut builder = Server::builder(host.folder.get())
            .listen(([0, 0, 0, 0], PORT).into())
            .allow_plain_text(true)
            .mirror_timeout(MIRROR_TIMEOUT)
            .distant(host.is_distant)
            .threads(host.threads)
            .on_machine(options, 2);
        if server != 0 && server != chosen {
            builder = builder.mirror_of(endpoint(chosen));
        }
        builder.start(|| Ok(PASSWORD.into()))
    }

    fn promote(&self, server: usize, options: &Options) -> Result<(), Error> {
        let folder = Path::new(self.hosts[server].folder.get());
        match Storage::open(folder, &Options { mirror: true, ..options.clone() }) {
            // An earlier try has worked, though it failed or was cut short.
            Err(Error::FolderOfPrimary) if self.last_shared_write.get().is_some() => {}
            mirror => {
                let mirror = mirror?;
                let position = mirror.position();
                // Forced in the middle of a copy, it refuses all other mirrors.
                let shared = if position.is_copying() { 0 } else { position.sequence() };
                self.last_shared_write.set(Some(shared));
                self.ledger.borrow_mut().confirm_up_to(shared, server);
                mirror.promote(true)?;
            }
        }
        self.primary.set(server);
        Ok(())
    }
}
