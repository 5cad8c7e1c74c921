//! What the Rust contestants share. Each is run as `echo PORT THREADS VARIANT WORK_MICROS`, or as
//! `micro NAME [COUNT]`, which prints the name and nanoseconds per operation.

pub mod everyday;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::net::{SocketAddr, TcpListener};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// The most that a server reads at once.
pub const READ_SIZE: usize = 64 * 1024;
/// Posts that a producer makes before it lets other jobs run.
pub const BURST: usize = 250;
/// The tasks that ask one server over a channel, and the capacity of that channel.
pub const CLIENTS: usize = 64;

pub struct Echo {
    pub address: SocketAddr,
    pub threads: usize,
    pub variant: String,
    /// Computed for each message.
    pub work: Duration,
}

impl Echo {
    pub fn listener(&self) -> TcpListener {
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        // Connections inherit it.
        socket.set_tcp_nodelay(true).unwrap();
        socket.bind(&self.address.into()).unwrap();
        socket.listen(i32::MAX).unwrap();
        socket.into()
    }
}

pub fn main(echo: fn(Echo), micro: fn(&str, usize) -> Option<f64>) {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let number =
        |index: usize| words.get(index).map(|word| word.parse::<usize>().expect("a number"));
    if words[0] == "echo" {
        return echo(Echo {
            address: ([127, 0, 0, 1], number(1).unwrap() as u16).into(),
            threads: number(2).unwrap(),
            variant: words[3].clone(),
            work: Duration::from_micros(number(4).unwrap() as u64),
        });
    }
    if words[1] != "request_2" {
        pin(0);
    }
    if let Some(nanos) = micro(&words[1], number(2).unwrap_or(1_000_000)) {
        println!("{} {nanos:.2}", words[1]);
    }
}

pub fn pin(id: usize) {
    core_affinity::set_for_current(core_affinity::CoreId { id });
}

#[inline]
pub fn compute(work: Duration) {
    if !work.is_zero() {
        let until = Instant::now() + work;
        while Instant::now() < until {}
    }
}

/// Nanoseconds per operation. A first run, which is not timed, warms the heap.
pub fn timed(count: usize, run: impl Fn()) -> Option<f64> {
    run();
    let started = Instant::now();
    run();
    Some(started.elapsed().as_nanos() as f64 / count as f64)
}

/// Like [`timed`], by the CPU time of all threads.
pub fn cpu_timed(count: usize, run: impl Fn()) -> Option<f64> {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    run();
    let before = used();
    run();
    Some((used() - before).as_nanos() as f64 / count as f64)
}

/// Sends its task to the back of the queue `count` times.
pub async fn requeue(mut count: usize) {
    poll_fn(|cx| {
        let Some(left) = count.checked_sub(1) else { return Poll::Ready(()) };
        count = left;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

thread_local! {
    static UNFINISHED: Cell<usize> = const { Cell::new(0) };
    static PARENT: RefCell<Option<Waker>> = const { RefCell::new(None) };
}

pub async fn child() {
    UNFINISHED.set(UNFINISHED.get() - 1);
    if UNFINISHED.get() == 0 {
        PARENT.take().into_iter().for_each(Waker::wake);
    }
}

/// Calls `spawn`, which must start a [`child`] on this thread, `count` times, and waits for them.
pub async fn spawn_all(count: usize, spawn: impl Fn()) {
    UNFINISHED.set(count);
    (0..count).for_each(|_| spawn());
    poll_fn(|cx| {
        PARENT.set(Some(cx.waker().clone()));
        if UNFINISHED.get() == 0 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Arms `count` timers that are spread over a minute, and then drops them.
pub async fn arm_and_cancel<F: Future>(count: usize, sleep_until: impl Fn(Instant) -> F) {
    let soonest = Instant::now() + Duration::from_secs(60);
    poll_fn(|cx| {
        let arm = |number: u64| {
            let mut timer =
                Box::pin(sleep_until(soonest + Duration::from_millis(number * 104_729 % 60_000)));
            assert!(timer.as_mut().poll(cx).is_pending());
            timer
        };
        drop((0..count as u64).map(arm).collect::<Vec<_>>());
        Poll::Ready(())
    })
    .await;
}

/// The median by which a sleep of 200 µs overshoots, in nanoseconds.
pub async fn lateness<F: Future>(sleep: impl Fn(Duration) -> F) -> Option<f64> {
    const NAP: Duration = Duration::from_micros(200);
    let mut overshoots = Vec::new();
    for _ in 0..1001 {
        let started = Instant::now();
        sleep(NAP).await;
        overshoots.push(started.elapsed().saturating_sub(NAP));
    }
    Some(overshoots.select_nth_unstable(500).1.as_nanos() as f64)
}
