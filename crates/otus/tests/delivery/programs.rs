//! Random programs, of which the receiver gets every accepted byte or someone gets an error.
//!
//! A seed chooses a program: `OTUS_TEST_SEED` gives the first, and `OTUS_TEST_LONG=1` runs more.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream as StdStream};
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use otus::io::copy_both_ways;
use otus::net::TcpStream;
use otus::pipe::PipeWriter;
use otus::{Backend, Executor, FutureExt, Handle, ThreadPool, time};
use socket2::SockRef;

use crate::support::{MS, is_wine, pattern, real_backends, rounds, skip, watched};

const LINGER: Duration = Duration::from_millis(100);
/// A step that waits this long for the receiver is given up, which accepts nothing and tells nobody.
const STEP_TIME: Duration = Duration::from_millis(20);
const MOST_STEPS: usize = 8;
const LONGEST_MESSAGE: usize = 1 << 19;
const AT_A_TIME: usize = 8;

#[derive(Debug)]
struct Program {
    link: Link,
    steps: Vec<Step>,
    ending: Ending,
    receiver: Receiver,
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Pipe,
    Tcp { proxies: usize },
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Queue(usize),
    Flush,
    Pause,
    /// Goes on with a clone, and drops the original.
    Swap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Drop,
    Shutdown,
    Close,
    /// A close of a socket that is set to end with a reset.
    Reset,
    EndOfRun,
}

#[derive(Clone, Copy, Debug)]
struct Receiver {
    /// After each read.
    pause: Duration,
    /// It takes nothing until the sender's program has ended.
    stalls: bool,
    /// It sends a byte before each read.
    chatters: bool,
}

impl Program {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let link =
            if rng.u8(..4) == 0 { Link::Pipe } else { Link::Tcp { proxies: rng.usize(..3) } };
        let steps = (0..rng.usize(1..=MOST_STEPS)).map(|_| match rng.u8(..8) {
            0 => Step::Flush,
            1 => Step::Pause,
            2 => Step::Swap,
            3 | 4 => Step::Queue(rng.usize(..2000)),
            _ => Step::Queue(rng.usize(..LONGEST_MESSAGE)),
        });
        let steps = steps.collect();
        use Ending::*;
        let ending = rng.choice([Drop, Shutdown, Close, Reset, EndOfRun]).unwrap();
        let chatters = matches!(link, Link::Tcp { .. }) && rng.u8(..4) == 0;
        let pause = rng.choice([0, 0, 1, 5]).unwrap() * MS;
        Self {
            link,
            steps,
            ending,
            receiver: Receiver { pause, stalls: rng.u8(..5) == 0, chatters },
        }
    }

    /// Whether the receiver got everything. It fails if it did not, and nobody was told.
    fn check(&self, backend: Backend, bytes: &[u8]) -> Result<bool, String> {
        let builder = || ThreadPool::builder().threads(1).backend(backend);
        let proxy_pool = builder().build().unwrap();
        let (receiver, mut accepted) = (self.receiver, 0);
        let (start, started) = std::sync::mpsc::channel::<()>();
        let start = receiver.stalls.then_some(start);
        let mut receiving = None;

        // The two kinds of stream have the same methods, but share no trait for all of them.
        macro_rules! play {
            ($io:expr, $stream:expr) => {{
                let mut stream = $stream;
                for &step in &self.steps {
                    match step {
                        Step::Queue(len) => {
                            let queue = stream.queue(bytes[accepted..][..len].to_vec());
                            let queue = async { Ok(queue.await.map(drop)?) };
                            accepted += if in_time($io, queue).await? { len } else { 0 };
                        }
                        Step::Flush => _ = in_time($io, stream.flush()).await?,
                        Step::Pause => time::sleep($io, MS).await?,
                        Step::Swap => stream = stream.clone(),
                    }
                }
                match self.ending {
                    Ending::Drop => {
                        let closed = stream.closed();
                        drop(stream);
                        closed.await?;
                    }
                    Ending::Shutdown => _ = in_time($io, stream.shutdown()).await?,
                    Ending::Close | Ending::Reset => stream.close(),
                    Ending::EndOfRun => {
                        _ = $io.spawn(async move {
                            let _held = stream;
                            std::future::pending::<()>().await;
                        })
                    }
                }
            }};
        }
        let sent = builder().linger(LINGER).run(async |io| {
            match self.link {
                Link::Pipe => {
                    let (reader, writer) = io::pipe()?;
                    receiving = Some(thread::spawn(move || {
                        _ = started.recv();
                        receiver.receive(reader, io::sink())
                    }));
                    play!(&io, PipeWriter::adopt(&io, writer)?);
                }
                Link::Tcp { proxies } => {
                    let (near, far) = connect_through(&proxy_pool, proxies)?;
                    if self.ending == Ending::Reset {
                        SockRef::from(&near).set_linger(Some(Duration::ZERO))?;
                    }
                    receiving = Some(thread::spawn(move || {
                        _ = started.recv();
                        receiver.receive(&far, &far)
                    }));
                    play!(&io, TcpStream::from_std(&io, near)?);
                }
            }
            io::Result::Ok(())
        });
        drop(start);
        let (received, end) = receiving.unwrap().join().unwrap();
        if !bytes[..accepted].starts_with(&received) {
            return Err("the wrong bytes came".into());
        }
        let is_whole = received.len() == accepted;
        if !is_whole && sent.is_ok() && end.is_ok() {
            return Err(format!("{} of {accepted} bytes came, with no error", received.len()));
        }
        Ok(is_whole)
    }
}

/// Whether `step` finished. Only its own failure is an error.
async fn in_time(io: &Handle, step: impl Future<Output = io::Result<()>>) -> io::Result<bool> {
    let began = time::now(io);
    match step.cancel_after(STEP_TIME).await {
        Err(error)
            if error.kind() == io::ErrorKind::TimedOut && time::now(io) >= began + STEP_TIME =>
        {
            Ok(false)
        }
        result => result.map(|()| true),
    }
}

impl Receiver {
    fn receive(self, mut input: impl Read, mut output: impl Write) -> (Vec<u8>, io::Result<()>) {
        let (mut received, mut buffer, mut end) = (Vec::new(), vec![0; 32 * 1024], Ok(()));
        loop {
            if self.chatters {
                // The system reports a reset once, and this may be the call that gets it.
                end = end.and(output.write_all(b"!"));
            }
            match input.read(&mut buffer) {
                Ok(0) => return (received, end),
                Ok(count) => received.extend_from_slice(&buffer[..count]),
                Err(error) => return (received, Err(error)),
            }
            thread::sleep(self.pause);
        }
    }
}

/// The two ends of a chain of connections, whose buffers are small.
fn connect_through(io: &Handle, proxies: usize) -> io::Result<(StdStream, StdStream)> {
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    SockRef::from(&listener).set_recv_buffer_size(64 * 1024)?;
    let pair = || {
        let near = StdStream::connect(listener.local_addr()?)?;
        SockRef::from(&near).set_send_buffer_size(64 * 1024)?;
        io::Result::Ok((near, listener.accept()?.0))
    };
    let (first, mut last) = pair()?;
    for _ in 0..proxies {
        let (near, far) = pair()?;
        let (from, to) = (TcpStream::from_std(io, last)?, TcpStream::from_std(io, near)?);
        io.spawn(copy_both_ways(&from, &to));
        last = far;
    }
    Ok((first, last))
}

#[test]
fn the_receiver_gets_every_accepted_byte_or_someone_gets_an_error() {
    if is_wine() {
        return skip("Wine 8 shows a reset behind unread bytes as a clean end, on any socket");
    }
    let first: u64 = env::var("OTUS_TEST_SEED").map_or(0, |seed| seed.trim().parse().unwrap());
    for &backend in real_backends() {
        watched(backend.to_string(), move || {
            let bytes = &pattern(MOST_STEPS * LONGEST_MESSAGE);
            let seeds = Vec::from_iter((first..).take(rounds(96, 2000)));
            let check = move |&seed: &u64| {
                let program = Program::new(seed);
                let verdict = program.check(backend, bytes);
                verdict.map_err(|fault| format!("seed {seed}: {fault}: {program:?}"))
            };
            let verdicts: Vec<_> = thread::scope(|scope| {
                let shares = seeds.chunks(seeds.len() / AT_A_TIME);
                let start = |share: &'_ [u64]| Vec::from_iter(share.iter().map(check));
                let threads = Vec::from_iter(shares.map(|it| scope.spawn(move || start(it))));
                threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
            });
            let faults = Vec::from_iter(verdicts.iter().filter_map(|it| it.clone().err()));
            assert!(faults.is_empty(), "{} programs failed:\n{}", faults.len(), faults.join("\n"));
            // Otherwise the programs would test only one half of the promise.
            assert!(verdicts.contains(&Ok(true)) && verdicts.contains(&Ok(false)));
        });
    }
}
