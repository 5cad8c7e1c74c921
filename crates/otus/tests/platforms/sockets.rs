//! Sockets that come from elsewhere, or go there.

use std::io::{Read, Write};
use std::sync::mpsc;

use otus::Executor;
use otus::net::{TcpListener, TcpSocket, TcpStream};

use crate::support::*;

#[test]
fn writes_that_succeed_at_once_on_an_adopted_socket_complete_once_each() {
    const WRITES: usize = 10_000;
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let (stream, peer) = with_peer(&ctx);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        let (sender, completed) = mpsc::channel();
        for number in 0..WRITES {
            let sender = sender.clone();
            ctx.submit(stream.write_all(vec![number as u8]), move |written| {
                sender.send((number, written.unwrap().0)).unwrap();
            });
        }
        assert_eq!(ctx.run().unwrap(), WRITES);
        drop(stream);
        assert!(completed.try_iter().eq((0..WRITES).map(|number| (number, 1))));
        assert!(reader.join().unwrap().into_iter().eq((0..WRITES).map(|number| number as u8)));
    });
}

#[test]
fn bytes_that_came_between_two_reads_are_not_missed() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        for byte in 0..200 {
            peer.write_all(&[byte]).unwrap();
            assert_eq!(ctx.block_on(stream.recv()).unwrap().unwrap()[..], [byte]);
        }
    });
}

#[test]
fn a_stream_handed_back_during_a_read_blocks_and_outlives_its_context() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let _read = started(stream.recv());
        ctx.poll();
        let (mut stream, _) = ctx.block_on(stream.into_std()).unwrap();
        drop(ctx);
        let echo = thread::spawn(move || {
            let mut word = [0; 4];
            peer.read_exact(&mut word).unwrap();
            peer.write_all(&word).unwrap();
        });
        stream.write_all(b"back").unwrap();
        assert_eq!(read_to_end(stream).unwrap(), b"back");
        echo.join().unwrap();
    });
}

#[test]
fn a_stream_handed_back_can_join_another_context() {
    if is_wine() {
        return skip("Wine 8 cannot untie a socket from its completion port");
    }
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (stream, _) = ctx.block_on(stream.into_std()).unwrap();
        let other = ctx.sibling();
        let read = started(TcpStream::from_std(&other, stream).unwrap().recv());
        peer.write_all(b"x").unwrap();
        assert_eq!(&other.block_on(read).unwrap().unwrap()[..], b"x");
    });
}

#[test]
fn a_socket_that_is_bound_connects_from_its_address() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let socket = TcpSocket::for_address(loopback()).unwrap();
        socket.bind(loopback()).unwrap();
        let source = socket.local_addr().unwrap();
        let _client = ctx.block_on(socket.connect(&ctx, listener.local_addr().unwrap())).unwrap();
        assert_eq!(ctx.block_on(listener.accept()).unwrap().1, source);
    });
}

#[test]
fn an_accept_that_had_to_wait_gives_a_stream_that_does_not_block() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let accept = started(listener.accept());
        let mut peer = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        let read = started(ctx.block_on(accept).unwrap().0.recv());
        peer.write_all(b"x").unwrap();
        assert_eq!(&ctx.block_on(read).unwrap().unwrap()[..], b"x");
    });
}

#[test]
fn a_socket_that_is_not_bound_has_an_address_and_options() {
    let socket = TcpSocket::for_address(loopback()).unwrap();
    assert_eq!(socket.local_addr().unwrap(), ([0, 0, 0, 0], 0).into());
    socket.set_ttl(9).unwrap();
    assert_eq!(socket.ttl().unwrap(), 9);
}

#[cfg(windows)]
#[test]
fn a_datagram_socket_is_refused_as_a_stream() {
    on_every_context(|ctx| {
        let socket = socket2::Socket::from(std::net::UdpSocket::bind(loopback()).unwrap());
        let refusal = TcpStream::from_std(&ctx, socket.into()).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::InvalidInput);
    });
}

#[test]
fn a_socket_that_would_be_joined_to_itself_is_refused_and_frees_its_port() {
    on_every_context(|ctx| {
        let socket = TcpSocket::for_address(loopback()).unwrap();
        socket.bind(loopback()).unwrap();
        let own = socket.local_addr().unwrap();
        let error = ctx.block_on(socket.connect(&ctx, own)).unwrap_err();
        // The BSDs refuse the call itself, each with an error of its own.
        if cfg!(any(target_os = "linux", windows)) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
        }
        ctx.poll();
        TcpListener::bind(&ctx, own).unwrap();
    });
}

/// Elsewhere an IPv6 socket does not show its IPv4 options.
#[cfg(target_os = "linux")]
#[test]
fn the_options_of_a_dual_stack_socket_hold_for_its_ipv4_peers() {
    use socket2::{Domain, Socket, Type};

    on_every_context(|ctx| {
        let dual = |kind| {
            let socket = Socket::new(Domain::IPV6, kind, None)?;
            socket.set_only_v6(false)?;
            let own =
                std::net::SocketAddr::from((std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped(), 0));
            socket.bind(&own.into()).map(|()| socket)
        };
        let (Ok(udp), Ok(tcp)) = (dual(Type::DGRAM), dual(Type::STREAM)) else {
            return skip("there is no IPv6");
        };
        let socket = otus::net::UdpSocket::from_std(&ctx, udp.try_clone().unwrap().into()).unwrap();
        socket.set_ttl(5).unwrap();
        socket.set_multicast_ttl(6).unwrap();
        socket.set_multicast_loop(false).unwrap();
        assert_eq!((udp.ttl_v4().unwrap(), udp.unicast_hops_v6().unwrap()), (5, 5));
        assert_eq!((udp.multicast_ttl_v4().unwrap(), udp.multicast_hops_v6().unwrap()), (6, 6));
        assert!(!udp.multicast_loop_v4().unwrap() && !udp.multicast_loop_v6().unwrap());

        tcp.listen(1).unwrap();
        let listener = TcpListener::from_std(&ctx, tcp.try_clone().unwrap().into()).unwrap();
        listener.set_ttl(7).unwrap();
        assert_eq!((tcp.ttl_v4().unwrap(), tcp.unicast_hops_v6().unwrap()), (7, 7));
    });
}

/// Apple's systems and FreeBSD allow only 128 unless they are tuned.
#[cfg(any(target_os = "linux", windows))]
#[test]
fn a_listener_holds_more_connections_than_the_200_that_windows_gives_unasked() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        // A connection keeps its place in the backlog after its client has closed it.
        for _ in 0..300 {
            std::net::TcpStream::connect_timeout(&address, PATIENCE / 2).unwrap();
        }
        assert!(ctx.block_on(listener.accept()).is_ok());
    });
}
