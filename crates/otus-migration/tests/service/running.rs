//! The service as a child process.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{fs, iter};

use otus::Backend;

use crate::authority::Authority;
use crate::support::*;

/// The contents of `/files/large`.
pub(crate) fn large_file() -> Vec<u8> {
    pattern(1 << 20)
}

pub(crate) struct Service {
    pub(crate) web: SocketAddr,
    pub(crate) grpc: SocketAddr,
    pub(crate) authority: Authority,
    pub(crate) is_on_otus: bool,
    child: Child,
    _folder: tempfile::TempDir,
}

impl Service {
    /// With no back end, it runs on tokio.
    fn start(backend: Option<Backend>, database: Option<&str>) -> Self {
        let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new("test"));
        let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        let issued = authority.issue("localhost");
        write("ca.pem", authority.own().certificate.as_bytes());
        write("server.pem", issued.certificate.as_bytes());
        write("server.key", issued.key.as_bytes());
        fs::create_dir(folder.path().join("public")).unwrap();
        write("public/large", &large_file());

        let (on_tokio, on_otus) = (env!("CARGO_BIN_EXE_on-tokio"), env!("CARGO_BIN_EXE_on-otus"));
        let mut child = Command::new(backend.map_or(on_tokio, |_| on_otus))
            .arg(folder.path())
            .envs(backend.map(|backend| ("OTUS_BACKEND", backend.to_string())))
            .env_remove("DATABASE")
            .envs(database.map(|settings| ("DATABASE", settings)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let (web, grpc) = line.trim().split_once(' ').expect("the service did not start");
        let (web, grpc) = (web.parse().unwrap(), grpc.parse().unwrap());
        Self { web, grpc, authority, is_on_otus: backend.is_some(), child, _folder: folder }
    }

    /// Begins the graceful shutdown.
    pub(crate) fn stop(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.request(method, format!("http://{}{path}", self.web))
    }

    pub(crate) async fn get(&self, path: &str) -> reqwest::Response {
        self.request(reqwest::Method::GET, path).send().await.unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub(crate) fn on_both(test: impl AsyncFn(&mut Service) + Send + Sync + 'static) {
    on_both_with(None, test);
}

/// After each test, the service must shut down by itself and succeed.
pub(crate) fn on_both_with(
    database: Option<String>,
    test: impl AsyncFn(&mut Service) + Send + Sync + 'static,
) {
    let test = Arc::new(test);
    for backend in iter::once(None).chain(backends().iter().copied().map(Some)) {
        let (test, database) = (test.clone(), database.clone());
        watched(backend.map_or("tokio".to_owned(), |backend| backend.to_string()), move || {
            let mut service = Service::start(backend, database.as_deref());
            let clients = tokio::runtime::Builder::new_current_thread().enable_all().build();
            clients.unwrap().block_on(test(&mut service));
            service.stop();
            assert!(service.child.wait().unwrap().success());
        });
    }
}
