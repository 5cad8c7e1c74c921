//! monoio, on one thread, with its fastest ring flags.

use std::io;

use bench_core::*;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder, time};

fn main() {
    bench_core::main(serve, micro);
}

fn builder() -> RuntimeBuilder<IoUringDriver> {
    let mut ring = io_uring::IoUring::builder();
    ring.setup_single_issuer().setup_defer_taskrun().setup_cqsize(16_384);
    RuntimeBuilder::new().uring_builder(ring)
}

fn serve(settings: Echo) {
    builder().build().unwrap().block_on(async {
        let listener = TcpListener::from_std(settings.listener()).unwrap();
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

fn as_task<T: 'static>(future: impl Future<Output = T> + 'static) -> T {
    builder().enable_timer().build().unwrap().block_on(async { monoio::spawn(future).await })
}

fn micro(name: &str, count: usize) -> Option<f64> {
    match name {
        "chain" => timed(count, || as_task(requeue(count))),
        "spawn" => timed(count, || as_task(spawn_all(count, || drop(monoio::spawn(child()))))),
        "timers" => {
            timed(count, || as_task(arm_and_cancel(count, |at| time::sleep_until(at.into()))))
        }
        "lateness" => as_task(lateness(time::sleep)),
        _ => None,
    }
}
