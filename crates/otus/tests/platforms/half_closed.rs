//! Writing to a peer that has ended its own side, which io_uring reports to every wait for room.

use std::net::Shutdown;
use std::time::Duration;

use bytes::Bytes;
use otus::buf::Chain;
use otus::net::TcpStream;
use otus::{Executor, FutureExt, Handle, time};

use crate::support::*;

/// More than the system buffers for these connections.
const TOO_MUCH: usize = 8 << 20;

fn half_closed(handle: &Handle) -> (TcpStream, BlockingPeer) {
    let (stream, peer) = with_peer(handle);
    stream.set_send_buffer_size(64 * 1024).unwrap();
    peer.shutdown(Shutdown::Write).unwrap();
    (stream, peer)
}

#[test]
fn a_write_that_waits_for_a_half_closed_peer_costs_nothing_and_then_arrives() {
    on_every_context(|ctx| {
        let message = Bytes::from(pattern(TOO_MUCH));
        let halves = [message.slice(..TOO_MUCH / 2), message.slice(TOO_MUCH / 2..)];
        let [(plain, first), (chained, second)] = [(); 2].map(|()| half_closed(&ctx));
        let plain_write = ctx.spawn(plain.write_all(message.clone()));
        let chained_write = ctx.spawn(chained.write_all(Chain::from_iter(halves)));
        drop((plain, chained));
        // The buffers fill in a few steps. After those, a pause must come in which nothing is done.
        let calls_in_a_pause = || {
            let before = ctx.counters().system_calls;
            ctx.block_on(time::sleep(&ctx, 50 * MS)).unwrap();
            ctx.counters().system_calls - before
        };
        assert!((0..20).any(|_| calls_in_a_pause() < 10), "the wait spins");

        let readers = [first, second].map(|peer| thread::spawn(|| read_to_end(peer).unwrap()));
        ctx.block_on(plain_write).unwrap().unwrap();
        ctx.block_on(chained_write).unwrap().unwrap();
        for reader in readers {
            assert!(reader.join().unwrap() == message);
        }
    });
}

#[test]
fn a_deadline_ends_every_write_to_a_half_closed_peer() {
    on_every_context(|ctx| {
        let message = Bytes::from(vec![0; TOO_MUCH]);
        let connections = Vec::from_iter((0..40).map(|_| half_closed(&ctx)));
        let mut writes = Vec::new();
        for (index, (stream, _)) in connections.iter().enumerate() {
            let limit = Duration::from_micros(100 * index as u64);
            writes.push(ctx.spawn(stream.write_all(message.clone()).cancel_after(limit)));
        }
        for write in writes {
            let error = ctx.block_on(write).unwrap().unwrap_err();
            assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::TimedOut);
        }
    });
}
