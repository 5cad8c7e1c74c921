//! A connection that is reset before it is accepted.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use otus::net::TcpListener;

use crate::support::*;

#[test]
fn a_connection_that_was_reset_in_the_backlog_gives_its_bytes_and_then_the_reset() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let mut client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        let (address, linger) = (client.local_addr().unwrap(), Some(Duration::ZERO));
        client.write_all(b"a whole message").unwrap();
        match client.simulated() {
            Some(stream) => stream.set_linger(linger).unwrap(),
            None => socket2::SockRef::from(&client).set_linger(linger).unwrap(),
        }
        drop(client);
        let (stream, peer) = ctx.block_on(listener.accept()).unwrap();
        assert_eq!(peer, address);
        assert_eq!(ctx.block_on(stream.recv()).unwrap().unwrap()[..], *b"a whole message");
        assert_eq!(ctx.block_on(stream.recv()).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}
