//! Every way in which a stream's life ends, on every kind of stream, with every kind of reader.
//!
//! Each cell is a small program with a context of its own. It has its stream accept more bytes than
//! the system can hold, starts the reader, and ends the stream. `Cell::judge` is the promise.
//! `OTUS_TEST_CELL` narrows a run to the cells whose names have all of its words.

use std::any::Any;
use std::future::pending;
use std::sync::{Arc, LazyLock, Mutex};
use std::{env, io, panic};

use otus::io::Stream;
use otus::server::{Acceptor, Listener};
use otus::sync::Event;
use otus::{Backend, Executor, Handle, ThreadPool, time};

use crate::readers::{Peer, Reader, Received};
use crate::streams::{self, Kind, Subject, Transport};
use crate::support::thread::{self, JoinHandle};
use crate::support::{
    FOREVER, MS, PATIENCE, is_simulated, is_wine, on_every_backend, pattern, simulator,
};

/// The cells mostly wait, so many run at a time.
const AT_A_TIME: usize = 64;
const PLANNED_FAILURE: &str = "the function fails as planned";

static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(1 << 20));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    /// The program then waits for `closed()`.
    Drop,
    Close,
    Shutdown,
    /// A task that never ends holds the stream.
    EndOfRun,
    DroppedContext,
    Served(Function),
}

/// How the function of an acceptor's connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Succeeds,
    Fails,
    Panics,
    /// It succeeds when the server drains, and the program ends with the server.
    GracefulShutdown,
    /// It never ends, and the shutdown's deadline passes.
    MissedDeadline,
}

impl Ending {
    const ALL: [Self; 10] = [
        Self::Drop,
        Self::Close,
        Self::Shutdown,
        Self::EndOfRun,
        Self::DroppedContext,
        Self::Served(Function::Succeeds),
        Self::Served(Function::Fails),
        Self::Served(Function::Panics),
        Self::Served(Function::GracefulShutdown),
        Self::Served(Function::MissedDeadline),
    ];

    /// The others send only what the system takes at once.
    fn waits_for_reader(self) -> bool {
        use Function::{GracefulShutdown, Succeeds};
        matches!(
            self,
            Self::Drop
                | Self::Shutdown
                | Self::EndOfRun
                | Self::Served(Succeeds | GracefulShutdown)
        )
    }

    /// Whether the hook is to hear of it even if nothing is lost.
    fn is_failure(self) -> bool {
        matches!(self, Self::Served(_)) && !self.waits_for_reader()
    }
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    kind: Kind,
    ending: Ending,
    reader: Reader,
}

/// Who on the writer's side was given an error.
#[derive(Debug)]
struct Told {
    call: Option<io::Error>,
    hook: Vec<String>,
    run: Option<io::Error>,
}

/// What a cell's program leaves behind.
#[derive(Default)]
struct Remains {
    accepted: usize,
    failed_call: Option<io::Error>,
    reading: Option<JoinHandle<Received>>,
    /// A peer that reads only once the program has ended.
    waiting: Option<Box<dyn Peer>>,
    kept: Option<Box<dyn Subject>>,
    surroundings: Option<Box<dyn Any + Send>>,
}

impl Cell {
    fn judge(self, accepted: usize, received: &Received, told: &Told) -> Result<(), &'static str> {
        let demand = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        let Self { kind, ending, reader } = self;
        demand(BYTES[..accepted].starts_with(&received.bytes), "the wrong bytes came")?;
        // One report is that of the function's own failure.
        let own_reports = usize::from(ending.is_failure());
        demand(told.hook.len() >= own_reports, "the function's failure was not reported")?;
        let hook_heard = told.hook.len() > own_reports;

        if reader == Reader::Gone && kind.is_connection() {
            let is_quiet = !ending.waits_for_reader() || !hook_heard && told.run.is_none();
            return demand(is_quiet, "a peer's own reset was reported");
        }
        if received.bytes.len() == accepted {
            if !ending.waits_for_reader() || reader == Reader::Stalled {
                return Ok(());
            }
            // A byte that comes after the close is rightly answered with a reset.
            demand(received.error.is_none() || reader == Reader::Late, "the end was not clean")?;
            let is_quiet = told.call.is_none() && !hook_heard && told.run.is_none();
            return demand(is_quiet, "an error was reported, and nothing was lost");
        }
        let may_lose =
            !ending.waits_for_reader() || matches!(reader, Reader::Stalled | Reader::Gone);
        demand(may_lose, "a reader that made progress lost bytes")?;
        if kind.has_reset() {
            // Wine 8 shows a reset behind unread bytes as a clean end, on any socket.
            let is_shown = received.error.is_some() || is_wine() && !is_simulated();
            demand(is_shown, "bytes were lost, and the peer saw a clean end")?;
            let has_run_failed = ending != Ending::EndOfRun || told.run.is_some();
            return demand(has_run_failed || kind == Kind::Proxy, "`run` lost bytes and succeeded");
        }
        if told.call.is_some() {
            return Ok(());
        }
        demand(hook_heard, "bytes were lost, and neither a call nor the hook was told")?;
        // A server outlives the loss on one of its connections.
        let must_fail_run = match ending {
            Ending::DroppedContext => false,
            Ending::EndOfRun => true,
            _ => !kind.is_connection(),
        };
        demand(!must_fail_run || told.run.is_some(), "`run` lost bytes and succeeded")
    }

    fn check(self, backend: Backend) -> Result<(), String> {
        let hook = Arc::new(Mutex::new(Vec::new()));
        let heard = hook.clone();
        let builder = ThreadPool::builder()
            .threads(1)
            .backend(backend)
            .linger(self.reader.linger())
            .on_error(move |error| heard.lock().unwrap().push(error.to_string()));
        let mut remains = Remains::default();
        let mut program = async |io: Handle| {
            self.play(&io, &mut remains).await.expect("the program could not be set up");
            io::Result::Ok(())
        };
        let run = if self.ending == Ending::DroppedContext {
            let pool = builder.build().unwrap();
            pool.wait_for(program(pool.handle())).unwrap()
        } else {
            builder.run(program)
        };
        drop(remains.kept);
        let received = match remains.waiting {
            Some(peer) => self.reader.read(peer, remains.accepted),
            None => remains.reading.unwrap().join().unwrap(),
        };
        let hook = hook.lock().unwrap().clone();
        let told = Told { call: remains.failed_call, hook, run: run.err() };
        self.judge(remains.accepted, &received, &told).map_err(|fault| {
            let (count, total, end) = (received.bytes.len(), remains.accepted, received.error);
            format!("{fault}: {count} of {total} bytes, then {end:?}; {told:?}")
        })
    }

    async fn play(self, io: &Handle, remains: &mut Remains) -> io::Result<()> {
        let streams::Opened { mut subject, peer, transport, surroundings } =
            streams::open(io, self.kind, self.reader).await?;
        remains.surroundings = Some(surroundings);
        match subject.accept(&BYTES).await {
            Ok(count) => remains.accepted = count,
            // A full device may fail before everything is queued.
            Err(error) if self.reader == Reader::Gone => {
                remains.accepted = BYTES.len();
                remains.failed_call = Some(error);
            }
            Err(error) => return Err(error),
        }
        let (reader, accepted) = (self.reader, remains.accepted);
        if reader == Reader::Stalled || self.kind == Kind::File {
            remains.waiting = Some(peer);
        } else {
            remains.reading = Some(thread::spawn(move || reader.read(peer, accepted)));
        }

        let transport = transport.filter(|_| matches!(self.ending, Ending::Served(_)));
        let mut call = Ok(());
        match self.ending {
            Ending::Drop => {
                let closed = subject.closed();
                drop(subject);
                call = closed.await;
            }
            Ending::Close => subject.close(),
            Ending::Shutdown => {
                // A wait that the program makes itself has the program's own deadline.
                let patience = if reader == Reader::Stalled { reader.linger() } else { FOREVER };
                call = time::timeout(io, patience, subject.shutdown()).await.unwrap_or(Ok(()));
            }
            Ending::EndOfRun => {
                io.spawn(async move {
                    let _held = subject;
                    pending::<()>().await;
                });
            }
            Ending::DroppedContext => remains.kept = Some(subject),
            Ending::Served(function) => match transport.unwrap() {
                Transport::Tcp(it) => function.serve(io, it, subject).await?,
                #[cfg(unix)]
                Transport::Unix(it) => function.serve(io, it, subject).await?,
                Transport::Adapter(it) => function.serve(io, it, subject).await?,
            },
        }
        remains.failed_call = remains.failed_call.take().or(call.err());
        Ok(())
    }
}

impl Function {
    /// Runs an acceptor whose one connection is `transport`, until that has ended.
    async fn serve<S>(self, io: &Handle, transport: S, subject: Box<dyn Subject>) -> io::Result<()>
    where
        S: Stream + Subject,
    {
        let stop = Event::new();
        let stream = Mutex::new(Some(transport));
        let listener = OneConnection { io: io.clone(), stream, exhausted: stop.clone() };
        // With room for one connection, the next is asked for only when the first has ended.
        let shuts_down_early = matches!(self, Self::GracefulShutdown | Self::MissedDeadline);
        let subject = Mutex::new(Some(subject));
        Acceptor::new(listener)
            .max_connections(if shuts_down_early { 2 } else { 1 })
            .with_graceful_shutdown(stop.wait())
            .shutdown_timeout(if self == Self::MissedDeadline { 50 * MS } else { FOREVER })
            .serve(move |_, connection| {
                let subject = subject.lock().unwrap().take();
                async move {
                    let _held = subject;
                    match self {
                        Self::Succeeds => {}
                        Self::Fails => return Err(io::Error::other(PLANNED_FAILURE)),
                        Self::Panics => panic::resume_unwind(Box::new(PLANNED_FAILURE)),
                        Self::GracefulShutdown => connection.draining().await,
                        Self::MissedDeadline => pending().await,
                    }
                    Ok(())
                }
            })
            .await
    }
}

struct OneConnection<S> {
    io: Handle,
    stream: Mutex<Option<S>>,
    exhausted: Event,
}

impl<S: Stream + Subject> Listener for OneConnection<S> {
    type Stream = S;
    type Peer = ();

    fn handle(&self) -> Handle {
        self.io.clone()
    }

    async fn accept(&self) -> io::Result<(S, ())> {
        if let Some(stream) = self.stream.lock().unwrap().take() {
            return Ok((stream, ()));
        }
        self.exhausted.set();
        pending().await
    }

    fn close(&self) {}

    fn disconnect(stream: &S) {
        stream.close();
    }
}

/// The slowest come first, so that their waits overlap the work of the rest.
fn cells() -> Vec<Cell> {
    let wanted = env::var("OTUS_TEST_CELL").unwrap_or_default();
    let mut cells = Vec::new();
    for reader in Reader::ALL {
        for kind in Kind::all().into_iter().filter(|kind| kind.has(reader)) {
            for ending in Ending::ALL {
                let cell = Cell { kind, ending, reader };
                let applies = kind.is_connection() || !matches!(ending, Ending::Served(_));
                let name = format!("{cell:?}");
                if applies && wanted.split_whitespace().all(|word| name.contains(word)) {
                    cells.push(cell);
                }
            }
        }
    }
    cells
}

/// The cells need more descriptors between them than some systems allow at first.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(4096);
        limit.current = limit.current.map(|current| current.max(wanted));
        setrlimit(Resource::Nofile, limit).unwrap();
    }
}

#[test]
fn accepted_bytes_arrive_or_someone_is_told() {
    raise_descriptor_limit();
    let faults = Arc::new(Mutex::new(Vec::new()));
    let found = faults.clone();
    on_every_backend(move |backend| {
        let mut unstarted = cells().into_iter();
        let mut running = Vec::new();
        while unstarted.len() + running.len() > 0 {
            for cell in unstarted.by_ref().take(AT_A_TIME - running.len()) {
                let deadline = simulator::now() + PATIENCE / 2;
                running.push((cell, deadline, thread::spawn(move || cell.check(backend))));
            }
            thread::sleep(5 * MS);
            let now = simulator::now();
            let over = running.extract_if(.., |(_, end, it)| it.is_finished() || now > *end);
            for (cell, _, check) in over {
                let verdict = match check.is_finished() {
                    true => check.join().unwrap_or(Err("it panicked".into())),
                    false => Err("it hung".into()),
                };
                if let Err(fault) = verdict {
                    let fault = format!("{backend}, {cell:?}: {fault}");
                    // At once, in case a later cell takes the whole test down.
                    eprintln!("{fault}");
                    found.lock().unwrap().push(fault);
                }
            }
        }
    });
    assert_eq!(faults.lock().unwrap().len(), 0, "these many cells broke the promise");
}
