//! An echo server in `async` functions: a detached task for each connection.

mod echo_driver;

use std::io;

use otus::net::{TcpListener, TcpStream};
use otus::{Executor, IoContext};

async fn echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        stream.write_all(chunk).await?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    echo_driver::main(|listener, connections| {
        let ctx = IoContext::new()?;
        let listener = TcpListener::from_std(&ctx, listener)?;
        ctx.block_on(async {
            for _ in 0..connections {
                ctx.spawn(echo(listener.accept().await?.0));
            }
            io::Result::Ok(())
        })??;
        ctx.run().map(drop)
    })
}
