//! tokio: the current-thread runtime for one thread, and the work-stealing one for more. Echo
//! variants: `buffered`, and `lean`, which holds no buffer while it waits.

use std::io;
use std::time::Duration;

use bench_core::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, sleep_until};

fn main() {
    bench_core::main(serve, micro);
}

fn as_task<T: Send + 'static>(
    threads: usize,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    let mut builder =
        if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(threads).enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(future)).unwrap()
}

fn serve(settings: Echo) {
    as_task(settings.threads, async move {
        let listener = settings.listener();
        listener.set_nonblocking(true).unwrap();
        let (listener, lean) =
            (TcpListener::from_std(listener).unwrap(), settings.variant == "lean");
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            if lean {
                tokio::spawn(echo_lean(stream))
            } else {
                tokio::spawn(echo(stream, settings.work))
            };
        }
    })
}

async fn echo(mut stream: TcpStream, work: Duration) -> io::Result<()> {
    let mut message = Vec::with_capacity(READ_SIZE);
    while stream.read_buf(&mut message).await? != 0 {
        compute(work);
        stream.write_all(&message).await?;
        message.clear();
    }
    Ok(())
}

async fn echo_lean(mut stream: TcpStream) -> io::Result<()> {
    while stream.readable().await.is_ok() {
        let mut message = Vec::with_capacity(READ_SIZE);
        match stream.try_read_buf(&mut message) {
            Ok(1..) => stream.write_all(&message).await?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => break,
        }
    }
    Ok(())
}

async fn requests(count: usize, clients: usize) {
    let (requests, mut inbox) = mpsc::channel::<(usize, oneshot::Sender<usize>)>(CLIENTS);
    tokio::spawn(async move {
        while let Some((number, reply)) = inbox.recv().await {
            reply.send(number + 1).unwrap();
        }
    });
    let client = |requests: mpsc::Sender<_>| async move {
        for number in 0..count / clients {
            let (reply, answer) = oneshot::channel();
            requests.send((number, reply)).await.unwrap();
            assert_eq!(answer.await.unwrap(), number + 1);
        }
    };
    for task in Vec::from_iter((0..clients).map(|_| tokio::spawn(client(requests.clone())))) {
        task.await.unwrap();
    }
}

fn micro(name: &str, count: usize) -> Option<f64> {
    let timers = || tokio::task::unconstrained(arm_and_cancel(count, |at| sleep_until(at.into())));
    match name {
        "chain" => timed(count, || as_task(1, requeue(count))),
        "spawn" => timed(count, || as_task(1, spawn_all(count, || drop(tokio::spawn(child()))))),
        "request" => cpu_timed(count, || as_task(1, requests(count, CLIENTS))),
        "request_alone" => cpu_timed(count, || as_task(1, requests(count, 1))),
        "request_2" => cpu_timed(count, || as_task(2, requests(count, CLIENTS))),
        "timers" => timed(count, || as_task(1, timers())),
        "lateness" => as_task(1, lateness(sleep)),
        _ => None,
    }
}
