//! tokio-util's codecs on an Otus stream, with no tokio runtime: each line comes back in capitals.
//!
//! `line_framing 127.0.0.1:7000` serves. With no address, it checks itself and exits.

use std::error::Error;
use std::io;

use futures_util::{SinkExt, TryStreamExt};
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, IoContext, compat::Compat, server::Acceptor};
use tokio_util::codec::{Framed, LinesCodec, LinesCodecError};

type Lines = Framed<Compat<TcpStream>, LinesCodec>;

fn lines(stream: &TcpStream) -> Lines {
    Framed::new(
        Compat::new(&stream.handle(), stream.clone()),
        LinesCodec::new_with_max_length(4096),
    )
}

async fn shout(mut lines: Lines) -> Result<(), LinesCodecError> {
    while let Some(line) = lines.try_next().await? {
        lines.send(line.to_uppercase()).await?;
    }
    Ok(())
}

async fn check(io: &Handle, server: std::net::SocketAddr) -> Result<(), Box<dyn Error>> {
    let mut client = lines(&TcpStream::connect(io, server).await?);
    for (line, expected) in [("long-eared", "LONG-EARED"), ("owl", "OWL")] {
        client.send(line).await?;
        assert_eq!(client.try_next().await?.as_deref(), Some(expected));
        println!("{line} -> {expected}");
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (ctx, given) = (IoContext::new()?, std::env::args().nth(1));
    let listener = TcpListener::bind(&ctx, given.as_deref().unwrap_or("127.0.0.1:0").parse()?)?;
    let address = listener.local_addr()?;
    let server =
        ctx.spawn(Acceptor::new(listener).serve(|stream, _| async move {
            shout(lines(&stream)).await.map_err(io::Error::other)
        }));
    if given.is_some() { Ok(ctx.block_on(server)???) } else { ctx.block_on(check(&ctx, address))? }
}
