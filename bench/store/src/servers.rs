//! The two servers, each in a process of its own, and the bytes of their calls.

use crate::process::{PASSWORD, Process, serve};
use anyhow::Result;
use bytes::Bytes;
use otus_rpc::__wire::{Header, encode_frame};
use otus_store::{Client, Role};
use serde::Serialize;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use tempfile::{TempDir, tempdir};

pub const KEYS: usize = 10_000;
pub const VALUE_BYTES: usize = 64;

/// A request, and the reply that it must get.
pub struct Exchange {
    pub request: Bytes,
    pub reply: Bytes,
}

pub struct Contestant {
    pub address: SocketAddr,
    pub login: Exchange,
    pub gets: Rc<[Exchange]>,
    pub puts: Rc<[Exchange]>,
    encode_put: fn(&str, Bytes) -> Exchange,
    pub clients: Vec<otus::net::TcpStream>,
    pub process: Process,
    _folder: TempDir,
}

impl Contestant {
    pub fn store(program: &Path) -> Result<Self> {
        let folder = tempdir()?;
        let (process, address) = serve(program, folder.path())?;
        let encode_put = |key: &str, value| frames("put", &(key, value), &());
        Ok(Self {
            address,
            login: frames("log_in", &("admin", PASSWORD), &Role::Admin),
            gets: each_record(|key, value| frames("get", &(key,), &value)),
            puts: each_record(encode_put),
            encode_put,
            clients: Vec::new(),
            process,
            _folder: folder,
        })
    }

    /// Redis is set to be as durable as the store: it syncs its log before it answers a write.
    pub fn redis() -> Result<Self> {
        let (address, folder) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, tempdir()?);
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["--requirepass", PASSWORD, "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        // A rewrite would run in a process whose time is not counted.
        command.args(["--auto-aof-rewrite-percentage", "0", "--dir"]).arg(folder.path());
        let mut process = Process::start(&mut command)?;
        process.line_with("Ready to accept connections")?;
        const OK: &[u8] = b"+OK\r\n";
        let encode_put =
            |key: &str, value: Bytes| resp(&[b"SET", key.as_bytes(), &value], OK.into());
        Ok(Self {
            address,
            login: resp(&[b"AUTH", PASSWORD.as_bytes()], OK.into()),
            gets: each_record(|key, value| resp(&[b"GET", key.as_bytes()], bulk(&value))),
            puts: each_record(encode_put),
            encode_put,
            clients: Vec::new(),
            process,
            _folder: folder,
        })
    }

    pub fn put(&self, key: &str, number: usize) -> Exchange {
        (self.encode_put)(key, value(number))
    }
}

fn value(number: usize) -> Bytes {
    format!("{number:0VALUE_BYTES$}").into()
}

fn each_record(exchange: impl Fn(&str, Bytes) -> Exchange) -> Rc<[Exchange]> {
    (0..KEYS).map(|number| exchange(&format!("key:{number:012}"), value(number))).collect()
}

fn frames(name: &str, arguments: &impl Serialize, result: &impl Serialize) -> Exchange {
    let message = Client::MESSAGES.iter().find(|message| message.name() == name).unwrap();
    let (header, mut request, mut reply) = (Header::call(message.id(), 1), Vec::new(), Vec::new());
    encode_frame(&mut request, header, arguments, u32::MAX).unwrap();
    encode_frame(&mut reply, header.reply(), result, u32::MAX).unwrap();
    Exchange { request: request.into(), reply: reply.into() }
}

fn resp(words: &[&[u8]], reply: Vec<u8>) -> Exchange {
    let count = format!("*{}\r\n", words.len()).into_bytes();
    let request = count.into_iter().chain(words.iter().flat_map(|word| bulk(word))).collect();
    Exchange { request, reply: reply.into() }
}

fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
