//! The two servers, each in a process of its own, and the bytes of their calls.

use crate::load::Exchange;
use crate::{KEYS, VALUE_BYTES};
use anyhow::{Context, Result};
use bytes::Bytes;
use otus_rpc::__wire::{Header, encode_frame};
use otus_store::{Client, Role, Server};
use serde::Serialize;
use std::io::{self, BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;
use std::{env, fs};
use tempfile::{TempDir, tempdir};

const PASSWORD: &str = "benchmark";
const LISTENING: &str = "listening on ";

pub struct Contestant {
    pub address: SocketAddr,
    pub login: Exchange,
    pub gets: Rc<[Exchange]>,
    pub puts: Rc<[Exchange]>,
    pub clients: Vec<otus::net::TcpStream>,
    process: Process,
}

impl Contestant {
    pub fn otus() -> Result<Self> {
        Self::store(Command::new(env::current_exe()?).arg("--serve"))
    }

    pub fn program(path: &str) -> Result<Self> {
        let mut command = Command::new(path);
        command.env("OTUS_STORE_PASSWORD", PASSWORD);
        Self::store(command.args(["serve", "--listen", "127.0.0.1:0", "--data"]))
    }

    fn store(command: &mut Command) -> Result<Self> {
        let mut process = Process::start(command)?;
        Ok(Self {
            address: process.line_with(LISTENING)?.trim_start_matches(LISTENING).parse()?,
            login: frames("log_in", &("admin", PASSWORD), &Role::Admin),
            gets: each_record(|key, value| frames("get", &(key,), &value)),
            puts: each_record(|key, value| frames("put", &(key, value), &())),
            clients: Vec::new(),
            process,
        })
    }

    /// Redis is set to be as durable as the store: it syncs its log before it answers a write.
    pub fn redis() -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["--requirepass", PASSWORD, "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        // A rewrite would run in a process whose time is not counted.
        command.args(["--auto-aof-rewrite-percentage", "0", "--dir"]);
        let mut process = Process::start(&mut command)?;
        process.line_with("Ready to accept connections")?;
        let ok = || b"+OK\r\n".to_vec();
        Ok(Self {
            address,
            login: resp(&[b"AUTH", PASSWORD.as_bytes()], ok()),
            gets: each_record(|key, value| resp(&[b"GET", key.as_bytes()], bulk(&value))),
            puts: each_record(|key, value| resp(&[b"SET", key.as_bytes(), &value], ok())),
            clients: Vec::new(),
            process,
        })
    }

    /// The time that the server's threads have run, in the kernel or out of it.
    pub fn cpu_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.child.id()))?;
        let times = threads.map(|thread| {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
        });
        times.sum()
    }

    /// What the server has sent towards the disk, in whole pages, without the file system's journal.
    pub fn bytes_written(&self) -> Result<u64> {
        let figures = fs::read_to_string(format!("/proc/{}/io", self.process.child.id()))?;
        let bytes = figures.lines().find_map(|line| line.strip_prefix("write_bytes: "));
        Ok(bytes.context("the kernel does not count writes")?.parse()?)
    }
}

/// The child's part: serves with the default settings until its standard input ends.
pub fn serve_otus(folder: &str) -> Result<()> {
    let builder = Server::builder(folder).listen(([127, 0, 0, 1], 0).into());
    let server = builder.start(|| Ok(PASSWORD.into()))?;
    println!("{LISTENING}{}", server.local_addr());
    io::read_to_string(io::stdin())?;
    Ok(())
}

fn each_record(exchange: impl Fn(&str, Bytes) -> Exchange) -> Rc<[Exchange]> {
    let value = |number| format!("{number:0VALUE_BYTES$}").into();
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

struct Process {
    child: Child,
    _folder: TempDir,
}

impl Process {
    /// Runs `command` with a new data folder as its last argument.
    fn start(command: &mut Command) -> Result<Self> {
        let folder = tempdir()?;
        let child = command.arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, _folder: folder })
    }

    fn line_with(&mut self, text: &str) -> Result<String> {
        let output = BufReader::new(self.child.stdout.as_mut().context("no output")?);
        let mut lines = output.lines().map_while(io::Result::ok);
        lines.find(|line| line.contains(text)).context("the server did not start")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
