//! What every suite shares: each test runs on every back end and both kinds of context, under a
//! watchdog. `OTUS_BACKEND` narrows a run to one back end.
//!
//! With the feature `sim`, and no such choice, each also runs on a simulated host. `OTUS_TEST_SEED`
//! gives that another seed, and `OTUS_TEST_SIMULATOR=1` leaves the real back ends out.
#![allow(unexpected_cfgs, reason = "the other crates that use this have no feature `sim`")]
#![allow(dead_code, reason = "no suite uses all of it")]

mod peer;
pub(crate) mod simulator;
pub(crate) mod thread;
#[cfg(feature = "sim")]
mod unsimulated;

use std::io::{self, Read};
use std::net::{self, SocketAddr};
use std::ops::Deref;
use std::pin::Pin;
use std::process::{Command, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{env, panic};

use otus::net::TcpStream;
use otus::{Backend, Builder, Executor, Handle, IoContext, LocalContext, Operation};
pub(crate) use peer::BlockingPeer;
pub(crate) use simulator::{is_simulated, needs_real};

/// Long enough for a loaded machine; a test that passes never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const FOREVER: Duration = Duration::from_secs(3600);
pub(crate) const MS: Duration = Duration::from_millis(1);

/// Carries the choice of `OTUS_BACKEND` to a child process. The variable itself is kept from the
/// child, whose test may be about the back end that a context picks when nothing is demanded.
const CHILD_BACKEND: &str = "OTUS_TEST_CHILD_BACKEND";

/// The one back end that this run is narrowed to, if it is.
fn chosen_backend() -> Option<Backend> {
    let name = env::var(if is_child() { CHILD_BACKEND } else { "OTUS_BACKEND" }).ok();
    let name = name.filter(|name| !name.is_empty())?;
    Some(name.parse().unwrap_or_else(|error| panic!("OTUS_BACKEND: {error}")))
}

/// The back ends to test: the one that `OTUS_BACKEND` names, which must work, or else all that work
/// here. One that this system should have, and lacks, is reported.
pub(crate) fn backends() -> &'static [Backend] {
    static FOUND: OnceLock<Vec<Backend>> = OnceLock::new();
    FOUND.get_or_init(|| {
        if let Some(backend) = chosen_backend() {
            if let Err(error) = IoContext::builder().backend(backend).build() {
                panic!("OTUS_BACKEND: {error}");
            }
            return vec![backend];
        }
        let works = |&backend: &Backend| match IoContext::builder().backend(backend).build() {
            Ok(_) => true,
            Err(error) => {
                let is_foreign = error.to_string().contains("does not have it");
                assert!(is_foreign || backend == Backend::IoUring, "{error}");
                if !is_foreign {
                    skip(&error.to_string());
                }
                false
            }
        };
        let found: Vec<_> = Backend::ALL.iter().copied().filter(works).collect();
        assert!(!found.is_empty());
        found
    })
}

pub(crate) fn real_backends() -> &'static [Backend] {
    if env::var_os("OTUS_TEST_SIMULATOR").is_some() { &[] } else { backends() }
}

/// The simulator's back end, if tests are to run on it.
pub(crate) fn simulated_backend() -> Option<Backend> {
    cfg_select! {
        // A test that needs a process of its own is about the real system.
        feature = "sim" => Some(Backend::Simulated).filter(|_| chosen_backend().is_none() && !is_child()),
        _ => None,
    }
}

fn seed() -> u64 {
    env::var("OTUS_TEST_SEED").map_or(0, |seed| seed.trim().parse().expect("a seed is a number"))
}

/// Says, past the test runner's capture, why a test or a part of it does not run.
pub(crate) fn skip(reason: &str) {
    let test = thread::current().name().unwrap_or_default().to_owned();
    _ = io::Write::write_all(
        &mut io::stderr(),
        format!("skipped in {test}: {reason}\n").as_bytes(),
    );
}

/// Runs `test` on a thread of its own, and fails if it outlasts `PATIENCE`.
pub(crate) fn watched(label: String, test: impl FnOnce() + Send + 'static) {
    let (running, finished) = mpsc::channel::<()>();
    let name = format!("{} on {label}", thread::current().name().unwrap_or_default());
    let body = move || {
        let _running = running;
        test();
    };
    let thread = thread::Builder::new().name(name).spawn(body).unwrap();
    assert_ne!(finished.recv_timeout(PATIENCE), Err(RecvTimeoutError::Timeout), "hung on {label}");
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// For tests that need an `IoContext`, or that make their own contexts.
pub(crate) fn on_every_backend(test: impl Fn(Backend) + Send + Sync + 'static) {
    let test = Arc::new(test);
    for &backend in real_backends() {
        let test = test.clone();
        watched(backend.to_string(), move || test(backend));
    }
    if let Some(backend) = simulated_backend() {
        simulator::run(backend.to_string(), move || test(backend));
    }
}

pub(crate) fn shared(backend: Backend) -> IoContext {
    DEFAULTS.apply(IoContext::builder()).backend(backend).build().unwrap()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) manual_clock: bool,
    pub(crate) ring_entries: Option<usize>,
    pub(crate) pool_blocks: Option<usize>,
    pub(crate) linger: Option<Duration>,
}

pub(crate) const DEFAULTS: Settings =
    Settings { manual_clock: false, ring_entries: None, pool_blocks: None, linger: None };
pub(crate) const MANUAL_CLOCK: Settings = Settings { manual_clock: true, ..DEFAULTS };

impl Settings {
    fn apply<C>(self, mut builder: Builder<C>) -> Builder<C> {
        if is_simulated() {
            // Otherwise a task's panic would fail the simulation, and some tests are about those.
            builder = builder.on_task_panic(drop);
        }
        if self.manual_clock {
            builder = builder.manual_clock();
        }
        if let Some(entries) = self.ring_entries {
            builder = builder.ring_entries(entries);
        }
        if let Some(blocks) = self.pool_blocks {
            builder = builder.pool_blocks(blocks);
        }
        if let Some(linger) = self.linger {
            builder = builder.linger(linger);
        }
        builder
    }
}

pub(crate) fn on_every_context(test: impl Fn(Ctx) + Send + Sync + 'static) {
    on_every_context_with(DEFAULTS, test);
}

pub(crate) fn on_every_context_with(
    settings: Settings,
    test: impl Fn(Ctx) + Send + Sync + 'static,
) {
    let test = Arc::new(test);
    for backend in real_backends().iter().copied().chain(simulated_backend()) {
        for local in [false, true] {
            let test = test.clone();
            let label = format!("{backend}, {}", if local { "local" } else { "shared" });
            let test = move || test(Ctx::new(backend, local, settings));
            match Backend::ALL.contains(&backend) {
                true => watched(label, test),
                false => simulator::run(label, test),
            }
        }
    }
}

/// Either kind of context, with the errors of its loop unwrapped.
pub(crate) enum Ctx {
    Shared(IoContext),
    Local(LocalContext),
}

macro_rules! either {
    ($this:expr, $ctx:ident => $call:expr) => {
        match $this {
            Ctx::Shared($ctx) => $call,
            Ctx::Local($ctx) => $call,
        }
    };
}

impl Ctx {
    pub(crate) fn new(backend: Backend, local: bool, settings: Settings) -> Self {
        if local {
            Self::Local(settings.apply(LocalContext::builder()).backend(backend).build().unwrap())
        } else {
            Self::Shared(settings.apply(IoContext::builder()).backend(backend).build().unwrap())
        }
    }

    /// Another context of the same kind and back end.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.backend(), matches!(self, Self::Local(_)), DEFAULTS)
    }

    pub(crate) fn handle(&self) -> Handle {
        Handle::clone(self)
    }

    pub(crate) fn run(&self) -> usize {
        either!(self, ctx => ctx.run().unwrap())
    }

    pub(crate) fn run_one(&self) -> usize {
        either!(self, ctx => ctx.run_one().unwrap())
    }

    pub(crate) fn run_for(&self, duration: Duration) -> usize {
        either!(self, ctx => ctx.run_for(duration).unwrap())
    }

    pub(crate) fn poll(&self) -> usize {
        either!(self, ctx => ctx.poll().unwrap())
    }

    pub(crate) fn poll_one(&self) -> usize {
        either!(self, ctx => ctx.poll_one().unwrap())
    }

    pub(crate) fn restart(&self) {
        either!(self, ctx => ctx.restart());
    }

    pub(crate) fn block_on<F: Future>(&self, future: F) -> F::Output {
        either!(self, ctx => ctx.block_on(future).unwrap())
    }
}

impl Deref for Ctx {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        either!(self, ctx => ctx)
    }
}

pub(crate) fn loopback() -> SocketAddr {
    let any_port = ([127, 0, 0, 1], 0).into();
    cfg_select! {
        feature = "sim" => if is_simulated() { simulator::reserve(any_port) } else { any_port },
        _ => any_port,
    }
}

pub(crate) fn std_pair() -> (net::TcpStream, net::TcpStream) {
    needs_real("sockets of `std`");
    let listener = net::TcpListener::bind(loopback()).unwrap();
    let near = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = listener.accept().unwrap().0;
    near.set_nodelay(true).unwrap();
    far.set_nodelay(true).unwrap();
    (near, far)
}

/// A stream, and its peer as a blocking socket.
pub(crate) fn with_peer(handle: &Handle) -> (TcpStream, BlockingPeer) {
    if is_simulated() {
        return BlockingPeer::simulate(handle).unwrap();
    }
    let (near, far) = std_pair();
    (TcpStream::from_std(handle, near).unwrap(), BlockingPeer::Real(far))
}

pub(crate) fn tcp_pair(handle: &Handle) -> (TcpStream, TcpStream) {
    if is_simulated() {
        return peer::simulated_pair(handle, handle).unwrap();
    }
    let (near, far) = with_peer(handle);
    (near, TcpStream::from_std(handle, far.into_std()).unwrap())
}

pub(crate) fn read_to_end(mut peer: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    peer.read_to_end(&mut bytes).map(|_| bytes)
}

/// Bytes in which a loss or a swap shows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

pub(crate) fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Starts an operation that cannot finish yet.
pub(crate) fn started<F: Future + Unpin>(mut future: F) -> F {
    assert!(poll_once(&mut future).is_pending(), "the operation finished at once");
    future
}

/// Submits `operation`, and returns where its handler puts the result.
pub(crate) fn submitted<O: Operation>(
    executor: &impl Executor,
    operation: O,
) -> mpsc::Receiver<O::Output> {
    let (sender, receiver) = mpsc::channel();
    executor.submit(operation, move |output| _ = sender.send(output));
    receiver
}

const CHILD: &str = "OTUS_TEST_CHILD";

/// Whether this process was started by `child_command`.
pub(crate) fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// A command that runs the calling test alone. Call it on the test's own thread.
pub(crate) fn child_command() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"])
        .env(CHILD, "1")
        .envs(chosen_backend().map(|backend| (CHILD_BACKEND, backend.to_string())))
        .env_remove("OTUS_BACKEND");
    command
}

pub(crate) fn assert_passed(Output { status, stdout, stderr }: Output) {
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stdout.contains("1 passed"), "{status}\n{stdout}\n{stderr}");
}

/// Runs `test` in a process of its own, for tests that change or count what a process shares.
pub(crate) fn in_child_process(test: impl FnOnce() + Send + 'static) {
    if is_child() {
        watched("a child process".to_owned(), test);
    } else {
        assert_passed(child_command().output().unwrap());
    }
}

#[cfg(unix)]
pub(crate) fn open_descriptors() -> usize {
    std::fs::read_dir("/dev/fd").unwrap().count()
}

/// `OTUS_TEST_LONG=1` asks for the full counts.
pub(crate) fn rounds(quick: usize, long: usize) -> usize {
    if env::var_os("OTUS_TEST_LONG").is_some() { long } else { quick }
}

/// Whether this is Wine rather than Windows.
#[allow(unsafe_code)]
pub(crate) fn is_wine() -> bool {
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
        use windows_sys::{s, w};
        // SAFETY: both names end in a null, and ntdll is always loaded.
        unsafe { GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), s!("wine_get_version")) }
            .is_some()
    }
    #[cfg(not(windows))]
    false
}
