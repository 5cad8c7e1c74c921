//! compio, on one thread, with its fastest ring flags and multishot receive.

use std::io;
use std::num::NonZero;

use bench_pinned::*;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncReadMulti, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream};
use compio::runtime::{Runtime, spawn};
use compio::time;
use futures_lite::StreamExt;
use futures_lite::future::yield_now;

fn main() {
    match workload().as_str() {
        "echo" => serve(),
        "timers" => report(|| runtime().block_on(arm_and_cancel(time::sleep_until))),
        other => panic!("there is no workload {other}"),
    }
}

fn runtime() -> Runtime {
    let mut ring = ProactorBuilder::new();
    ring.single_issuer(true).defer_taskrun(true).taskrun_flag(true).cqsize(16_384);
    ring.buffer_pool_size(NonZero::new(512).unwrap()).buffer_pool_buffer_len(READ_SIZE);
    Runtime::builder().with_proactor(ring).build().unwrap()
}

fn serve() {
    runtime().block_on(async {
        let listener = TcpListener::from_std(listener()).unwrap();
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            spawn(echo(stream)).detach();
        }
    })
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    let mut source = &stream;
    let mut messages = std::pin::pin!(source.read_multi(0));
    loop {
        match messages.next().await {
            None => return Ok(()),
            // The pool is empty until other tasks have run.
            Some(Err(error)) if error.kind() == io::ErrorKind::ResourceBusy => yield_now().await,
            Some(message) => (&stream).write_all(message?).await.0?,
        }
    }
}
