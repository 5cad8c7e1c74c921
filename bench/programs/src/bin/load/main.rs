//! The client: `load PORT SERVER_PID PROTOCOL PATTERN CONNECTIONS SIZE RATE SECONDS`. It checks
//! every byte of every reply, and prints one JSON object.
//!
//! | Pattern | |
//! |---|---|
//! | `closed` | Every connection keeps one request in flight. |
//! | `churn` | The same, but each request has a new connection. |
//! | `fan-out` | One connection sends a request, and the next once every connection has had it. |
//! | `open` | `RATE` requests a second go out at random times, whether or not replies have come. |
//! | `idle` | One request each, in turn, and then silence. |
//!
//! If `closed` or `churn` has a `RATE`, an open load at that rate follows, for the 99th percentile.
//! A request's latency counts from when it was due, so a server cannot hide a stall by holding the
//! client up.

mod process;
mod protocol;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{env, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use process::Process;
use protocol::{Protocol, Stream};
use rustix::net::sockopt::set_socket_linger;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

const WARM_UP: Duration = Duration::from_millis(100);
/// A server that is silent for this long has failed.
const PATIENCE: Duration = Duration::from_secs(5);
const TIMER: Token = Token(usize::MAX);

struct Client {
    stream: Box<dyn Stream>,
    /// When each request that has no reply yet was due.
    awaited: VecDeque<Instant>,
    unsent: usize,
    /// Of the present reply.
    received: usize,
}

struct Load {
    address: SocketAddr,
    protocol: Protocol,
    pattern: String,
    clients: Vec<Option<Client>>,
    poll: Poll,
    /// The poll's own timeout is in whole milliseconds.
    timer: OwnedFd,
    scratch: Vec<u8>,
    outstanding: usize,
    latencies: Vec<Duration>,
    random: fastrand::Rng,
}

fn unless_blocked<T>(result: io::Result<T>) -> Option<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        result => Some(result.unwrap()),
    }
}

impl Load {
    fn connect(&mut self, index: usize) {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_nodelay(true).unwrap();
        // A reset leaves no TIME_WAIT behind to use up the ports.
        set_socket_linger(&socket, Some(Duration::ZERO)).unwrap();
        let descriptor = socket.as_raw_fd();
        let stream = self.protocol.open(socket);
        // SAFETY: the stream owns the socket.
        rustix::io::ioctl_fionbio(unsafe { BorrowedFd::borrow_raw(descriptor) }, true).unwrap();
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut SourceFd(&descriptor), Token(index), interest).unwrap();
        let client = Client { stream, awaited: VecDeque::new(), unsent: 0, received: 0 };
        self.clients[index] = Some(client);
    }

    fn expect_reply(&mut self, index: usize, due: Instant) -> &mut Client {
        if self.clients[index].is_none() {
            self.connect(index);
        }
        self.outstanding += 1;
        let client = self.clients[index].as_mut().unwrap();
        client.awaited.push_back(due);
        client
    }

    fn request(&mut self, index: usize, due: Instant) {
        let size = self.protocol.request.len();
        self.expect_reply(index, due).unsent += size;
        self.send(index);
    }

    fn send(&mut self, index: usize) {
        let (Some(client), request) = (&mut self.clients[index], &self.protocol.request) else {
            return;
        };
        while client.unsent > 0 {
            let rest = (client.unsent - 1) % request.len() + 1;
            let written = client.stream.write(&request[request.len() - rest..]);
            let Some(count) = unless_blocked(written) else { return };
            client.unsent -= count;
        }
        unless_blocked(client.stream.flush());
    }

    /// Returns whether that was the last reply that the client was waiting for.
    fn receive(&mut self, index: usize) -> bool {
        let (Some(client), reply) = (&mut self.clients[index], &self.protocol.reply) else {
            return false;
        };
        while let Some(due) = client.awaited.front() {
            let rest = &reply[client.received..];
            let read = client.stream.read(&mut self.scratch[..rest.len()]);
            let Some(count) = unless_blocked(read) else { return false };
            assert!(count > 0 && self.scratch[..count] == rest[..count], "wrong reply");
            client.received = (client.received + count) % reply.len();
            if client.received == 0 {
                self.latencies.push(due.elapsed());
                self.outstanding -= 1;
                client.awaited.pop_front();
                if client.awaited.is_empty() {
                    self.clients[index].take_if(|_| self.pattern == "churn");
                    return true;
                }
            }
        }
        false
    }

    /// Waits for events once, and calls `on_answered` for each client that has all its replies.
    fn turn(&mut self, events: &mut Events, on_answered: impl Fn(&mut Self, usize)) {
        self.poll.poll(events, Some(PATIENCE)).unwrap();
        assert!(!events.is_empty(), "{} requests have had no reply", self.outstanding);
        for event in events.iter().filter(|event| event.token() != TIMER) {
            let index = event.token().0;
            self.send(index);
            if event.is_readable() && self.receive(index) {
                on_answered(self, index);
            }
        }
    }

    fn finish(&mut self) {
        let mut events = Events::with_capacity(1024);
        while self.outstanding > 0 {
            self.turn(&mut events, |_, _| {});
        }
    }

    fn run_closed(&mut self, length: Duration) {
        let (mut events, start) = (Events::with_capacity(1024), Instant::now());
        (0..self.clients.len()).for_each(|index| self.request(index, start));
        while start.elapsed() < length {
            self.turn(&mut events, |load, index| load.request(index, start));
        }
        self.finish();
    }

    fn run_fan_out(&mut self, length: Duration) {
        let start = Instant::now();
        while start.elapsed() < length {
            (1..self.clients.len()).for_each(|index| _ = self.expect_reply(index, start));
            self.request(0, start);
            self.finish();
        }
    }

    fn run_open(&mut self, rate: f64, length: Duration) {
        let (mut events, start) = (Events::with_capacity(1024), Instant::now());
        let (mut due, mut index) = (start, 0);
        while due < start + length {
            let Some(wait) = due.checked_duration_since(Instant::now()) else {
                self.request(index, due);
                index = (index + 1) % self.clients.len();
                // The gaps of a Poisson process.
                due += Duration::from_secs_f64(-(1.0 - self.random.f64()).ln() / rate);
                continue;
            };
            let it_value = (wait + Duration::from_nanos(1)).try_into().unwrap();
            let setting = Itimerspec { it_value, it_interval: Default::default() };
            timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting).unwrap();
            self.turn(&mut events, |_, _| {});
        }
        self.finish();
    }

    fn run(&mut self, rate: f64, length: Duration) {
        self.latencies.clear();
        match self.pattern.as_str() {
            "closed" | "churn" => self.run_closed(length),
            "fan-out" => self.run_fan_out(length),
            "open" => self.run_open(rate, length),
            other => panic!("there is no pattern {other}"),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [port, pid, protocol, pattern, connections, size, rate, seconds] = &arguments[..] else {
        Err("usage: load PORT SERVER_PID PROTOCOL PATTERN CONNECTIONS SIZE RATE SECONDS")?
    };
    let (connections, rate): (usize, f64) = (connections.parse()?, rate.parse()?);
    let (server, length) = (Process(pid.clone()), Duration::try_from_secs_f64(seconds.parse()?)?);
    let protocol = Protocol::new(protocol, size.parse()?);
    let mut load = Load {
        address: ([127, 0, 0, 1], port.parse()?).into(),
        scratch: vec![0; protocol.reply.len()],
        protocol,
        pattern: pattern.clone(),
        clients: (0..connections).map(|_| None).collect(),
        poll: Poll::new()?,
        timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
        outstanding: 0,
        latencies: Vec::new(),
        random: fastrand::Rng::with_seed(1),
    };
    let timer = load.timer.as_raw_fd();
    load.poll.registry().register(&mut SourceFd(&timer), TIMER, Interest::READABLE)?;

    if pattern == "idle" {
        let mut resident = 0.0;
        for index in 0..connections {
            load.request(index, Instant::now());
            load.finish();
            if index == 0 {
                resident = server.resident_bytes();
            }
        }
        let growth = server.resident_bytes() - resident;
        println!(r#"{{"bytes": {}}}"#, growth / (connections - 1) as f64);
        return Ok(());
    }
    (0..connections).for_each(|index| load.connect(index));
    // A server that fans out must know of every connection before the first request.
    thread::sleep(WARM_UP / 2);
    if pattern == "open" {
        load.run_closed(Duration::ZERO);
    }
    load.run(rate, WARM_UP);

    let (sleeps_before, cpu_before, start) = (server.sleeps(), server.cpu_time(), Instant::now());
    load.run(rate, length);
    let replies = load.latencies.len() as f64;
    print!(r#"{{"rate": {}"#, replies / start.elapsed().as_secs_f64());
    print!(r#", "cpu": {}"#, (server.cpu_time() - cpu_before) / replies);
    print!(r#", "sleeps": {}"#, (server.sleeps() - sleeps_before) / replies);
    if rate > 0.0 {
        if pattern != "open" {
            load.latencies.clear();
            load.run_open(rate, length);
        }
        let place = load.latencies.len() * 99 / 100;
        print!(r#", "p99": {}"#, load.latencies.select_nth_unstable(place).1.as_secs_f64() * 1e6);
    }
    println!("}}");
    Ok(())
}
