//! A server on a thread of its own, and clients that write each byte themselves.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use axum::Router;
use otus::compat::hyper::Server;
use otus::net::TcpListener;
use otus::server::{Acceptor, Control};
use otus::{Backend, Executor, Handle, Task, ThreadPool};

use crate::support::*;

pub(crate) const IDLE: Duration = Duration::from_millis(400);

pub(crate) struct Rig {
    pub(crate) pool: ThreadPool,
    pub(crate) address: SocketAddr,
    /// The kind of each error that ended a connection.
    pub(crate) errors: mpsc::Receiver<ErrorKind>,
    pub(crate) control: Control<SocketAddr>,
    served: Task<io::Result<()>>,
}

impl Rig {
    pub(crate) fn start(
        backend: Backend,
        idle_timeout: Duration,
        app: impl FnOnce(Handle) -> Router,
    ) -> Self {
        let pool = one_thread(backend);
        let app = app(pool.handle());
        Self::on(pool, app, |acceptor| acceptor.idle_timeout(idle_timeout), |server| server)
    }

    pub(crate) fn on(
        pool: ThreadPool,
        app: Router,
        set_up_acceptor: impl FnOnce(Acceptor<TcpListener>) -> Acceptor<TcpListener>,
        set_up_server: impl FnOnce(Server) -> Server,
    ) -> Self {
        let listener = TcpListener::bind(&pool, loopback()).unwrap();
        let (address, (report, errors)) = (listener.local_addr().unwrap(), mpsc::channel());
        let acceptor = set_up_acceptor(Acceptor::new(listener))
            .on_error(move |_, error| _ = report.send(error.kind()));
        let control = acceptor.control();
        let served = pool.spawn(set_up_server(Server::new(&pool)).serve(acceptor, app));
        Self { pool, address, errors, control, served }
    }

    /// Waits for the end of a shutdown, and gives the errors that nobody has taken yet.
    pub(crate) fn finish(self) -> Vec<ErrorKind> {
        self.served.wait().unwrap().unwrap().unwrap();
        self.errors.try_iter().collect()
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

pub(crate) fn one_thread(backend: Backend) -> ThreadPool {
    ThreadPool::builder().backend(backend).threads(1).build().unwrap()
}

/// Reads an HTTP/1.1 response as far as its body.
pub(crate) fn read_head(mut client: impl Read) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        client.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

/// HTTP/2 frames.
pub(crate) mod frames {
    pub(crate) const DATA: u8 = 0;
    pub(crate) const HEADERS: u8 = 1;
    pub(crate) const GOAWAY: u8 = 7;
    pub(crate) const WINDOW_UPDATE: u8 = 8;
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

    /// The head of a POST of `path`.
    pub(crate) fn request(stream: u32, flags: u8, path: &str, extra: &[(&str, &str)]) -> Vec<u8> {
        let mut block = b"\x83\x86\x01\x01x".to_vec();
        for (name, value) in [(":path", path)].iter().chain(extra) {
            let (name, value) = (name.as_bytes(), value.as_bytes());
            block.extend([&[0, name.len() as u8], name, &[value.len() as u8], value].concat());
        }
        frame(HEADERS, 4 | flags, stream, &block)
    }

    pub(crate) struct Frame {
        pub(crate) kind: u8,
        pub(crate) ends_stream: bool,
        pub(crate) stream: u32,
        pub(crate) payload: Vec<u8>,
    }

    /// Reads the next frame of headers or data.
    pub(crate) fn next_of_a_response(mut client: impl std::io::Read) -> Frame {
        loop {
            let mut header = [0; 9];
            client.read_exact(&mut header).unwrap();
            let [a, b, c, kind, flags, stream @ ..] = header;
            let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
            client.read_exact(&mut payload).unwrap();
            if kind == DATA || kind == HEADERS {
                let (ends_stream, stream) = (flags & END_STREAM != 0, u32::from_be_bytes(stream));
                return Frame { kind, ends_stream, stream, payload };
            }
        }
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
