//! The server: its settings, its threads, and how it starts and stops.
//!
//! | Context | Threads | Work |
//! |---|---|---|
//! | `clients` | one a core | Leader/followers: connections, TLS, authorisation and gets |
//! | `workers` | one a core, at least 2 | Listings, watches, backups and password hashes, behind a bounded queue |
//! | `committer` | 1 | Writes, many to a commit, behind a bounded queue; compaction |
//! | `checkpointer` | 1 | Puts the logged writes into the tree |
//! | `sender` | 1 | Reads the updates that mirrors ask for, and keeps their roster |
//! | `receiver` | 1, on a mirror | Asks the primary for updates, and commits them |

mod bell;
mod caller;
mod checkpointer;
mod committer;
mod connections;
mod handlers;
mod logins;
mod order;
mod receiver;
mod roster;
mod sender;
mod succession;
mod turns;
mod watchers;
mod watches;

use crate::client::check_plain_text;
use crate::protocol::{BODY_BYTES, LOGIN_BODY_BYTES, Store};
use crate::storage::{Options, Storage, Write, in_folder};
use crate::{DEFAULT_ADDRESS, Endpoint, Error, Role};
use checkpointer::Checkpointer;
use committer::Committer;
use connections::Connections;
use handlers::Handlers;
use logins::Logins;
use otus::net::TcpListener;
use otus::server::{Acceptor, Control};
use otus::{Executor, Handle, Task, ThreadPool, time, tls};
use receiver::{Introduction, Receiver};
use roster::Roster;
use sender::Sender;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, thread};

const MAX_CONNECTIONS: usize = 10_000;
const MAX_WORKER_JOBS: usize = 64;

/// Each password hash that can be under way at once keeps 19 MiB.
const MAX_HASHES: usize = 4;

/// How long a client may leave its replies unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A process that was killed can hold its port for a moment after it has gone.
const BIND_TRIES: u32 = 50;
const BIND_PAUSE: Duration = Duration::from_millis(20);

/// The settings of a [`Server`].
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct ServerBuilder {
    folder: PathBuf,
    address: SocketAddr,
    primary: Option<Endpoint>,
    tls: Option<tls::ServerConfig>,
    /// `None` leaves these to the number of cores.
    threads: Option<usize>,
    workers: Option<usize>,
    storage: Options,
    login_timeout: Duration,
    mirror_timeout: Duration,
    is_distant: bool,
    allows_plain_text: bool,
    authorities: Option<tls::ClientConfig>,
}

impl ServerBuilder {
    /// Where to listen: [`DEFAULT_ADDRESS`] by default.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// Makes the server a read-only mirror of `primary`, whose user must be an admin.
    pub fn mirror_of(self, primary: Endpoint) -> Self {
        Self { primary: Some(primary), ..self }
    }

    /// Makes a mirror one that no write waits for, so that a slow link does not slow its primary.
    /// Its promotion may then lose acknowledged writes.
    pub fn distant(self, is_distant: bool) -> Self {
        Self { is_distant, ..self }
    }

    /// How long a primary's writes wait for a mirror that has fallen silent, before it goes on
    /// alone: 5 s by default, and at least 10 ms.
    pub fn mirror_timeout(self, timeout: Duration) -> Self {
        Self { mirror_timeout: timeout.max(Duration::from_millis(10)), ..self }
    }

    /// How a promoted mirror checks the certificate of its former primary, when it tells that of
    /// the promotion. By default it trusts the system's authorities.
    pub fn former_primary_tls(self, config: &tls::ClientConfig) -> Self {
        Self { authorities: Some(config.clone()), ..self }
    }

    /// Lets the server listen beyond loopback without TLS, which is otherwise refused.
    pub fn allow_plain_text(self, allows_plain_text: bool) -> Self {
        Self { allows_plain_text, ..self }
    }

    /// Serves clients over TLS only.
    pub fn tls(self, config: &tls::ServerConfig) -> Self {
        Self { tls: Some(config.clone()), ..self }
    }

    /// How many threads serve clients: one for each core by default, and at least one.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count.max(1)), ..self }
    }

    /// The size of the log of recent writes: 64 MiB by default. A mirror that is further behind
    /// takes a full copy.
    pub fn log_bytes(self, log_bytes: u64) -> Self {
        Self { storage: Options { log_bytes, ..self.storage }, ..self }
    }

    /// How long a connection may stay open without logging in: 30 s by default.
    pub fn login_timeout(self, login_timeout: Duration) -> Self {
        Self { login_timeout, ..self }
    }

    /// Replaces what otherwise comes from the machine that the server runs on.
    #[cfg(test)]
    pub(crate) fn on_machine(self, storage: Options, workers: usize) -> Self {
        Self { storage, workers: Some(workers), ..self }
    }

    /// Opens the data folder, or creates it, and starts to serve.
    ///
    /// A primary that has no users yet calls `first_password`, and then adds the user `admin` with
    /// that password.
    pub fn start(self, first_password: impl FnOnce() -> io::Result<String>) -> io::Result<Server> {
        let Self { folder, address, primary, tls, threads, workers, storage, .. } = self;
        check_plain_text(address, self.allows_plain_text || tls.is_some())?;
        let in_folder = |error: Error| in_folder(&folder, error);
        let options = Options { mirror: primary.is_some(), ..storage };
        let storage = Arc::new(Storage::open(&folder, &options).map_err(in_folder)?);

        let clients = pool("clients", threads.unwrap_or_else(cores))?;
        let listener = bind(&clients, address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        let address = listener.local_addr()?;
        if primary.is_none() && storage.status().users == 0 {
            tracing::warn!("{} held no store, so this is a new and empty one", folder.display());
            let hash = storage.hash(&first_password()?).map_err(io::Error::other)?;
            let admin = Write::AddUser { name: "admin".into(), role: Role::Admin, hash };
            storage.commit([admin]).remove(0).map_err(in_folder)?;
        }

        let workers = pool("workers", workers.unwrap_or_else(|| cores().max(2)))?;
        let (committer, sender) = (pool("committer", 1)?, pool("sender", 1)?);
        let checkpointer = pool("checkpointer", 1)?;
        let checkpoints = Checkpointer::start(&checkpointer, storage.clone());
        let receiver = primary.is_some().then(|| pool("receiver", 1)).transpose()?;
        let acceptor = Acceptor::new(listener).max_connections(MAX_CONNECTIONS);
        let control = acceptor.control();
        let roster = Arc::new(Roster::new(storage.clone()));
        let commits = Committer::start(
            &committer,
            &clients,
            storage.clone(),
            roster.clone(),
            checkpoints.clone(),
        );
        let introduction = Introduction { port: address.port(), is_distant: self.is_distant };
        let following = (receiver.as_ref().zip(primary)).map(|(context, primary)| {
            Receiver::start(context, storage.clone(), checkpoints, primary, introduction)
        });
        if following.is_none() {
            sender.spawn(succession::announce(sender.handle(), storage.clone(), self.authorities));
        }
        let handlers = Handlers {
            // Half of the workers stay free for those who have logged in.
            logins: Logins::new(storage.clone(), (workers.threads() / 2).min(MAX_HASHES)),
            sender: Sender::start(
                sender.handle(),
                storage.clone(),
                roster.clone(),
                commits.committed.clone(),
                self.mirror_timeout,
            ),
            receiver: following.clone(),
            committer: commits.clone(),
            roster,
            storage,
            control: control.clone(),
            started: time::now(&clients),
            gets: AtomicU64::new(0),
        };
        let calls = handlers
            .into_server(&clients)
            .body_limit(LOGIN_BODY_BYTES)
            .reply_limit(BODY_BYTES)
            .write_timeout(WRITE_TIMEOUT)
            .workers(workers.handle(), MAX_WORKER_JOBS);
        let tls = Arc::new(Mutex::new(tls));
        let (handle, login_timeout) = (clients.handle(), self.login_timeout);
        let connections =
            Connections { handle: handle.clone(), calls, tls: tls.clone(), login_timeout };
        let serving = clients.spawn(connections.serve(acceptor));
        let _pools = [clients, workers, committer, sender]
            .into_iter()
            .chain(receiver)
            .chain([checkpointer])
            .collect();
        Ok(Server {
            address,
            handle,
            committer: commits,
            control,
            serving,
            tls,
            receiver: following,
            _pools,
        })
    }
}

/// A running primary or mirror, with threads of its own.
///
/// Dropping it disconnects its clients at once, and releases the data folder. That loses no
/// acknowledged write.
pub struct Server {
    address: SocketAddr,
    handle: Handle,
    committer: Arc<Committer>,
    control: Control<SocketAddr>,
    serving: Task<io::Result<()>>,
    tls: Arc<Mutex<Option<tls::ServerConfig>>>,
    receiver: Option<Arc<Receiver>>,
    /// Dropped in order, so those that give out work stop before those that do it.
    _pools: Vec<ThreadPool>,
}

impl Server {
    /// Starts from the default settings, for a primary whose data is in `folder`.
    pub fn builder(folder: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder {
            folder: folder.into(),
            address: DEFAULT_ADDRESS,
            primary: None,
            tls: None,
            threads: None,
            workers: None,
            storage: Options::default(),
            login_timeout: Duration::from_secs(30),
            mirror_timeout: Duration::from_secs(5),
            is_distant: false,
            allows_plain_text: false,
            authorities: None,
        }
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves later connections over TLS with `config`, as when a certificate has been renewed.
    /// Those that are open go on.
    pub fn set_tls(&self, config: &tls::ServerConfig) {
        *self.tls.lock().unwrap() = Some(config.clone());
    }

    /// Makes a mirror use `primary` from its next connection on, as when the authorities that it
    /// trusts have changed. A primary ignores this.
    pub fn set_primary(&self, primary: Endpoint) {
        if let Some(receiver) = &self.receiver {
            receiver.set_primary(primary);
        }
    }

    /// Takes no more connections or calls, answers the calls in flight, and stops. Connections that
    /// are still open after `grace` are cut. This call blocks.
    pub fn shutdown(self, grace: Duration) -> io::Result<()> {
        let (handle, committer) = (self.handle.clone(), self.committer.clone());
        let finishing = self.handle.spawn(async move {
            let started = time::now(&handle);
            // Writes that are still unconfirmed then get no answer.
            _ = time::timeout(&handle, grace, committer.finish()).await;
            time::now(&handle) - started
        });
        self.control.shutdown(grace.saturating_sub(finishing.wait()??));
        self.serving.wait()??
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

fn bind(context: &Handle, address: SocketAddr) -> io::Result<TcpListener> {
    for _ in 1..BIND_TRIES {
        match TcpListener::bind(context, address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                context.wait_for(time::sleep(context, BIND_PAUSE))??;
            }
            bound => return bound,
        }
    }
    TcpListener::bind(context, address)
}

fn pool(name: &str, threads: usize) -> io::Result<ThreadPool> {
    ThreadPool::builder().thread_name(name).threads(threads).build()
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}
