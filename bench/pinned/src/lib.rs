//! What the Rust contestants on one pinned thread share. Each is run as `echo PORT`, or with the
//! name of a workload, for which it prints the microseconds of CPU time that an operation took.

use std::env;
use std::future::poll_fn;
use std::net::{SocketAddr, TcpListener};
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use socket2::{Domain, Socket, Type};

/// The most that a server reads at once.
pub const READ_SIZE: usize = 64 * 1024;
pub const OPERATIONS: usize = 300_000;

pub fn workload() -> String {
    env::args().nth(1).expect("usage: echo PORT | timers | strand")
}

pub fn listener() -> TcpListener {
    let port = env::args().nth(2).expect("a port").parse().expect("a port");
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    // Connections inherit it.
    socket.set_tcp_nodelay(true).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).unwrap();
    socket.listen(i32::MAX).unwrap();
    socket.into()
}

/// Times the second of two runs, since the first warms the heap.
pub fn report(run: impl Fn()) {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    run();
    let before = cpu_time();
    run();
    println!(r#"{{"cpu": {}}}"#, (cpu_time() - before).as_secs_f64() * 1e6 / OPERATIONS as f64);
}

/// Arms timers that are spread over a minute, and then drops them.
pub async fn arm_and_cancel<F: Future>(sleep_until: impl Fn(Instant) -> F) {
    let soonest = Instant::now() + Duration::from_secs(60);
    poll_fn(|cx| {
        let arm = |number: u64| {
            let mut timer =
                Box::pin(sleep_until(soonest + Duration::from_millis(number * 104_729 % 60_000)));
            assert!(timer.as_mut().poll(cx).is_pending());
            timer
        };
        drop((0..OPERATIONS as u64).map(arm).collect::<Vec<_>>());
        Poll::Ready(())
    })
    .await;
}
