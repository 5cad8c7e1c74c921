//! An echo server in stackful coroutines: plain functions that wait through a `Yield`.

mod echo_driver;

use std::io;

use otus::LocalContext;
use otus::net::{TcpListener, TcpStream};
use otus::stackful::{Coroutine, Yield};

fn echo(co: &Yield, stream: &TcpStream) -> io::Result<()> {
    while let Some(chunk) = co.wait(stream.recv())? {
        co.wait(stream.write_all(chunk))?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    echo_driver::main(|listener, connections| {
        let ctx = LocalContext::new()?;
        let (io, listener) = (ctx.local_handle(), TcpListener::from_std(&ctx, listener)?);
        ctx.block_on(Coroutine::new(move |co| {
            for _ in 0..connections {
                let (stream, _peer) = co.wait(listener.accept())?;
                io.spawn_local(Coroutine::new(move |co| echo(co, &stream))?);
            }
            io::Result::Ok(())
        })?)??;
        ctx.run().map(drop)
    })
}
