//! monoio, on one thread, with its fastest ring flags.

use std::io;

use bench_pinned::*;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder, time};

fn main() {
    match workload().as_str() {
        "echo" => serve(),
        "timers" => report(|| {
            let timers = arm_and_cancel(|at| time::sleep_until(at.into()));
            builder().enable_timer().build().unwrap().block_on(timers);
        }),
        other => panic!("there is no workload {other}"),
    }
}

fn builder() -> RuntimeBuilder<IoUringDriver> {
    let mut ring = io_uring::IoUring::builder();
    ring.setup_single_issuer().setup_defer_taskrun().setup_cqsize(16_384);
    RuntimeBuilder::new().uring_builder(ring)
}

fn serve() {
    builder().build().unwrap().block_on(async {
        let listener = TcpListener::from_std(listener()).unwrap();
        loop {
            _ = listener.accept().await.map(|(stream, _)| monoio::spawn(echo(stream)));
        }
    })
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut message = Vec::with_capacity(READ_SIZE);
    loop {
        let (count, written);
        (count, message) = stream.read(message).await;
        if count? == 0 {
            return Ok(());
        }
        (written, message) = stream.write_all(message).await;
        written?;
    }
}
