//! An echo server in callbacks: each handler starts the next operation.

mod echo_driver;

use std::io;

use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, IoContext};

fn echo(io: Handle, stream: TcpStream) {
    io.clone().submit(stream.recv(), move |received| {
        let Ok(Some(chunk)) = received else { return };
        io.clone().submit(stream.write_all(chunk), move |written| {
            if written.is_ok() {
                echo(io, stream);
            }
        });
    });
}

fn accept(io: Handle, listener: TcpListener, connections: usize) {
    if connections == 0 {
        return;
    }
    io.clone().submit(listener.accept(), move |accepted| {
        match accepted {
            Ok((stream, _peer)) => echo(io.clone(), stream),
            Err(error) => eprintln!("accept: {error}"),
        }
        accept(io, listener, connections - 1);
    });
}

fn main() -> io::Result<()> {
    echo_driver::main(|listener, connections| {
        let ctx = IoContext::new()?;
        accept(ctx.handle(), TcpListener::from_std(&ctx, listener)?, connections);
        ctx.run().map(drop)
    })
}
