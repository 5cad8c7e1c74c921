//! The programs under `otus::run`.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use bench_programs::*;
use bytes::Bytes;
use otus::group::{self, Winner};
use otus::io::{ReadStream, ReadStreamExt, WriteStream};
use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Connection};
use otus::signal::SignalSet;
use otus::{Executor, Handle, ThreadPool};

fn main() -> io::Result<()> {
    match threads() {
        Some(count) => ThreadPool::builder().threads(count).run(start),
        None => otus::run(start),
    }
}

async fn start(io: Handle) -> io::Result<()> {
    match program().as_str() {
        "echo" => Acceptor::new(listen(&io)?).serve(|stream, _| echo(stream)).await,
        "bare-echo" => serve(&io, echo).await,
        "lines" => serve(&io, lines).await,
        "tutorial" => serve_as_the_tutorial(&io, shout).await,
        "racing" => serve_as_the_tutorial(&io, shout_in_a_race).await,
        "redis" => {
            let table = Arc::default();
            serve(&io, |stream| get_and_set(stream, Arc::clone(&table))).await
        }
        "compute" => serve(&io, compute_and_echo).await,
        "owned-lines" => serve(&io, owned_lines).await,
        "fan-out" => {
            let room = Arc::default();
            serve(&io, |stream| fan_out(stream, Arc::clone(&room))).await
        }
        "proxy" => serve(&io, |stream| proxy(io.clone(), stream)).await,
        #[cfg(feature = "protocols")]
        "tls-echo" => serve_tls(&io, echo).await,
        #[cfg(feature = "protocols")]
        "tls-lines" => serve_tls(&io, lines).await,
        #[cfg(feature = "protocols")]
        "tls-owned-lines" => serve_tls(&io, owned_lines).await,
        #[cfg(feature = "protocols")]
        "websocket" => {
            serve(&io, |stream| websocket_echo(otus::compat::Compat::new(&io, stream))).await
        }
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

fn listen(io: &Handle) -> io::Result<TcpListener> {
    TcpListener::bind(io, address())
}

async fn serve<F: Future<Output: Send> + Send + 'static>(
    io: &Handle,
    connection: impl Fn(TcpStream) -> F,
) -> io::Result<()> {
    let listener = listen(io)?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        io.spawn(connection(stream));
    }
}

#[cfg(feature = "protocols")]
async fn serve_tls<F: Future<Output = io::Result<()>> + Send + 'static>(
    io: &Handle,
    connection: fn(otus::tls::TlsStream<TcpStream>) -> F,
) -> io::Result<()> {
    use otus::tls::{Identity, ServerConfig, TlsStream};

    let config = ServerConfig::new(Identity::from_pem_files("cert.pem", "key.pem")?)?;
    serve(io, |stream| {
        let (io, config) = (io.clone(), config.clone());
        async move { connection(TlsStream::accept(&io, &config, stream).await?).await }
    })
    .await
}

async fn serve_as_the_tutorial<F: Future<Output = io::Result<()>> + Send + 'static>(
    io: &Handle,
    connection: fn(TcpStream, Connection<SocketAddr>) -> F,
) -> io::Result<()> {
    Acceptor::new(listen(io)?)
        .idle_timeout(IDLE_TIMEOUT)
        .with_graceful_shutdown(SignalSet::termination(io)?.wait())
        .serve(connection)
        .await
}

async fn echo(stream: impl ReadStream + WriteStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        stream.queue(chunk).await?;
    }
    Ok(())
}

async fn compute_and_echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        compute();
        stream.queue(chunk).await?;
    }
    Ok(())
}

async fn lines(stream: impl ReadStream + WriteStream) -> io::Result<()> {
    let (mut input, mut answer) = (stream.reader(), Vec::new());
    while let Some(line) = input.until(b'\n', LONGEST_LINE).await? {
        answer.clear();
        answer.extend(line);
        answer.make_ascii_uppercase();
        stream.queue_slice(&answer).await?;
    }
    Ok(())
}

async fn owned_lines(stream: impl ReadStream + WriteStream) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        (_, line) = stream.read_until(line, b'\n', LONGEST_LINE).await?;
        line.make_ascii_uppercase();
        stream.queue_slice(&line).await?;
        line.clear();
    }
}

async fn shout(stream: TcpStream, client: Connection<SocketAddr>) -> io::Result<()> {
    let mut input = stream.reader().until_draining(&client);
    while let Some(line) = input.until(b'\n', LONGEST_LINE).await? {
        stream.queue(line.to_ascii_uppercase()).await?;
    }
    Ok(())
}

async fn shout_in_a_race(stream: TcpStream, client: Connection<SocketAddr>) -> io::Result<()> {
    loop {
        let next_line = stream.read_until(Vec::new(), b'\n', LONGEST_LINE);
        match group::race((client.draining(), next_line)).await {
            Winner::Second(Ok((_, line))) => stream.queue(line.to_ascii_uppercase()).await?,
            _ => return Ok(()),
        }
    }
}

async fn get_and_set(stream: TcpStream, table: Arc<Table>) -> io::Result<()> {
    let (mut input, mut words, mut reply) = (stream.reader(), Vec::<Vec<u8>>::new(), Vec::new());
    while let Some(line) = input.until(b'\n', LONGEST_LINE).await? {
        words.resize(count_in(line), Vec::new());
        for word in &mut words {
            let Some(line) = input.until(b'\n', LONGEST_LINE).await? else { return Ok(()) };
            let length = count_in(line) + 2;
            word.clear();
            word.extend(input.exact(length).await?);
        }
        table.answer(&words, &mut reply);
        stream.queue_slice(&reply).await?;
    }
    Ok(())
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
