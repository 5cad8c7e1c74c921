//! An echo server whose threads stay outside the context: a pool does the I/O, and they block on
//! its tasks.

mod echo_driver;

use std::{io, thread};

use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, ThreadPool};

fn echo(io: &Handle, stream: &TcpStream) -> io::Result<()> {
    while let Some(chunk) = io.spawn(stream.recv()).wait()??? {
        io.spawn(stream.write_all(chunk)).wait()???;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    echo_driver::main(|listener, connections| {
        let pool = &ThreadPool::new(1)?;
        let listener = TcpListener::from_std(pool, listener)?;
        thread::scope(|threads| {
            for _ in 0..connections {
                let (stream, _peer) = pool.spawn(listener.accept()).wait()???;
                threads.spawn(move || echo(pool, &stream));
            }
            Ok(())
        })
    })
}
