//! An echo server on tokio-util's `Framed`: `peer-framed echo PORT 1 otus|tokio 0`.

use std::{env, io, net};

use futures_util::{SinkExt, StreamExt};
use otus::compat::Compat;
use otus::{Executor, IoContext};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{BytesCodec, Framed};

async fn echo(stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut frames = Framed::new(stream, BytesCodec::new());
    while let Some(frame) = frames.next().await {
        frames.send(frame?).await?;
    }
    Ok(())
}

fn on_otus(address: net::SocketAddr) -> io::Result<()> {
    let ctx = IoContext::new()?;
    let listener = otus::net::TcpListener::bind(&ctx, address)?;
    ctx.block_on(async {
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            ctx.spawn(echo(Compat::new(&ctx, stream)));
        }
    })?
}

fn on_tokio(address: net::SocketAddr) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            tokio::spawn(echo(stream));
        }
    })
}

fn main() -> io::Result<()> {
    let words: Vec<String> = env::args().skip(1).collect();
    let [_, port, _, variant, _] = &words[..] else {
        return Err(io::Error::other("usage: peer-framed echo PORT 1 otus|tokio 0"));
    };
    let address = ([127, 0, 0, 1], port.parse().map_err(io::Error::other)?).into();
    if variant == "otus" { on_otus(address) } else { on_tokio(address) }
}
