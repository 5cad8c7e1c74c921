//! curl and openssl.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::{fs, net};

use axum::{Router, routing::get};
use otus::compat::hyper::Server;
use otus::net::{TcpListener, TcpStream};
use otus::server::Acceptor;
use otus::tls::TlsStream;
use otus::{Backend, Executor, FutureExt, ThreadPool};
use tempfile::TempDir;

use crate::authority::Authority;
use crate::support::*;

/// A web server for `127.0.0.1`, and a folder with its authority's certificate.
struct Site {
    pool: ThreadPool,
    address: SocketAddr,
    errors: mpsc::Receiver<String>,
    folder: TempDir,
}

impl Site {
    fn new(backend: Backend, is_encrypted: bool) -> Self {
        let pool = ThreadPool::builder().backend(backend).build().unwrap();
        let (ca, folder) = (Authority::new("ca"), TempDir::new().unwrap());
        fs::write(folder.path().join("ca.pem"), ca.own().certificate).unwrap();
        let listener = TcpListener::bind(&pool, loopback()).unwrap();
        let (address, (report, errors)) = (listener.local_addr().unwrap(), mpsc::channel());
        let acceptor = Acceptor::new(listener).on_error(move |_, e| _ = report.send(e.to_string()));
        let mut server = Server::new(&pool);
        if is_encrypted {
            let expired = ca.issue_until("expired.test", 2001).identity();
            server = server.tls(&ca.server("127.0.0.1").add_identity(expired).build().unwrap());
        }
        pool.spawn(server.serve(acceptor, Router::new().route("/", get(|| async { "hello" }))));
        Self { pool, address, errors, folder }
    }

    /// Every host name leads to this site.
    fn curl(&self, version: &str, url: &str) -> Output {
        Command::new("curl")
            .args(["-q", "-sS", "--noproxy", "*", "--max-time", "60", "--cacert", "ca.pem"])
            .args(["--connect-to", &format!("::{}", self.address), "-w", " %{http_version}"])
            .args([version, url])
            .current_dir(&self.folder)
            .output()
            .unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.pool.stop();
    }
}

#[test]
#[ignore = "needs curl"]
fn curl_speaks_both_versions_with_and_without_tls() {
    on_every_backend(|backend| {
        for (scheme, http2) in [("http", "--http2-prior-knowledge"), ("https", "--http2")] {
            let site = Site::new(backend, scheme == "https");
            for (version, expected) in [("--http1.1", "hello 1.1"), (http2, "hello 2")] {
                let output = site.curl(version, &format!("{scheme}://127.0.0.1/"));
                assert_eq!(output.stdout, expected.as_bytes(), "{output:?}");
            }
        }
    });
}

#[test]
#[ignore = "needs curl"]
fn failed_handshakes_are_reported_and_the_server_serves_on() {
    on_every_backend(|backend| {
        let site = Site::new(backend, true);
        let _silent = net::TcpStream::connect(site.address).unwrap();
        let mut garbage = net::TcpStream::connect(site.address).unwrap();
        garbage.write_all(&[0xff; 100]).unwrap();
        assert!(site.errors.recv().unwrap().contains("not TLS"));
        for url in ["https://expired.test/", "https://wrong.test/"] {
            const NOT_VERIFIED: i32 = 60;
            assert_eq!(site.curl("--http1.1", url).status.code(), Some(NOT_VERIFIED));
        }
        assert!(site.errors.iter().any(|error| error.contains("CertificateExpired")));
        assert_eq!(site.curl("--http2", "https://127.0.0.1/").stdout, b"hello 2");
    });
}

#[test]
#[ignore = "needs openssl"]
fn openssl_verifies_the_server_and_sees_a_clean_end() {
    on_every_backend(|backend| {
        let site = Site::new(backend, true);
        let request = site.folder.path().join("request");
        fs::write(&request, "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n").unwrap();
        for version in ["-tls1_2", "-tls1_3"] {
            let output = Command::new("openssl")
                .args(["s_client", "-quiet", "-verify_return_error", "-CAfile", "ca.pem", version])
                .args(["-connect", &site.address.to_string()])
                .stdin(fs::File::open(&request).unwrap())
                .current_dir(&site.folder)
                .output()
                .unwrap();
            assert!(output.status.success() && output.stdout.ends_with(b"hello"), "{output:?}");
        }
    });
}

struct Child(std::process::Child);

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs openssl"]
fn the_client_shows_its_certificate_to_an_openssl_server() {
    on_every_backend(|backend| {
        let (ctx, ca, folder) = (shared(backend), Authority::new("ca"), TempDir::new().unwrap());
        let issued = ca.issue("db.test");
        fs::write(folder.path().join("server.pem"), issued.certificate + &issued.key).unwrap();
        fs::write(folder.path().join("ca.pem"), ca.own().certificate).unwrap();
        let config = ca.client().identity(ca.issue("me").identity()).build().unwrap();
        for version in ["-tls1_2", "-tls1_3"] {
            let server = Command::new("openssl")
                .args(["s_server", "-accept", "127.0.0.1:0", "-naccept", "1", "-rev", version])
                .args(["-cert", "server.pem", "-CAfile", "ca.pem", "-Verify", "1"])
                .arg("-verify_return_error")
                .current_dir(&folder)
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn();
            let mut server = Child(server.unwrap());
            let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
            let address =
                lines.find_map(|line| line.unwrap().strip_prefix("ACCEPT ")?.parse().ok());
            let call = async {
                let tcp = TcpStream::connect(&ctx, address.unwrap()).await?;
                let stream = TlsStream::connect(&ctx, &config, "db.test", tcp).await?;
                stream.write_all("otus\n").await?;
                std::io::Result::Ok(stream.read_exact(Vec::new(), 5).await?.1)
            };
            assert_eq!(ctx.block_on(call.cancel_after(PATIENCE / 2)).unwrap().unwrap(), b"suto\n");
        }
    });
}
