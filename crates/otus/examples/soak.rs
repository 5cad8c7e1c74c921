//! Churns loopback connections under random cancels, drops and timeouts, and checks every byte.
//!
//! `soak SECONDS CONNECTIONS [SEED]` runs on the back end that `OTUS_BACKEND` names, or on the best.
//! With no arguments, it runs 200 connections for two seconds. It fails on a wrong byte, a lost
//! message or connection, a stall, or memory or descriptors that grow. A seed fixes the messages,
//! though not their timing.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{env, fs, iter, panic, process, thread};

use bytes::Bytes;
use fastrand::Rng;
use otus::buf::BufError;
use otus::net::{TcpListener, TcpStream};
use otus::scope::Interruptible;
use otus::{CancelToken, ContextSet, Executor, FutureExt, Handle, IoContext, Task, time};

const PATIENCE: Duration = Duration::from_secs(60);
/// Accepts take turns, so with more, most connections would be waiting in a backlog.
const CONNECTIONS_PER_LISTENER: usize = 10;
const MOST_MESSAGES: u8 = 16;
/// More than a connection's buffers hold, so that writes are interrupted half way.
const LONGEST: usize = 400_000;
const MIB: u64 = 1 << 20;

struct Soak {
    seed: u64,
    /// What messages are cut from.
    source: Vec<u8>,
    /// The bytes checked so far in each place for a connection.
    checked: Vec<AtomicU64>,
    connected: AtomicU64,
    accepted: AtomicU64,
    interrupted: AtomicU64,
    clients_must_end: AtomicBool,
    servers_must_end: AtomicBool,
}

/// What both ends of a connection work out from its number.
struct Script {
    /// The bodies of the client's messages, and of the server's.
    messages: [Vec<&'static [u8]>; 2],
    /// The client resets the connection once it has this many.
    cut_after: Option<usize>,
}

impl Soak {
    fn random(&self, stream: u64) -> Rng {
        Rng::with_seed(Rng::with_seed(stream).u64(..) ^ self.seed)
    }

    fn script(&'static self, connection: u64) -> Script {
        let mut random = self.random(connection);
        let messages = [(); 2].map(|()| {
            let body = |random: &mut Rng| {
                let most = if random.u8(..) == 0 { LONGEST } else { 2000 };
                &self.source[random.usize(..LONGEST)..][..random.usize(..most)]
            };
            Vec::from_iter((0..random.u8(1..=MOST_MESSAGES)).map(|_| body(&mut random)))
        });
        let cut_after = (random.u8(..8) == 0).then(|| random.usize(1..=messages[1].len()));
        Script { messages, cut_after }
    }
}

/// Gets in the way of operations.
struct Meddler {
    soak: &'static Soak,
    handle: Handle,
    random: Rng,
}

impl Meddler {
    fn fork(&mut self) -> Self {
        Self { soak: self.soak, handle: self.handle.clone(), random: self.random.fork() }
    }

    fn moment(&mut self) -> Duration {
        Duration::from_micros(self.random.u64(..2000))
    }

    /// Returns `None` if it dropped the operation. Some are left alone, so that a lost wake shows.
    async fn run<F: Interruptible>(
        &mut self,
        future: F,
        drops: bool,
        cancels: bool,
    ) -> Option<F::Output> {
        let (moment, token) = (self.moment(), CancelToken::new());
        let output = match self.random.u8(..5) {
            0 if drops => time::timeout(&self.handle, moment, future).await.ok(),
            1 if cancels => Some(future.cancel_after(moment).await),
            2 if cancels => {
                let future = future.with_cancel(&token);
                self.handle.post(move || token.cancel());
                Some(future.await)
            }
            _ => Some(future.await),
        };
        self.soak.interrupted.fetch_add(output.is_none().into(), Relaxed);
        output
    }

    /// Passes on any error that a cancel does not explain.
    fn excuse(&self, error: io::Error) -> io::Result<()> {
        self.soak.interrupted.fetch_add(1, Relaxed);
        let is_deadline = error.kind() == ErrorKind::TimedOut && error.raw_os_error().is_none();
        if is_deadline || otus::is_cancelled(&error) { Ok(()) } else { Err(error) }
    }

    fn excuse_transfer<B>(&self, error: BufError<B>) -> io::Result<(usize, B)> {
        let count = error.transferred();
        let (error, buffer) = error.into_parts();
        self.excuse(error).map(|()| (count, buffer))
    }

    /// Takes `count` bytes from `held`, reading as many more as that needs.
    async fn take(
        &mut self,
        stream: &TcpStream,
        held: &mut Vec<u8>,
        count: usize,
    ) -> io::Result<Vec<u8>> {
        while held.len() < count {
            let missing = count - held.len();
            let read = match self.random.u8(..3) {
                0 => self.run(stream.read_exact(Vec::new(), missing), true, true).await,
                1 => self.run(stream.read_some(Vec::with_capacity(missing)), true, true).await,
                _ => {
                    match self.run(stream.recv(), true, true).await {
                        Some(Ok(Some(chunk))) => held.extend_from_slice(&chunk),
                        Some(Ok(None)) => return Err(ErrorKind::UnexpectedEof.into()),
                        Some(Err(error)) => self.excuse(error)?,
                        None => {}
                    }
                    continue;
                }
            };
            let (reported, bytes) = match read {
                Some(Ok((0, _))) => return Err(ErrorKind::UnexpectedEof.into()),
                Some(read) => read.or_else(|error| self.excuse_transfer(error))?,
                None => continue,
            };
            ensure(reported == bytes.len(), "a read reported the wrong count")?;
            held.extend(bytes);
        }
        let rest = held.split_off(count);
        Ok(std::mem::replace(held, rest))
    }

    /// A dropped write may be withdrawn, so each message starts with its own number and that of the
    /// last one which is known to have been sent. The first and the last are never dropped.
    async fn send(mut self, stream: TcpStream, bodies: Vec<&[u8]>) -> io::Result<()> {
        // On Windows, no write may follow a cancelled one.
        let cancels = !cfg!(windows);
        let mut last_sent = 0;
        'messages: for (number, body) in (1..).zip(&bodies) {
            time::sleep(&self.handle.clone(), self.moment()).await?;
            if self.random.u8(..8) == 0 {
                stream.cancel();
            }
            let mut rest = Bytes::from([&[number, last_sent], *body].concat());
            let mut drops = (2..bodies.len()).contains(&number.into());
            while !rest.is_empty() {
                let Some(written) = self.run(stream.write_all(rest), drops, cancels).await else {
                    continue 'messages;
                };
                let (count, buffer) = written.or_else(|error| self.excuse_transfer(error))?;
                (rest, drops) = (buffer.slice(count..), false);
            }
            last_sent = number;
        }
        Ok(())
    }

    /// Checks messages until one numbered `last` or more has come. Returns the bytes beyond it.
    async fn receive(
        &mut self,
        stream: &TcpStream,
        mut held: Vec<u8>,
        bodies: &[&[u8]],
        last: usize,
        checked: &AtomicU64,
    ) -> io::Result<Vec<u8>> {
        let mut arrived = vec![0];
        while let Some(&latest) = arrived.last().filter(|&&latest| latest < last) {
            let header = self.take(stream, &mut held, 2).await?;
            let (number, last_sent) = (usize::from(header[0]), usize::from(header[1]));
            ensure((latest + 1..=bodies.len()).contains(&number), "a message is out of order")?;
            ensure(arrived.contains(&last_sent), "a message was lost")?;
            for piece in bodies[number - 1].chunks(50_000) {
                let bytes = self.take(stream, &mut held, piece.len()).await?;
                ensure(bytes == piece, "a byte is wrong")?;
                checked.fetch_add(bytes.len() as u64, Relaxed);
            }
            arrived.push(number);
        }
        Ok(held)
    }

    /// One end of a connection. The server ends it and the client answers with a reset, so that no
    /// port is left in `TIME_WAIT`.
    async fn converse(
        &mut self,
        stream: TcpStream,
        held: Vec<u8>,
        connection: u64,
        is_client: bool,
    ) -> io::Result<()> {
        let Script { messages: [mut outgoing, mut incoming], cut_after } =
            self.soak.script(connection);
        if !is_client {
            (outgoing, incoming) = (incoming, outgoing);
        }
        let checked = &self.soak.checked[connection as usize % self.soak.checked.len()];
        let last = cut_after.filter(|_| is_client).unwrap_or(incoming.len());
        let sender = self.fork().send(stream.clone(), outgoing);
        let mut sender = self.handle.spawn(sender);
        let outcome = async {
            let surplus = self.receive(&stream, held, &incoming, last, checked).await?;
            if is_client && cut_after.is_some() {
                return Ok(());
            }
            (&mut sender).await??;
            let is_over = surplus.is_empty() && (!is_client || stream.recv().await?.is_none());
            ensure(is_over, "bytes came after the last message")
        };
        let expects_reset = cut_after.is_some() && !is_client;
        if let Err(error) = outcome.await
            && (!expects_reset || error.kind() == ErrorKind::InvalidData)
        {
            // Before the close, or the other end's complaint might come first.
            fail(format_args!("connection {connection}: {error}"));
        }
        stream.close();
        sender.cancel();
        stream.closed().await
    }

    async fn be_client(mut self, place: usize, server: SocketAddr) -> io::Result<()> {
        let soak = self.soak;
        let numbers = (place as u64..).step_by(soak.checked.len());
        for connection in numbers.take_while(|_| !soak.clients_must_end.load(Relaxed)) {
            let stream = tuned(TcpStream::connect(&self.handle, server).await?)?;
            soak.connected.fetch_add(1, Relaxed);
            stream.set_linger(Some(Duration::ZERO))?;
            stream.write_all(connection.to_le_bytes().to_vec()).await?;
            self.converse(stream, Vec::new(), connection, true).await?;
        }
        Ok(())
    }

    async fn be_server(mut self, listener: TcpListener) -> io::Result<()> {
        while !self.soak.servers_must_end.load(Relaxed) {
            match self.run(listener.accept(), true, true).await {
                Some(Ok((stream, _))) => {
                    self.soak.accepted.fetch_add(1, Relaxed);
                    let (stream, mut held) = (tuned(stream)?, Vec::new());
                    let number = self.take(&stream, &mut held, 8).await?;
                    let connection = u64::from_le_bytes(number.try_into().expect("eight bytes"));
                    self.converse(stream, held, connection, false).await?;
                }
                Some(Err(error)) => self.excuse(error)?,
                None => {}
            }
        }
        Ok(())
    }
}

fn tuned(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_send_buffer_size(64 * 1024)?;
    Ok(stream)
}

fn ensure(holds: bool, fault: impl Display) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::new(ErrorKind::InvalidData, fault.to_string())) }
}

/// Ends the process, since a context that has gone wrong might never shut down.
fn fail(cause: impl Display) -> ! {
    eprintln!("soak: {cause}");
    process::exit(1)
}

/// Known only on Linux.
fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1)?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// Known only on Linux and macOS.
fn open_descriptors() -> Option<u64> {
    let is_listed = cfg!(any(target_os = "linux", target_os = "macos"));
    Some(fs::read_dir("/dev/fd").ok().filter(|_| is_listed)?.count() as u64)
}

fn allow_descriptors(_needed: u64) -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        if limit.current.is_some_and(|current| current < _needed) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(_needed), ..limit }).map_err(
                |_| {
                    io::Error::other(format!(
                        "{_needed} descriptors are needed; raise `ulimit -Hn`"
                    ))
                },
            )?;
        }
    }
    Ok(())
}

/// Reports progress and checks it. The first third of the time is the warm-up.
fn watch(soak: &Soak, duration: Duration, most_descriptors: u64) -> io::Result<()> {
    let start = Instant::now();
    let mut progress = vec![(0, start); soak.checked.len()];
    let mut warm_peak = 0;
    let samples = duration.as_secs().clamp(6, 60) as u32;
    for sample in 1..=samples {
        thread::sleep((duration * sample / samples).saturating_sub(start.elapsed()));
        for (place, (seen, when)) in progress.iter_mut().enumerate() {
            let checked = soak.checked[place].load(Relaxed);
            if checked > *seen {
                (*seen, *when) = (checked, Instant::now());
            }
            ensure(when.elapsed() < PATIENCE, format_args!("client {place} has stalled"))?;
        }
        let (resident, descriptors) = (resident_bytes(), open_descriptors());
        let shown = |figure: Option<u64>| figure.map_or("?".to_owned(), |it| it.to_string());
        println!(
            "{:6.1} s  {:>7} MiB checked  {:>8} connections  {:>9} interruptions  \
             {:>5} MiB resident  {:>5} descriptors",
            start.elapsed().as_secs_f64(),
            progress.iter().map(|(seen, _)| seen).sum::<u64>() / MIB,
            soak.connected.load(Relaxed),
            soak.interrupted.load(Relaxed),
            shown(resident.map(|bytes| bytes / MIB)),
            shown(descriptors),
        );
        ensure(descriptors.unwrap_or(0) <= most_descriptors, "descriptors are leaking")?;
        let resident = resident.unwrap_or(0);
        if sample <= samples / 3 {
            warm_peak = warm_peak.max(resident);
        }
        ensure(resident <= warm_peak + warm_peak / 4 + 32 * MIB, "memory is not flat")?;
    }
    Ok(())
}

fn await_end(tasks: &[Task<()>], who: &str) -> io::Result<()> {
    let (mut left, mut since) = (tasks.len(), Instant::now());
    while left > 0 {
        thread::sleep(Duration::from_millis(20));
        let running = tasks.iter().filter(|task| !task.is_finished()).count();
        if running < left {
            (left, since) = (running, Instant::now());
        }
        ensure(since.elapsed() < PATIENCE, format_args!("{left} {who} have stalled"))?;
    }
    Ok(())
}

/// Puts a quarter of the clients and servers on `local`, and the others on `shared`.
fn churn(
    soak: &'static Soak,
    [shared, local]: [&Handle; 2],
    duration: Duration,
    most_descriptors: u64,
) -> io::Result<()> {
    let mut random = soak.random(u64::MAX);
    let mut meddler =
        |handle: &Handle| Meddler { soak, handle: handle.clone(), random: random.fork() };
    let (mut listeners, mut clients, mut servers) = (Vec::new(), Vec::new(), Vec::new());
    for place in 0..soak.checked.len() {
        let group = place / CONNECTIONS_PER_LISTENER;
        let [near, far] = [place, group].map(|index| if index % 4 == 3 { local } else { shared });
        if group == listeners.len() {
            listeners.push(TcpListener::bind(far, ([127, 0, 0, 1], 0).into())?);
        }
        let client = meddler(near).be_client(place, listeners[group].local_addr()?);
        let server = meddler(far).be_server(listeners[group].clone());
        clients.push(near.spawn(async { client.await.unwrap_or_else(|error| fail(error)) }));
        servers.push(far.spawn(async { server.await.unwrap_or_else(|error| fail(error)) }));
    }
    watch(soak, duration, most_descriptors)?;
    soak.clients_must_end.store(true, Relaxed);
    await_end(&clients, "clients")?;
    soak.servers_must_end.store(true, Relaxed);
    listeners.iter().for_each(TcpListener::close);
    await_end(&servers, "servers")?;
    let connected = soak.connected.load(Relaxed);
    ensure(connected > 0, "the time was too short for any connection")?;
    ensure(soak.accepted.load(Relaxed) == connected, "a connection was lost")
}

fn run(duration: Duration, connections: usize, seed: u64) -> io::Result<()> {
    let before = open_descriptors();
    // Both ends, the listeners, and the contexts' own.
    let sockets = 2 * connections + connections.div_ceil(CONNECTIONS_PER_LISTENER);
    let most_descriptors = before.unwrap_or(3) + sockets as u64 + 32;
    allow_descriptors(most_descriptors + 32)?;

    let mut source = vec![0; 2 * LONGEST];
    Rng::with_seed(seed).fill(&mut source);
    let soak = Box::leak(Box::new(Soak {
        seed,
        source,
        checked: iter::repeat_with(AtomicU64::default).take(connections).collect(),
        connected: AtomicU64::new(0),
        accepted: AtomicU64::new(0),
        interrupted: AtomicU64::new(0),
        clients_must_end: AtomicBool::new(false),
        servers_must_end: AtomicBool::new(false),
    }));
    let shared = IoContext::builder().linger(2 * PATIENCE).build()?;
    let local = ContextSet::builder().linger(2 * PATIENCE).threads(1).build()?;
    println!("{connections} connections on {}, seed {seed}", shared.backend());
    let work = shared.work_guard();
    thread::scope(|threads| {
        // Two threads stay, and a succession of others leave with their operations in flight.
        (0..2).for_each(|_| _ = threads.spawn(|| shared.run().unwrap_or_else(|it| fail(it))));
        threads.spawn(|| {
            let visit = || shared.run_for(Duration::from_millis(50)).unwrap_or_else(|it| fail(it));
            while !shared.stopped() {
                thread::scope(|visitors| _ = visitors.spawn(visit));
            }
        });
        churn(soak, [&shared, local.next_handle()], duration, most_descriptors)
            .unwrap_or_else(|error| fail(error));
        shared.stop();
    });
    drop((work, shared, local));
    ensure(open_descriptors() == before, "descriptors outlived the contexts")?;
    println!("passed: {} connections lost nothing", soak.connected.load(Relaxed));
    Ok(())
}

fn main() {
    panic::set_hook(Box::new(|panic| fail(panic)));
    let numbers: Result<Vec<u32>, _> = env::args().skip(1).map(|word| word.parse()).collect();
    let (seconds, connections, seed) = match numbers.as_deref() {
        Ok([]) => (2, 200, 0),
        Ok(&[seconds @ (1..), connections @ (1..)]) => (seconds, connections, 0),
        Ok(&[seconds @ (1..), connections @ (1..), seed]) => (seconds, connections, seed),
        _ => fail("usage: soak [SECONDS CONNECTIONS [SEED]], the first two at least 1"),
    };
    run(Duration::from_secs(seconds.into()), connections as usize, seed.into())
        .unwrap_or_else(|error| fail(error));
}
