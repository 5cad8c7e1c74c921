//! A WebSocket echo server on tokio-tungstenite, with no tokio runtime.
//!
//! `websocket_echo 127.0.0.1:9001` serves. With no address, it checks itself and exits.

use std::error::Error;
use std::{io, net::SocketAddr};

use futures_util::{SinkExt, TryStreamExt};
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, IoContext, compat::Compat, server::Acceptor};
use tokio_tungstenite::tungstenite::{self, Message};

async fn echo(stream: TcpStream) -> tungstenite::Result<()> {
    let mut socket = tokio_tungstenite::accept_async(Compat::new(&stream.handle(), stream)).await?;
    while let Some(message) = socket.try_next().await? {
        if message.is_text() || message.is_binary() {
            socket.send(message).await?;
        }
    }
    Ok(())
}

async fn check(io: &Handle, server: SocketAddr) -> Result<(), Box<dyn Error>> {
    let stream = Compat::new(io, TcpStream::connect(io, server).await?);
    let (mut socket, _) =
        tokio_tungstenite::client_async(format!("ws://{server}/"), stream).await?;
    for message in [Message::text("hoo"), Message::binary(vec![7; 200_000])] {
        socket.send(message.clone()).await?;
        println!("sent {} bytes", message.len());
        assert_eq!(socket.try_next().await?, Some(message));
    }
    Ok(socket.close(None).await?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let ctx = IoContext::new()?;
    let wanted = std::env::args().nth(1).map(|address| address.parse()).transpose()?;
    let listener = TcpListener::bind(&ctx, wanted.unwrap_or(([127, 0, 0, 1], 0).into()))?;
    let bound = listener.local_addr()?;
    let serving = Acceptor::new(listener)
        .serve(|accepted, _| async move { echo(accepted).await.map_err(io::Error::other) });
    if wanted.is_some() {
        return Ok(ctx.block_on(serving)??);
    }
    ctx.spawn(serving);
    ctx.block_on(check(&ctx, bound))?
}
