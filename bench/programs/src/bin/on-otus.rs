//! The programs under `otus::run`.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use bench_programs::*;
use bytes::Bytes;
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, ThreadPool};

fn main() -> io::Result<()> {
    match threads() {
        Some(count) => ThreadPool::builder().threads(count).run(start),
        None => otus::run(start),
    }
}

async fn start(io: Handle) -> io::Result<()> {
    match program().as_str() {
        "echo" => serve(&io, echo).await,
        "compute" => serve(&io, compute_and_echo).await,
        "owned-lines" => serve(&io, owned_lines).await,
        "fan-out" => {
            let room = Arc::default();
            serve(&io, |stream| fan_out(stream, Arc::clone(&room))).await
        }
        "proxy" => serve(&io, |stream| proxy(io.clone(), stream)).await,
        "blocking" => report(BLOCKING_CALLS, io.spawn(blocking_calls(io.clone()))).await?,
        "blocking-in-main" => report(BLOCKING_CALLS, blocking_calls(io)).await,
        "tree" => {
            let root = tree(io.clone(), TREE_DEPTH);
            assert_eq!(report(TREE_LEAVES, io.spawn(root)).await?, TREE_LEAVES);
            Ok(())
        }
        other => panic!("there is no program {other}"),
    }
}

async fn serve<F: Future<Output: Send> + Send + 'static>(
    io: &Handle,
    connection: impl Fn(TcpStream) -> F,
) -> io::Result<()> {
    let listener = TcpListener::bind(io, address())?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        io.spawn(connection(stream));
    }
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        stream.queue(chunk).await?;
    }
    stream.flush().await
}

async fn compute_and_echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        compute();
        stream.queue(chunk).await?;
    }
    Ok(())
}

async fn owned_lines(stream: TcpStream) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        (_, line) = stream.read_until(line, b'\n', LONGEST_LINE).await?;
        line.make_ascii_uppercase();
        stream.queue_slice(&line).await?;
        line.clear();
    }
}

async fn fan_out(stream: TcpStream, room: Arc<Mutex<Vec<TcpStream>>>) -> io::Result<()> {
    room.lock().unwrap().push(stream.clone());
    loop {
        let message = Bytes::from(stream.read_exact(Vec::new(), MESSAGE).await?.1);
        room.lock().unwrap().retain(|listener| listener.try_queue(message.clone()).is_ok());
    }
}

async fn proxy(io: Handle, near: TcpStream) -> io::Result<()> {
    let far = TcpStream::connect(&io, upstream()).await?;
    far.set_nodelay(true)?;
    otus::io::copy_both_ways(&near, &far).await?;
    Ok(())
}

async fn blocking_calls(io: Handle) -> io::Result<()> {
    for number in 0..BLOCKING_CALLS {
        assert_eq!(io.spawn_blocking(move || number).await?, number);
    }
    Ok(())
}

/// Counts its leaves.
fn tree(io: Handle, depth: u32) -> Pin<Box<dyn Future<Output = usize> + Send>> {
    Box::pin(async move {
        if depth == 0 {
            return 1;
        }
        let mut leaves = 0;
        for child in [(); TREE_BRANCHES].map(|()| io.spawn(tree(io.clone(), depth - 1))) {
            leaves += child.await.unwrap();
        }
        leaves
    })
}
