//! Running a test of the behavioural suite on a simulated host.
//!
//! A test that meets something which no simulation supports is skipped, with that as the reason. So
//! is one that is listed in `unsimulated.rs`.

use std::cell::Cell;
use std::io;
use std::time::Instant;

use otus::{Handle, IoContext};

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
    /// What the test has turned out to need, on whichever of its simulated threads.
    static NEEDED: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Starts the message of every refusal of the simulator's.
const REFUSAL: &str = "a simulation does not support ";

/// Whether the caller is on a simulated host.
pub(crate) fn is_simulated() -> bool {
    IS_RUNNING.get()
}

/// On a simulated host, ends the test as one that is skipped.
pub(crate) fn needs_real(what: &'static str) {
    if is_simulated() {
        NEEDED.set(Some(what));
        std::panic::resume_unwind(Box::new(what));
    }
}

/// The real time, or the simulation's.
pub(crate) fn now() -> Instant {
    if is_simulated() { otus::time::now(otus::system().unwrap()) } else { Instant::now() }
}

/// Makes a blocking call on a simulated host, without running any context of the test's.
pub(crate) fn blocking<T>(call: impl AsyncFnOnce(&Handle) -> io::Result<T>) -> io::Result<T> {
    let ctx = IoContext::new()?;
    ctx.wait_for(call(&ctx))?
}

/// An address whose real port this process holds, for as long as the test runs, and never answers on.
/// A test that gives a simulated socket's address to a real client then reaches no other program.
#[cfg(feature = "sim")]
pub(super) fn reserve(any_port: std::net::SocketAddr) -> std::net::SocketAddr {
    use std::cell::RefCell;
    use std::net::UdpSocket;

    use socket2::{Domain, Socket, Type};

    thread_local!(static HELD: RefCell<Vec<(Socket, UdpSocket)>> = RefCell::default());
    loop {
        let tcp = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        tcp.bind(&any_port.into()).unwrap();
        let address = tcp.local_addr().unwrap().as_socket().unwrap();
        if let Ok(udp) = UdpSocket::bind(address) {
            HELD.with_borrow_mut(|held| held.push((tcp, udp)));
            return address;
        }
    }
}

#[cfg(not(feature = "sim"))]
pub(super) fn run(_: String, _: impl FnOnce() + Send + 'static) {}

#[cfg(feature = "sim")]
pub(super) fn run(label: String, test: impl FnOnce() + Send + 'static) {
    use std::panic::{self, AssertUnwindSafe};
    use std::sync::{Mutex, mpsc};

    let name = std::thread::current().name().unwrap_or_default().to_owned();
    if let Some(reason) = super::unsimulated::reason(&name) {
        return super::skip(&format!("on {label}: {reason}"));
    }
    super::watched(label, move || {
        IS_RUNNING.set(true);
        let (test, (sender, outcome)) = (Mutex::new(Some(test)), mpsc::channel());
        let body = move |_| {
            let test = test.lock().unwrap().take().unwrap();
            _ = sender.send(panic::catch_unwind(AssertUnwindSafe(test)));
        };
        // Some tests are about such panics, and on a real system they fail no test either.
        let settings = otus::sim::Sim::builder().tolerate_panics();
        // The tests count on speeds and buffers like those of a real machine's loopback and cache.
        let settings =
            settings.socket_buffers(256 * 1024).disk_latency(super::MS / 50..=super::MS / 2);
        let mut sim = settings.build(super::seed());
        // The hook has a thread to itself, outside any job, as a test on a real system has.
        let pool = otus::ThreadPool::builder().threads(1).on_thread_start(body);
        sim.client("host", |_| async { pool.build().map(drop) });
        let result = sim.run();
        if let Some(what) = NEEDED.get() {
            return super::skip(&format!("it needs {what}"));
        }
        let Ok(Err(payload)) = outcome.try_recv() else { return result.unwrap() };
        match payload.downcast_ref::<String>().and_then(|text| text.split_once(REFUSAL)) {
            Some((_, what)) => {
                super::skip(&format!("it needs {}", what.trim_end_matches(['"', ' ', '}'])))
            }
            None => panic::resume_unwind(payload),
        }
    });
}
