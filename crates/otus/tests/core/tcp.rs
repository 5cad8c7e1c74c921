use std::io::{ErrorKind, Read, Write};
use std::net::{self, SocketAddr};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use otus::buf::Chain;
use otus::net::{TcpListener, TcpSocket, TcpStream};
use otus::{Executor, is_cancelled};

use crate::support::*;
use crate::tools::*;

fn connects_and_accepts(ctx: &Ctx, address: SocketAddr) {
    let listener = TcpListener::bind(ctx, address).unwrap();
    let address = listener.local_addr().unwrap();
    assert_ne!(address.port(), 0);
    let accepted = submitted(&**ctx, listener.accept());
    let connected = submitted(&**ctx, TcpStream::connect(ctx, address));
    assert_eq!(ctx.run(), 2);
    let (server, peer) = accepted.recv().unwrap().unwrap();
    let client = connected.recv().unwrap().unwrap();
    assert_eq!(peer, client.local_addr().unwrap());
    assert_eq!(peer, server.peer_addr().unwrap());
    assert_eq!(client.peer_addr().unwrap(), address);
}

#[test]
fn an_accept_and_a_connect_finish_in_one_run_and_agree_on_addresses() {
    on_every_context(|ctx| connects_and_accepts(&ctx, loopback()));
}

#[test]
fn ipv6_connects_and_accepts() {
    let address: SocketAddr = "[::1]:0".parse().unwrap();
    if let Err(error) = net::TcpListener::bind(address) {
        return skip(&format!("no IPv6 loopback: {error}"));
    }
    on_every_context(move |ctx| connects_and_accepts(&ctx, address));
}

#[test]
fn connecting_to_a_closed_port_is_refused() {
    on_every_context(|ctx| {
        let held = TcpSocket::for_address(loopback()).unwrap();
        held.bind(loopback()).unwrap();
        let address = held.local_addr().unwrap();
        // The BSDs ignore, rather than refuse, a port that is bound.
        let _held = cfg!(target_os = "linux").then_some(held);
        let error = ctx.block_on(TcpStream::connect(&ctx, address)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_port_in_use_is_an_error() {
    on_every_context(|ctx| {
        let first = TcpListener::bind(&ctx, loopback()).unwrap();
        let error = TcpListener::bind(&ctx, first.local_addr().unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
    });
}

#[test]
fn megabytes_echo_intact() {
    on_every_context(|ctx| {
        let (client, server) = tcp_pair(&ctx);
        let server = ctx.spawn(echo(server));
        let sent = pattern(8 << 20);
        let read = ctx.spawn(client.read_exact(Vec::new(), sent.len()));
        let (written, sent) = ctx.block_on(client.write_all(sent)).unwrap();
        let (count, received) = ctx.block_on(read).unwrap().unwrap();
        assert_eq!((written, count), (sent.len(), sent.len()));
        assert!(received == sent);
        ctx.block_on(client.shutdown()).unwrap();
        ctx.block_on(server).unwrap().unwrap();
        assert!(ctx.block_on(client.recv()).unwrap().is_none());
    });
}

#[test]
fn empty_transfers_succeed_while_the_peer_is_silent() {
    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 0)).unwrap().0, 0);
        assert_eq!(ctx.block_on(stream.write_some(Vec::new())).unwrap().0, 0);
        assert_eq!(ctx.block_on(stream.write_all("")).unwrap().0, 0);
        assert_eq!(ctx.block_on(stream.write_all(Chain::new())).unwrap().0, 0);
    });
}

#[test]
fn read_some_appends_within_capacity_and_grows_a_full_buffer() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"abcdef").unwrap();
        drop(peer);
        let mut buffer = Vec::with_capacity(3);
        buffer.push(b'>');
        let (count, buffer) = ctx.block_on(stream.read_some(buffer)).unwrap();
        assert_eq!((count, &buffer[..]), (2, &b">ab"[..]));
        let (count, buffer) = ctx.block_on(stream.read_some(buffer)).unwrap();
        assert_eq!((count, &buffer[..]), (4, &b">abcdef"[..]));
        assert_eq!(ctx.block_on(stream.read_some(BytesMut::new())).unwrap().0, 0);
    });
}

#[test]
fn read_exact_reports_an_early_end_with_the_count() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = started(stream.read_exact(Vec::new(), usize::MAX));
        peer.write_all(b"short").unwrap();
        drop(peer);
        let error = ctx.block_on(read).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::UnexpectedEof, 5));
        assert_eq!(error.into_buffer(), b"short");
    });
}

#[test]
fn an_end_that_arrives_with_the_data_is_not_missed() {
    on_every_context(|ctx| {
        for notice_first in [false, true] {
            let (stream, mut peer) = with_peer(&ctx);
            peer.write_all(b"hello").unwrap();
            drop(peer);
            if notice_first {
                ctx.block_on(otus::time::sleep(&ctx, MS)).unwrap();
            }
            assert_eq!(&ctx.block_on(stream.recv()).unwrap().unwrap()[..], b"hello");
            assert!(ctx.block_on(stream.recv()).unwrap().is_none());
        }
    });
}

#[test]
fn a_reset_is_not_mistaken_for_a_cancel_or_an_end() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let read = started(stream.recv());
        reset(peer);
        for read in [read, stream.recv()] {
            let error = ctx.block_on(read).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
            assert!(!is_cancelled(&error));
        }
    });
}

#[test]
fn every_kind_of_buffer_is_sent_and_comes_back() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        ctx.block_on(async {
            assert_eq!(stream.write_all(b"a".to_vec()).await.unwrap().1, b"a");
            assert_eq!(stream.write_all(String::from("b")).await.unwrap().1, "b");
            assert_eq!(stream.write_all(Bytes::from("c")).await.unwrap().1, "c");
            assert_eq!(stream.write_all(BytesMut::from("d")).await.unwrap().1, "d");
            assert_eq!(stream.write_all(b"e").await.unwrap().1, b"e");
            assert_eq!(stream.write_some(&b"f"[..]).await.unwrap(), (1, &b"f"[..]));
            assert_eq!(
                stream.write_all(Chain::from_iter(["g", "", "hi"])).await.unwrap().1.len(),
                3
            );
        });
        drop(stream);
        assert_eq!(read_to_end(peer).unwrap(), b"abcdefghi");
    });
}

#[test]
fn a_chain_of_any_number_of_pieces_arrives_whole() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let sent = Bytes::from(pattern(3 << 20));
        let chain: Chain = sent.chunks(601).map(|piece| sent.slice_ref(piece)).collect();
        ctx.spawn(near.write_all(chain));
        assert!(ctx.block_on(far.read_exact(Vec::new(), sent.len())).unwrap().1 == sent);
    });
}

#[test]
fn a_write_completes_while_reads_are_pending() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let _reads: Vec<_> = (0..1000).map(|_| started(stream.recv())).collect();
        ctx.block_on(stream.write_all(b"x")).unwrap();
        assert_eq!(peer.read(&mut [0; 4]).unwrap(), 1);
    });
}

#[test]
fn clients_that_died_in_the_backlog_fail_no_accept() {
    on_every_context(|ctx| {
        for dead in [1, 3, 40] {
            // A new listener has no accept under way, which could take a client while it lived.
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let connect = || BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
            (0..dead).for_each(|_| reset(connect()));
            let live = connect();
            // Some systems hand the dead ones over too.
            let mut accepted = (0..=dead).map(|_| ctx.block_on(listener.accept()).unwrap());
            let (stream, peer) = accepted.find(|it| it.1 == live.local_addr().unwrap()).unwrap();
            assert_eq!(stream.peer_addr().unwrap(), peer);
        }
    });
}

#[test]
fn a_connection_can_be_accepted_onto_another_context() {
    on_every_context(|ctx| {
        let other = ctx.sibling();
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let mut peer = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        let (stream, _) = ctx.block_on(listener.accept_on(&other)).unwrap();
        drop(ctx);
        peer.write_all(b"x").unwrap();
        assert_eq!(stream.handle(), other.handle());
        assert_eq!(&other.block_on(stream.recv()).unwrap().unwrap()[..], b"x");
    });
}

#[test]
fn options_read_back_as_set() {
    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        for value in [true, false] {
            stream.set_nodelay(value).unwrap();
            stream.set_keepalive(value).unwrap();
            assert_eq!((stream.nodelay().unwrap(), stream.keepalive().unwrap()), (value, value));
        }
        stream.set_send_buffer_size(32768).unwrap();
        stream.set_recv_buffer_size(16384).unwrap();
        assert_eq!(
            (stream.send_buffer_size().unwrap(), stream.recv_buffer_size().unwrap()),
            (32768, 16384)
        );
        stream.set_ttl(9).unwrap();
        assert_eq!(stream.ttl().unwrap(), 9);
        stream.set_linger(Some(Duration::from_secs(2))).unwrap();
        assert_eq!(stream.linger().unwrap(), Some(Duration::from_secs(2)));

        let socket = TcpSocket::for_address(loopback()).unwrap();
        socket.set_reuse_address(true).unwrap();
        assert!(socket.reuse_address().unwrap());
        if let Ok(socket) = TcpSocket::for_address("[::1]:0".parse().unwrap()) {
            socket.set_only_v6(true).unwrap();
            assert!(socket.only_v6().unwrap());
        }
    });
}

#[test]
fn handing_a_stream_back_returns_what_was_read_ahead() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"abcdef").unwrap();
        ctx.block_on(stream.read_exact(Vec::new(), 2)).unwrap();
        let clone = stream.clone();
        let (stream, mut rest) = ctx.block_on(stream.into_std()).unwrap();
        assert!(is_cancelled(&ctx.block_on(clone.recv()).unwrap_err()));
        let writer = thread::spawn(move || peer.write_all(b"gh").unwrap());
        rest.extend(read_to_end(stream).unwrap());
        writer.join().unwrap();
        assert_eq!(rest, b"cdefgh");
    });
}

#[test]
fn handing_a_listener_back_loses_no_connection() {
    on_every_context(|ctx| {
        let listener =
            TcpListener::from_std(&ctx, net::TcpListener::bind(loopback()).unwrap()).unwrap();
        let accept = started(listener.accept());
        let client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        ctx.block_on(otus::time::sleep(&ctx, MS)).unwrap();
        drop(accept);
        let (listener, mut accepted) = ctx.block_on(listener.into_std()).unwrap();
        let server = accepted.pop().unwrap_or_else(|| listener.accept().unwrap().0);
        assert_eq!(server.peer_addr().unwrap(), client.local_addr().unwrap());
    });
}

#[test]
fn operations_work_as_blocking_calls_and_run_no_job() {
    on_every_context(|ctx| {
        ctx.post(|| panic!("a blocking call ran a job"));
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let client = ctx
            .wait_for(TcpStream::connect(&ctx, listener.local_addr().unwrap()))
            .unwrap()
            .unwrap();
        let (server, _) = ctx.wait_for(listener.accept()).unwrap().unwrap();
        ctx.wait_for(client.write_all("ping")).unwrap().unwrap();
        assert_eq!(ctx.wait_for(server.read_exact(Vec::new(), 4)).unwrap().unwrap().1, b"ping");
    });
}

#[test]
fn reads_that_wait_when_the_peer_closes_see_the_end() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let some = started(stream.read_some(Vec::with_capacity(8)));
        let exact = started(stream.read_exact(Vec::new(), 1));
        ctx.poll();
        drop(peer);
        assert_eq!(ctx.block_on(some).unwrap().0, 0);
        assert_eq!(ctx.block_on(exact).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    });
}
