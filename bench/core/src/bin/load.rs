//! The client of the echo benchmarks: `load PORT SERVER_PID PATTERN CONNECTIONS SIZE SECONDS`.
//! It checks every byte, and prints one JSON object.
//!
//! | Pattern | |
//! |---|---|
//! | `even` | Every connection keeps one message in flight. |
//! | `skewed` | Only every fourth does, which defeats dealing connections out to threads in turn. |
//! | `churn` | As `even`, but each message has a new connection. |
//! | `fan_out` | One connection sends a message, and the next once every connection has had it. |
//! | `idle` | One message each, in turn, and then silence. |

use std::io::{ErrorKind, Read, Write};
use std::net::{self, SocketAddr};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const WARM_UP: Duration = Duration::from_millis(100);
/// Messages start at this many places in one run of bytes, so that a misdirected reply shows.
const STARTS: usize = 251;

struct Client {
    stream: TcpStream,
    start: usize,
    sent: usize,
    received: usize,
    replies: u64,
}

struct Load {
    address: SocketAddr,
    size: usize,
    churns: bool,
    /// When fanning out, the connections that have yet to get the present message.
    awaited: Option<usize>,
    bytes: Vec<u8>,
    scratch: Vec<u8>,
    poll: Poll,
}

impl Load {
    fn connect(&self) -> net::TcpStream {
        let stream = net::TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    fn connect_and_echo(&mut self) -> net::TcpStream {
        let stream = self.connect();
        if self.awaited.is_none() {
            // A large message does not fit the buffers unless its reply is read meanwhile.
            let (mut writer, message) = (&stream, &self.bytes[..self.size]);
            thread::scope(|threads| {
                match message.len() > 65_536 {
                    true => drop(threads.spawn(move || writer.write_all(message).unwrap())),
                    false => writer.write_all(message).unwrap(),
                }
                (&stream).read_exact(&mut self.scratch[..self.size]).unwrap();
            });
        }
        stream
    }

    fn watch(&self, stream: net::TcpStream, index: usize) -> TcpStream {
        stream.set_nonblocking(true).unwrap();
        let mut stream = TcpStream::from_std(stream);
        self.poll
            .registry()
            .register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)
            .unwrap();
        stream
    }

    fn send(&self, client: &mut Client) {
        while client.sent < self.size {
            match client.stream.write(&self.bytes[client.start..][client.sent..self.size]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                count => client.sent += count.unwrap(),
            }
        }
    }

    fn receive(&mut self, client: &mut Client, index: usize) {
        let count = match client.stream.read(&mut self.scratch) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            count => count.unwrap(),
        };
        assert!(
            count > 0
                && self.scratch[..count] == self.bytes[client.start + client.received..][..count],
            "wrong reply"
        );
        client.received += count;
        if client.received == self.size {
            (client.sent, client.received, client.start) = (0, 0, (client.start + 1) % STARTS);
            client.replies += 1;
            if let Some(awaited) = &mut self.awaited {
                (client.sent, *awaited) = (self.size, *awaited - 1);
            }
            if self.churns {
                // A reset leaves no TIME_WAIT behind to use up the ports.
                socket2::SockRef::from(&client.stream).set_linger(Some(Duration::ZERO)).unwrap();
                client.stream = self.watch(self.connect(), index);
            }
        }
    }

    fn run_for(&mut self, clients: &mut [Client], duration: Duration) {
        let (mut events, until) = (Events::with_capacity(clients.len()), Instant::now() + duration);
        clients.iter_mut().for_each(|client| client.replies = 0);
        while Instant::now() < until {
            self.poll.poll(&mut events, Some(duration)).unwrap();
            for event in &events {
                let client = &mut clients[event.token().0];
                if event.is_readable() {
                    self.receive(client, event.token().0);
                }
                self.send(client);
            }
            if self.awaited == Some(0) {
                (self.awaited, clients[0].sent) = (Some(clients.len()), 0);
                self.send(&mut clients[0]);
            }
        }
    }
}

/// Of all the process's threads.
fn cpu_seconds(pid: &str) -> f64 {
    let nanos = |stat: String| stat.split(' ').next().unwrap().parse::<f64>().unwrap();
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")))
        .map(nanos)
        .sum::<f64>()
        / 1e9
}

fn resident_bytes(pid: &str) -> f64 {
    let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let mut words = totals.split_whitespace().skip_while(|&word| word != "Rss:");
    words.nth(1).unwrap().parse::<f64>().unwrap() * 1024.0
}

fn main() {
    let [port, pid, pattern, count, size, seconds] = &env::args().skip(1).collect::<Vec<_>>()[..]
    else {
        panic!("usage: load PORT SERVER_PID PATTERN CONNECTIONS SIZE SECONDS");
    };
    let (count, size): (usize, usize) = (count.parse().unwrap(), size.parse().unwrap());
    let mut load = Load {
        address: ([127, 0, 0, 1], port.parse().unwrap()).into(),
        size,
        churns: pattern == "churn",
        awaited: (pattern == "fan_out").then_some(0),
        bytes: (0..size + STARTS).map(|place| (place % STARTS) as u8).collect(),
        scratch: vec![0; size + 1],
        poll: Poll::new().unwrap(),
    };
    let _first = load.awaited.is_none().then(|| load.connect_and_echo());
    let resident = resident_bytes(pid);
    let streams: Vec<_> = (0..count).map(|_| load.connect_and_echo()).collect();
    // A server that fans out must know of every connection before the first message.
    thread::sleep(WARM_UP);
    if pattern == "idle" {
        return println!(r#"{{"bytes": {}}}"#, (resident_bytes(pid) - resident) / count as f64);
    }

    let stride = if pattern == "skewed" { 4 } else { 1 };
    let (active, _silent): (Vec<_>, Vec<_>) =
        streams.into_iter().enumerate().partition(|(place, _)| place % stride == 0);
    let client = |(index, (_, stream))| {
        let stream = load.watch(stream, index);
        let (start, sent) = if load.awaited.is_some() { (0, size) } else { (index % STARTS, 0) };
        Client { stream, start, sent, received: 0, replies: 0 }
    };
    let mut clients: Vec<_> = active.into_iter().enumerate().map(client).collect();

    load.run_for(&mut clients, WARM_UP);
    let before = (Instant::now(), cpu_seconds(pid), cpu_seconds("self"));
    load.run_for(&mut clients, Duration::from_secs_f64(seconds.parse().unwrap()));
    let (elapsed, server, own) = (
        before.0.elapsed().as_secs_f64(),
        cpu_seconds(pid) - before.1,
        cpu_seconds("self") - before.2,
    );
    let replies = clients.iter().map(|client| client.replies).sum::<u64>() as f64;
    let starved = clients.iter().filter(|client| client.replies == 0).count();
    println!(
        r#"{{"cost": {}, "cpu_us": {}, "period_us": {}, "starved": {starved}}}"#,
        server / own,
        server * 1e6 / replies,
        elapsed * 1e6 / replies
    );
}
