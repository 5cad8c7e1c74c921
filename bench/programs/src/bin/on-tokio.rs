//! The programs on tokio's default runtime, each with the buffering that its users add.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use bench_programs::*;
use bytes::Bytes;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

const READ_SIZE: usize = 64 * 1024;

/// What `#[tokio::main]` expands to.
fn main() -> io::Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Some(count) = threads() {
        builder.worker_threads(count);
    }
    builder.enable_all().build()?.block_on(start())
}

async fn start() -> io::Result<()> {
    match program().as_str() {
        "echo" => serve(echo).await,
        "lean-echo" => serve(lean_echo).await,
        "compute" => serve(compute_and_echo).await,
        "lines" => serve(lines).await,
        "tutorial" => {
            let (_stop, stopping) = watch::channel(());
            serve(|stream| shout(stream, stopping.clone())).await
        }
        "redis" => {
            let table = Arc::default();
            serve(|stream| get_and_set(stream, Arc::clone(&table))).await
        }
        "fan-out" => {
            let room = Arc::default();
            serve(|stream| fan_out(stream, Arc::clone(&room))).await
        }
        "proxy" => serve(proxy).await,
        #[cfg(feature = "protocols")]
        "tls-echo" => serve_tls(echo).await,
        #[cfg(feature = "protocols")]
        "tls-lines" => serve_tls(lines).await,
        #[cfg(feature = "protocols")]
        "websocket" => serve(websocket_echo).await,
        "blocking" => report(BLOCKING_CALLS, tokio::spawn(blocking_calls())).await?,
        "blocking-in-main" => report(BLOCKING_CALLS, blocking_calls()).await,
        "tree" => {
            assert_eq!(report(TREE_LEAVES, tokio::spawn(tree(TREE_DEPTH))).await?, TREE_LEAVES);
            Ok(())
        }
        other => panic!("there is no program {other}"),
    }
}

/// With room in the backlog for every client that connects at once.
fn listen() -> io::Result<tokio::net::TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address())?;
    socket.listen(4096)
}

async fn serve<F: Future<Output: Send> + Send + 'static>(
    connection: impl Fn(TcpStream) -> F,
) -> io::Result<()> {
    let listener = listen()?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(connection(stream));
    }
}

#[cfg(feature = "protocols")]
async fn serve_tls<F: Future<Output = io::Result<()>> + Send + 'static>(
    connection: fn(tokio_rustls::server::TlsStream<TcpStream>) -> F,
) -> io::Result<()> {
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

    let chain = vec![CertificateDer::from_pem_file("cert.pem").unwrap()];
    let key = PrivateKeyDer::from_pem_file("key.pem").unwrap();
    let config = tokio_rustls::rustls::ServerConfig::builder_with_provider(tls_provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    serve(|stream| {
        let handshake = tokio_rustls::TlsAcceptor::from(config.clone()).accept(stream);
        async move { connection(handshake.await?).await }
    })
    .await
}

async fn echo(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut message = Vec::with_capacity(READ_SIZE);
    while stream.read_buf(&mut message).await? != 0 {
        stream.write_all(&message).await?;
        stream.flush().await?;
        message.clear();
    }
    Ok(())
}

/// Holds no buffer while it waits.
async fn lean_echo(mut stream: TcpStream) -> io::Result<()> {
    loop {
        stream.readable().await?;
        let mut message = Vec::with_capacity(READ_SIZE);
        match stream.try_read_buf(&mut message) {
            Ok(1..) => stream.write_all(&message).await?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            ending => return ending.map(drop),
        }
    }
}

async fn compute_and_echo(mut stream: TcpStream) -> io::Result<()> {
    let mut message = Vec::with_capacity(READ_SIZE);
    while stream.read_buf(&mut message).await? != 0 {
        compute();
        stream.write_all(&message).await?;
        message.clear();
    }
    Ok(())
}

async fn lines(stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(BufWriter::new(stream)), Vec::new());
    while stream.read_until(b'\n', &mut line).await? != 0 {
        line.make_ascii_uppercase();
        stream.write_all(&line).await?;
        line.clear();
        if stream.buffer().is_empty() {
            stream.flush().await?;
        }
    }
    Ok(())
}

/// Like `lines`, with an idle timeout and a graceful shutdown.
async fn shout(stream: TcpStream, mut stopping: watch::Receiver<()>) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(BufWriter::new(stream)), Vec::new());
    loop {
        let count = tokio::select! {
            _ = stopping.changed() => 0,
            count = timeout(IDLE_TIMEOUT, stream.read_until(b'\n', &mut line)) => count??,
        };
        if count == 0 {
            return stream.shutdown().await;
        }
        line.make_ascii_uppercase();
        stream.write_all(&line).await?;
        line.clear();
        if stream.buffer().is_empty() {
            stream.flush().await?;
        }
    }
}

async fn get_and_set(stream: TcpStream, table: Arc<Table>) -> io::Result<()> {
    let mut stream = BufReader::new(BufWriter::new(stream));
    let (mut line, mut words, mut reply) = (Vec::new(), Vec::<Vec<u8>>::new(), Vec::new());
    while stream.read_until(b'\n', &mut line).await? != 0 {
        words.resize(count_in(&line), Vec::new());
        for word in &mut words {
            line.clear();
            stream.read_until(b'\n', &mut line).await?;
            word.resize(count_in(&line) + 2, 0);
            stream.read_exact(word).await?;
        }
        table.answer(&words, &mut reply);
        stream.write_all(&reply).await?;
        line.clear();
        if stream.buffer().is_empty() {
            stream.flush().await?;
        }
    }
    Ok(())
}

async fn fan_out(stream: TcpStream, room: Arc<Mutex<Vec<mpsc::Sender<Bytes>>>>) -> io::Result<()> {
    let ((reader, writer), (sender, mut messages)) = (stream.into_split(), mpsc::channel(4096));
    room.lock().unwrap().push(sender);
    tokio::spawn(async move {
        let mut writer = BufWriter::new(writer);
        while let Some(message) = messages.recv().await {
            writer.write_all(&message).await?;
            if messages.is_empty() {
                writer.flush().await?;
            }
        }
        io::Result::Ok(())
    });
    let mut reader = BufReader::new(reader);
    loop {
        let mut message = vec![0; MESSAGE];
        reader.read_exact(&mut message).await?;
        let message = Bytes::from(message);
        room.lock().unwrap().retain(|listener| listener.try_send(message.clone()).is_ok());
    }
}

async fn proxy(mut near: TcpStream) -> io::Result<()> {
    let mut far = TcpStream::connect(upstream()).await?;
    far.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}

async fn blocking_calls() -> io::Result<()> {
    for number in 0..BLOCKING_CALLS {
        assert_eq!(tokio::task::spawn_blocking(move || number).await?, number);
    }
    Ok(())
}

/// Counts its leaves.
fn tree(depth: u32) -> Pin<Box<dyn Future<Output = usize> + Send>> {
    Box::pin(async move {
        if depth == 0 {
            return 1;
        }
        let mut leaves = 0;
        for child in [(); TREE_BRANCHES].map(|()| tokio::spawn(tree(depth - 1))) {
            leaves += child.await.unwrap();
        }
        leaves
    })
}
