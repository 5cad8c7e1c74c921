//! The `main` of each echo server. Given an address, it serves there for good. Given none, it serves
//! a few clients on loopback and checks what they get back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

const CLIENTS: usize = 3;

/// `serve` accepts the given number of connections, and returns when they have ended.
pub(crate) fn main(serve: fn(TcpListener, usize) -> io::Result<()>) -> io::Result<()> {
    if let Some(address) = env::args().nth(1) {
        let listener = TcpListener::bind(address)?;
        println!("listening on {}", listener.local_addr()?);
        return serve(listener, usize::MAX);
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let server = thread::spawn(move || serve(listener, CLIENTS));
    check(address)?;
    server.join().expect("the server does not panic")?;
    println!("{CLIENTS} clients got their bytes back");
    Ok(())
}

fn check(address: SocketAddr) -> io::Result<()> {
    let clients: io::Result<Vec<_>> = (0..CLIENTS).map(|_| TcpStream::connect(address)).collect();
    // Last first, which a server that takes one connection at a time would not answer.
    for (number, mut client) in clients?.into_iter().enumerate().rev() {
        let (sent, mut echoed) = (format!("hoot {number} ").repeat(1000), String::new());
        client.set_read_timeout(Some(Duration::from_secs(60)))?;
        client.write_all(sent.as_bytes())?;
        client.shutdown(Shutdown::Write)?;
        client.read_to_string(&mut echoed)?;
        assert_eq!(echoed, sent);
    }
    Ok(())
}
