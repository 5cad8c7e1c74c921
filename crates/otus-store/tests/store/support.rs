//! Servers in this process, and ways to look at them.

use otus_store::{BlockingClient, CallError, Edit, Endpoint, Error, ListRequest};
use otus_store::{Server, ServerBuilder};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};
use tempfile::{TempDir, tempdir};

pub(crate) const PASSWORD: &str = "correct horse";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// For the primary of a test that stops a mirror, and writes on.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct Store {
    pub(crate) server: Server,
    pub(crate) folder: TempDir,
}

impl Store {
    pub(crate) fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub(crate) fn with(configure: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let folder = tempdir().unwrap();
        Self { server: start(folder.path(), configure), folder }
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        endpoint(self.server.local_addr(), "admin")
    }

    pub(crate) fn admin(&self) -> BlockingClient {
        admin(self.server.local_addr())
    }

    pub(crate) fn user(&self, name: &str) -> BlockingClient {
        BlockingClient::open(&endpoint(self.server.local_addr(), name)).unwrap()
    }

    pub(crate) fn stranger(&self) -> BlockingClient {
        BlockingClient::connect(self.server.local_addr()).unwrap()
    }
}

pub(crate) fn start(
    folder: &Path,
    configure: impl FnOnce(ServerBuilder) -> ServerBuilder,
) -> Server {
    let builder = Server::builder(folder).listen(own_address()).threads(2);
    configure(builder).start(|| Ok(PASSWORD.into())).unwrap()
}

/// Any free port. Where loopback has many addresses it is on one that no other test has, so that
/// the port stays free while its server restarts.
pub(crate) fn own_address() -> SocketAddr {
    let part = || fastrand::u8(1..255);
    let ip = if cfg!(target_os = "linux") { [127, part(), part(), part()] } else { [127, 0, 0, 1] };
    (ip, 0).into()
}

pub(crate) fn endpoint(address: SocketAddr, user: &str) -> Endpoint {
    Endpoint::new(address.to_string(), user, PASSWORD)
}

/// Waits for a server that is starting, or a mirror that is taking its first copy.
pub(crate) fn admin(address: SocketAddr) -> BlockingClient {
    eventually("a login", || BlockingClient::open(&endpoint(address, "admin")).ok())
}

/// Asks until there is an answer: a server announces nothing to its clients.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub(crate) fn catch_up(mirror: &BlockingClient, primary: &BlockingClient) {
    let sequence = primary.info().unwrap().sequence;
    eventually("the mirror to catch up", || {
        let info = mirror.info().unwrap();
        (info.sequence >= sequence && !info.primary.unwrap().copying).then_some(())
    });
}

/// Waits until writes wait for a mirror that has just started.
#[track_caller]
pub(crate) fn await_level(primary: &BlockingClient) {
    eventually("a level mirror", || {
        let info = primary.info().unwrap();
        let is_level = info.mirrors.first().is_some_and(|it| it.lag == 0 && !it.copying);
        (is_level && info.problems().is_empty()).then_some(())
    });
}

/// The log is cut only once a checkpoint has taken its writes.
#[track_caller]
pub(crate) fn await_short_log(primary: &BlockingClient, bytes: u64) {
    eventually("a checkpoint", || {
        (primary.info().unwrap().counters["log_bytes"] <= bytes).then_some(())
    });
}

#[track_caller]
pub(crate) fn refusal<T: Debug>(result: Result<T, CallError<Error>>) -> Error {
    match result {
        Err(CallError::Service(error)) => error,
        other => panic!("expected a refusal, and got {other:?}"),
    }
}

pub(crate) fn put(key: &str, value: impl Into<Vec<u8>>) -> Edit {
    Edit::Put { key: key.into(), value: value.into() }
}

pub(crate) fn records(client: &BlockingClient) -> BTreeMap<String, Vec<u8>> {
    let mut request = ListRequest::new("");
    request.recursive = true;
    let mut records = BTreeMap::new();
    loop {
        let page = client.list(request.clone()).unwrap();
        for entry in page.entries {
            records.insert(entry.name().into(), client.get(entry.name()).unwrap().into());
        }
        let Some(next) = page.next else { return records };
        request.start = next;
    }
}

/// A folder that is restored from a backup of the client's server.
pub(crate) fn restored_copy(client: &BlockingClient) -> TempDir {
    let backup = Vec::from_iter(client.backup().flat_map(|part| part.unwrap().bytes));
    let folder = tempfile::tempdir().unwrap();
    otus_store::restore(&backup[..], folder.path()).unwrap();
    folder
}
