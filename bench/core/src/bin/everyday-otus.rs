//! Everyday servers on one thread of an `IoContext`, written as the manual teaches.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use bench_core::everyday::*;
use bench_core::{Echo, timed};
use otus::fs::File;
use otus::io::{QueueStream, ReadStream, ReadStreamExt};
use otus::net::{TcpListener, TcpStream};
use otus::server::Acceptor;
use otus::{Executor, FutureExt, Handle, IoContext};

fn main() {
    bench_core::main(serve, micro);
}

fn serve(settings: Echo) {
    let ctx = IoContext::new().unwrap();
    let listener = TcpListener::from_std(&ctx, settings.listener()).unwrap();
    if settings.variant == "acceptor" {
        let acceptor = Acceptor::new(listener).idle_timeout(Duration::from_secs(60));
        return ctx
            .block_on(acceptor.serve(|stream, _| pipeline_over_any(stream)))
            .unwrap()
            .unwrap();
    }
    let (room, table) = (Arc::default(), Arc::default());
    let accept = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            match settings.variant.as_str() {
                "pipeline" => ctx.spawn(pipeline(stream)),
                "submit" => ctx.spawn(fan_out(ctx.handle(), stream, Arc::clone(&room), false)),
                "try_queue" => ctx.spawn(fan_out(ctx.handle(), stream, Arc::clone(&room), true)),
                "deadline" => ctx.spawn(echo_with_deadlines(stream)),
                "proxy" => ctx.spawn(proxy(ctx.handle(), stream)),
                "redis" => ctx.spawn(get_and_set(stream, Arc::clone(&table))),
                other => panic!("there is no variant {other}"),
            };
        }
    };
    ctx.block_on(accept).unwrap()
}

async fn pipeline(stream: TcpStream) -> io::Result<()> {
    let mut frame = Vec::new();
    loop {
        frame.clear();
        (_, frame) = stream.read_exact(frame, HEADER).await?;
        (_, frame) = stream.read_exact(frame, FRAME - HEADER).await?;
        stream.queue_slice(&frame).await?;
    }
}

/// The same as `pipeline`, through the traits.
async fn pipeline_over_any(stream: impl ReadStream + QueueStream) -> io::Result<()> {
    let mut frame = Vec::new();
    loop {
        frame.clear();
        (_, frame) = stream.read_exact(frame, HEADER).await?;
        (_, frame) = stream.read_exact(frame, FRAME - HEADER).await?;
        stream.queue_slice(&frame).await?;
    }
}

async fn fan_out(
    io: Handle,
    stream: TcpStream,
    room: Arc<Mutex<Vec<TcpStream>>>,
    queues: bool,
) -> io::Result<()> {
    room.lock().unwrap().push(stream.clone());
    loop {
        let message = bytes::Bytes::from(stream.read_exact(Vec::new(), FRAME).await?.1);
        room.lock().unwrap().retain(|listener| {
            if !queues {
                io.submit(listener.write_all(message.clone()), drop);
            }
            !queues || listener.try_queue(message.clone()).is_ok()
        });
    }
}

async fn echo_with_deadlines(stream: TcpStream) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(30);
    while let Some(chunk) = stream.recv().cancel_after(PATIENCE).await? {
        stream.write_all(chunk).cancel_after(PATIENCE).await?;
    }
    Ok(())
}

async fn proxy(io: Handle, near: TcpStream) -> io::Result<()> {
    let far = TcpStream::connect(&io, upstream()).await?;
    far.set_nodelay(true)?;
    otus::io::copy_both_ways(&near, &far).await?;
    Ok(())
}

async fn get_and_set(stream: TcpStream, table: Arc<Table>) -> io::Result<()> {
    let (mut line, mut words, mut reply) = (Vec::new(), Vec::<Vec<u8>>::new(), Vec::new());
    loop {
        line.clear();
        (_, line) = stream.read_until(line, b'\n', 100).await?;
        words.resize(count_in(&line), Vec::new());
        for word in &mut words {
            line.clear();
            (_, line) = stream.read_until(line, b'\n', 100).await?;
            word.clear();
            (_, *word) = stream.read_exact(mem::take(word), count_in(&line) + 2).await?;
        }
        table.answer(&words, &mut reply);
        stream.queue_slice(&reply).await?;
    }
}

fn micro(name: &str, count: usize) -> Option<f64> {
    let ctx = IoContext::new().unwrap();
    match name {
        "append" => bench_core::cpu_timed(count, || {
            let file = File::from_std(&ctx, tempfile::tempfile().unwrap()).unwrap();
            let append = async {
                for _ in 0..count {
                    file.queue_slice(&RECORD).await?;
                }
                file.flush().await
            };
            ctx.block_on(append).unwrap().unwrap();
        }),
        "awaited" => timed(count, || {
            let io = ctx.handle();
            let parent = async move {
                for number in 0..count {
                    assert_eq!(io.spawn(async move { number }).await.unwrap(), number);
                }
            };
            ctx.block_on(ctx.spawn(parent)).unwrap().unwrap();
        }),
        _ => None,
    }
}
