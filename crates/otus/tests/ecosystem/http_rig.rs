//! A server on a thread of its own, and clients that write each byte themselves.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use axum::Router;
use otus::compat::hyper::Server;
use otus::net::TcpListener;
use otus::server::Acceptor;
use otus::{Backend, Executor, Handle, ThreadPool};

use crate::support::*;

pub(crate) const IDLE: Duration = Duration::from_millis(400);

pub(crate) struct Rig {
    pub(crate) pool: ThreadPool,
    pub(crate) address: SocketAddr,
    /// The kind of each error that ended a connection.
    pub(crate) errors: mpsc::Receiver<ErrorKind>,
}

impl Rig {
    pub(crate) fn start(
        backend: Backend,
        idle_timeout: Duration,
        app: impl FnOnce(Handle) -> Router,
    ) -> Self {
        let pool = ThreadPool::builder().backend(backend).threads(1).build().unwrap();
        let listener = TcpListener::bind(&pool, loopback()).unwrap();
        let (address, (report, errors)) = (listener.local_addr().unwrap(), mpsc::channel());
        let acceptor = Acceptor::new(listener)
            .idle_timeout(idle_timeout)
            .on_error(move |_, error| _ = report.send(error.kind()));
        pool.spawn(Server::new(&pool).serve(acceptor, app(pool.handle())));
        Self { pool, address, errors }
    }

    /// Connects, and sends `bytes`.
    pub(crate) fn send(&self, bytes: impl AsRef<[u8]>) -> BlockingPeer {
        let mut client = BlockingPeer::connect(self.address).unwrap();
        client.write_all(bytes.as_ref()).unwrap();
        client
    }
}

/// Runs every case on every back end, all at once, since each spends its time waiting.
pub(crate) fn side_by_side<C: Copy + Send + 'static, const N: usize>(
    cases: [C; N],
    test: fn(Backend, C),
) {
    watched("every back end".to_owned(), move || {
        thread::scope(|threads| {
            for &backend in backends() {
                for (index, case) in cases.into_iter().enumerate() {
                    let thread = thread::Builder::new().name(format!("case {index} on {backend}"));
                    thread.spawn_scoped(threads, move || test(backend, case)).unwrap();
                }
            }
        });
    });
}

pub(crate) fn read_text(client: impl Read) -> String {
    String::from_utf8(read_to_end(client).unwrap()).unwrap()
}

/// HTTP/2 frames.
pub(crate) mod frames {
    pub(crate) const DATA: u8 = 0;
    pub(crate) const GOAWAY: u8 = 7;
    pub(crate) const END_STREAM: u8 = 1;

    /// The preface, and empty settings.
    pub(crate) const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

    pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        let len = (payload.len() as u32).to_be_bytes();
        [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    }

    /// The head of a POST of `/` on stream 1, with a body to follow.
    pub(crate) fn post() -> Vec<u8> {
        frame(1, 4, 1, b"\x83\x86\x84\x01\x01x")
    }

    pub(crate) fn kinds(mut bytes: &[u8]) -> Vec<u8> {
        let mut kinds = Vec::new();
        while let [a, b, c, kind, ..] = *bytes {
            kinds.push(kind);
            bytes = &bytes[9 + u32::from_be_bytes([0, a, b, c]) as usize..];
        }
        kinds
    }
}
