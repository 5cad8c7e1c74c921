//! compio, on one thread, with its fastest ring flags. Echo variants: `single` and `multishot`.

use std::io;
use std::num::NonZero;

use bench_core::*;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncRead, AsyncReadMulti, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream};
use compio::runtime::{Runtime, spawn};
use compio::time;
use futures_util::StreamExt;

fn main() {
    bench_core::main(serve, micro);
}

fn runtime() -> Runtime {
    let mut ring = ProactorBuilder::new();
    ring.single_issuer(true).defer_taskrun(true).taskrun_flag(true).cqsize(16_384);
    ring.buffer_pool_size(NonZero::new(512).unwrap()).buffer_pool_buffer_len(READ_SIZE);
    Runtime::builder().with_proactor(ring).build().unwrap()
}

fn serve(settings: Echo) {
    runtime().block_on(async {
        let listener = TcpListener::from_std(settings.listener()).unwrap();
        let multishot = settings.variant == "multishot";
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            if multishot { spawn(echo_multishot(stream)) } else { spawn(echo(stream)) }.detach();
        }
    })
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut message = Vec::with_capacity(READ_SIZE);
    loop {
        let read = stream.read(message).await;
        if read.0? == 0 {
            return Ok(());
        }
        let written = stream.write_all(read.1).await;
        message = written.0.map(|()| written.1)?;
        message.clear();
    }
}

async fn echo_multishot(stream: TcpStream) -> io::Result<()> {
    let mut source = &stream;
    let mut messages = std::pin::pin!(source.read_multi(0));
    loop {
        match messages.next().await {
            None => return Ok(()),
            // The pool is empty until other tasks have run.
            Some(Err(error)) if error.kind() == io::ErrorKind::ResourceBusy => requeue(1).await,
            Some(message) => (&stream).write_all(message?).await.0?,
        }
    }
}

fn as_task<T: 'static>(future: impl Future<Output = T> + 'static) -> T {
    runtime().block_on(async { spawn(future).await.unwrap() })
}

fn micro(name: &str, count: usize) -> Option<f64> {
    match name {
        "chain" => timed(count, || as_task(requeue(count))),
        "spawn" => timed(count, || as_task(spawn_all(count, || spawn(child()).detach()))),
        "timers" => timed(count, || as_task(arm_and_cancel(count, time::sleep_until))),
        "lateness" => as_task(lateness(time::sleep)),
        _ => None,
    }
}
