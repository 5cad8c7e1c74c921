//! What `on-otus` and `on-tokio` share. Each holds the same programs, written as its library's
//! manual teaches, and is run as `PROGRAM [PORT [UPSTREAM_PORT]]`.
//!
//! `THREADS` replaces the default number of threads. The TLS servers read `cert.pem` and `key.pem`
//! in the working directory.

use std::collections::HashMap;
use std::env;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// The length of a line, and of a message that is fanned out.
pub const MESSAGE: usize = 64;
pub const LONGEST_LINE: usize = 1024;
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
pub const BLOCKING_CALLS: usize = 10_000;
/// Each task of the tree but the leaves has ten children, which makes a million leaves.
pub const TREE_DEPTH: u32 = 6;
pub const TREE_BRANCHES: usize = 10;
pub const TREE_LEAVES: usize = TREE_BRANCHES.pow(TREE_DEPTH);

pub fn program() -> String {
    env::args().nth(1).expect("usage: PROGRAM [PORT [UPSTREAM_PORT]]")
}

pub fn address() -> SocketAddr {
    loopback(2)
}

/// Where a proxy sends its connections.
pub fn upstream() -> SocketAddr {
    loopback(3)
}

fn loopback(argument: usize) -> SocketAddr {
    ([127, 0, 0, 1], env::args().nth(argument).expect("a port").parse().expect("a port")).into()
}

pub fn threads() -> Option<usize> {
    env::var("THREADS").ok().map(|count| count.parse().expect("a number of threads"))
}

/// Stands for a handler's own work.
pub fn compute() {
    let until = Instant::now() + Duration::from_micros(50);
    while Instant::now() < until {}
}

/// Awaits `work`, which makes `count` operations, and prints its figures as `load` does.
pub async fn report<T>(count: usize, work: impl Future<Output = T>) -> T {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let (started, cpu_before) = (Instant::now(), cpu_time());
    let output = work.await;
    let cpu = (cpu_time() - cpu_before).as_secs_f64() * 1e6 / count as f64;
    println!(r#"{{"cpu": {cpu}, "rate": {}}}"#, count as f64 / started.elapsed().as_secs_f64());
    output
}

/// The number in a line of Redis's protocol, such as `*3\r\n` or `$5\r\n`.
pub fn count_in(line: &[u8]) -> usize {
    str::from_utf8(&line[1..]).unwrap().trim_end().parse().unwrap()
}

/// The keys and values of a server that knows Redis's `GET` and `SET`.
#[derive(Default)]
pub struct Table(Mutex<HashMap<Vec<u8>, Vec<u8>>>);

impl Table {
    /// Puts the answer to a command in `reply`. Each word still has its line end.
    pub fn answer(&self, words: &[Vec<u8>], reply: &mut Vec<u8>) {
        reply.clear();
        let mut table = self.0.lock().unwrap();
        match words {
            [verb, key] if verb == b"GET\r\n" => match table.get(key) {
                Some(value) => {
                    write!(reply, "${}\r\n", value.len() - 2).unwrap();
                    reply.extend(value);
                }
                None => reply.extend(b"$-1\r\n"),
            },
            [verb, key, value] if verb == b"SET\r\n" => {
                table.insert(key.clone(), value.clone());
                reply.extend(b"+OK\r\n");
            }
            _ => reply.extend(b"-ERR unknown command\r\n"),
        }
    }
}

#[cfg(feature = "protocols")]
pub fn tls_provider() -> std::sync::Arc<tokio_rustls::rustls::crypto::CryptoProvider> {
    tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().into()
}

#[cfg(feature = "protocols")]
pub async fn websocket_echo(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
) -> tokio_tungstenite::tungstenite::Result<()> {
    use futures_util::{SinkExt, TryStreamExt};

    let mut socket = tokio_tungstenite::accept_async(stream).await?;
    while let Some(message) = socket.try_next().await? {
        if message.is_text() || message.is_binary() {
            socket.send(message).await?;
        }
    }
    Ok(())
}
