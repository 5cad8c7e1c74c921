//! An echo server in synchronous calls, a thread for each connection. Nobody runs the context.

mod echo_driver;

use std::{io, thread};

use otus::IoContext;
use otus::blocking::Blocking;
use otus::net::TcpListener;

fn main() -> io::Result<()> {
    echo_driver::main(|listener, connections| {
        let ctx = IoContext::new()?;
        let listener = TcpListener::from_std(&ctx, listener)?;
        thread::scope(|threads| {
            for _ in 0..connections {
                let (stream, _peer) = ctx.wait_for(listener.accept())??;
                let mut stream = Blocking::new(&ctx, stream);
                threads.spawn(move || io::copy(&mut stream.clone(), &mut stream));
            }
            Ok(())
        })
    })
}
