use std::io::ErrorKind;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::future::join;
use otus::buf::Chain;
use otus::net::UdpSocket;
use otus::{FutureExt, Handle, is_cancelled};

use crate::support::*;

fn bound(handle: &Handle) -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(handle, loopback()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// An address that hears nobody, and that no other test can take meanwhile.
fn deaf() -> (Option<net::UdpSocket>, SocketAddr) {
    if is_simulated() {
        return (None, loopback());
    }
    let socket = net::UdpSocket::bind(loopback()).unwrap();
    let address = socket.local_addr().unwrap();
    socket.connect(address).unwrap();
    (Some(socket), address)
}

#[test]
fn a_receive_gives_the_bytes_and_a_sender_that_can_be_answered() {
    on_every_context(|ctx| {
        for any in [(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()] {
            let Ok(server) = UdpSocket::bind(&ctx, any) else {
                assert!(any.is_ipv6());
                return skip("there is no IPv6 loopback");
            };
            let client = UdpSocket::bind(&ctx, any).unwrap();
            let ping = client.send_to("ping", server.local_addr().unwrap());
            let (received, sent) = ctx.block_on(join(server.recv_from(), ping));
            assert_eq!(sent.unwrap(), (4, "ping"));
            let (datagram, sender) = received.unwrap();
            assert_eq!((&*datagram, sender), (&b"ping"[..], client.local_addr().unwrap()));
            ctx.wait_for(server.send_to("pong", sender)).unwrap().unwrap();
            assert_eq!(&*ctx.wait_for(client.recv()).unwrap().unwrap(), b"pong");
        }
    });
}

#[test]
fn a_short_buffer_reports_truncation_and_an_empty_datagram_is_no_end() {
    on_every_context(|ctx| {
        let ((server, address), (client, sender)) = (bound(&ctx), bound(&ctx));
        let waiting = started(server.read_from(Vec::with_capacity(10)));
        for len in [100, 0, 7] {
            assert_eq!(ctx.block_on(client.send_to(pattern(len), address)).unwrap().0, len);
        }
        let (cut, buffer) = ctx.block_on(waiting).unwrap();
        assert_eq!((cut.count(), cut.datagram_len(), cut.is_truncated()), (10, 100, true));
        assert_eq!((cut.sender(), &*buffer), (sender, &pattern(100)[..10]));
        let (empty, _) = ctx.block_on(server.read_from(Vec::with_capacity(10))).unwrap();
        assert_eq!((empty.count(), empty.is_truncated(), empty.sender()), (0, false, sender));
        assert_eq!(ctx.block_on(server.read_from(Vec::new())).unwrap().1, pattern(7));
    });
}

#[test]
fn the_largest_datagram_arrives_whole_and_a_larger_one_is_refused() {
    on_every_context(|ctx| {
        let (socket, address) = bound(&ctx);
        socket.set_send_buffer_size(1 << 17).unwrap();
        socket.set_recv_buffer_size(1 << 17).unwrap();
        let refusal = ctx.block_on(socket.send_to(pattern(65_508), address)).unwrap_err();
        assert_eq!((refusal.transferred(), refusal.into_buffer().len()), (0, 65_508));
        ctx.block_on(socket.send_to(pattern(65_507), address)).unwrap();
        assert!(*ctx.block_on(socket.recv()).unwrap() == *pattern(65_507));
    });
}

#[test]
fn a_chain_is_one_datagram() {
    on_every_context(|ctx| {
        let (socket, address) = bound(&ctx);
        let mut chain = Chain::new();
        chain.push_back("head");
        chain.push_back("tail");
        ctx.block_on(socket.send_to(chain, address)).unwrap();
        assert_eq!(&*ctx.block_on(socket.recv()).unwrap(), b"headtail");
    });
}

#[test]
fn a_connected_socket_hears_only_its_peer() {
    on_every_context(|ctx| {
        let [(socket, address), (peer, peer_address), (stranger, _)] =
            [(); 3].map(|()| bound(&ctx));
        assert!(ctx.block_on(socket.send("to nobody")).is_err());
        socket.connect(peer_address).unwrap();
        assert_eq!(socket.peer_addr().unwrap(), peer_address);
        ctx.block_on(stranger.send_to("stranger", address)).unwrap();
        ctx.block_on(peer.send_to("peer", address)).unwrap();
        ctx.block_on(socket.send(ctx.block_on(socket.recv()).unwrap())).unwrap();
        assert_eq!(&*ctx.block_on(peer.recv()).unwrap(), b"peer");
    });
}

#[test]
fn a_refusal_wakes_a_connected_socket_and_leaves_it_usable() {
    on_every_context(|ctx| {
        let ((socket, address), (deaf, nowhere)) = (bound(&ctx), deaf());
        socket.connect(nowhere).unwrap();
        let (received, sent) = ctx.block_on(join(socket.recv(), socket.send("anyone?")));
        sent.unwrap();
        assert_eq!(received.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        needs_real("sockets of `std`");
        let deaf = deaf.unwrap();
        deaf.connect(address).unwrap();
        deaf.send(b"now").unwrap();
        assert_eq!(&*ctx.block_on(socket.recv()).unwrap(), b"now");
    });
}

#[test]
fn a_refusal_does_not_disturb_an_unconnected_socket() {
    on_every_context(|ctx| {
        let ((socket, address), (peer, _), (_deaf, nowhere)) = (bound(&ctx), bound(&ctx), deaf());
        let (received, ()) = ctx.block_on(join(socket.recv(), async {
            socket.send_to("anyone?", nowhere).await.unwrap();
            peer.send_to("alive", address).await.unwrap();
        }));
        assert_eq!(&*received.unwrap(), b"alive");
    });
}

#[test]
fn batches_keep_every_datagram_in_order() {
    on_every_context(|ctx| {
        let ((server, address), (client, sender)) = (bound(&ctx), bound(&ctx));
        let batch: Vec<_> = (0..70).map(|len| (pattern(len), address)).collect();
        assert_eq!(ctx.block_on(client.send_many(batch.clone())).unwrap(), (70, batch));
        assert_eq!(ctx.block_on(client.send_many(Vec::<(&str, _)>::new())).unwrap().0, 0);
        let (mut received, mut largest) = (Vec::new(), 0);
        while received.len() < 70 {
            let count;
            (count, received) = ctx.block_on(server.recv_many(received)).unwrap();
            largest = largest.max(count);
        }
        assert_eq!(largest, if cfg!(target_os = "linux") || is_simulated() { 16 } else { 1 });
        assert_eq!(received, (0..70).map(|len| (pattern(len).into(), sender)).collect::<Vec<_>>());
    });
}

#[test]
fn a_failed_batch_counts_the_datagrams_that_were_sent() {
    on_every_context(|ctx| {
        let (socket, address) = bound(&ctx);
        let batch = Vec::from([1, 2, 70_000, 3].map(|len| (pattern(len), address)));
        let failure = ctx.block_on(socket.send_many(batch.clone())).unwrap_err();
        assert_eq!(failure.transferred(), 2);
        assert!(failure.into_buffer() == batch);
        ctx.block_on(socket.send_to(pattern(4), address)).unwrap();
        assert_eq!([(); 3].map(|()| ctx.block_on(socket.recv()).unwrap().len()), [1, 2, 4]);
    });
}

#[test]
fn dropped_and_cancelled_receives_lose_no_datagram() {
    on_every_context(|ctx| {
        let ((server, address), (client, _)) = (bound(&ctx), bound(&ctx));
        let timed_out = ctx.block_on(server.read_from(vec![9]).cancel_after(MS)).unwrap_err();
        assert_eq!((timed_out.kind(), timed_out.into_buffer()), (ErrorKind::TimedOut, vec![9]));
        for len in 0..20 {
            let dropped = started(server.recv_many(Vec::new()));
            ctx.block_on(client.send_to(pattern(len), address)).unwrap();
            if len % 2 == 0 {
                ctx.restart();
                ctx.poll();
            }
            drop(dropped);
            assert_eq!(*ctx.block_on(server.recv()).unwrap(), *pattern(len));
        }
    });
}

#[test]
fn closing_aborts_what_is_pending_and_frees_the_port() {
    on_every_context(|ctx| {
        let (socket, address) = bound(&ctx);
        let (receive, unpolled) = (started(socket.recv()), socket.send_to("late", address));
        ctx.poll();
        socket.close();
        assert!(is_cancelled(&ctx.block_on(receive).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));
        ctx.block_on(socket.closed()).unwrap();
        assert!(socket.local_addr().is_err());
        // A child that another test is launching may hold the socket for a moment.
        while UdpSocket::bind(&ctx, address).is_err() {
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_socket_goes_back_to_std_with_what_was_read_ahead() {
    on_every_context(|ctx| {
        let (socket, address) = bound(&ctx);
        ctx.block_on(socket.send_many(vec![("a", address), ("b", address), ("c", address)]))
            .unwrap();
        assert_eq!(&*ctx.block_on(socket.recv()).unwrap(), b"a");
        let (socket, ahead) = ctx.block_on(socket.into_std()).unwrap();
        let mut rest: Vec<_> = ahead.iter().map(|(datagram, _)| datagram[0]).collect();
        while rest.len() < 2 {
            let mut byte = [0];
            socket.recv(&mut byte).unwrap();
            rest.extend(byte);
        }
        assert_eq!(rest, b"bc");
    });
}

#[test]
fn options_read_back_as_set() {
    let ctx = shared(backends()[0]);
    let (socket, _) = bound(&ctx);
    for on in [true, false] {
        socket.set_broadcast(on).unwrap();
        socket.set_multicast_loop(on).unwrap();
        assert_eq!((socket.broadcast().unwrap(), socket.multicast_loop().unwrap()), (on, on));
    }
    socket.set_ttl(9).unwrap();
    socket.set_multicast_ttl(3).unwrap();
    assert_eq!((socket.ttl().unwrap(), socket.multicast_ttl().unwrap()), (9, 3));
    socket.set_send_buffer_size(16_384).unwrap();
    socket.set_recv_buffer_size(32_768).unwrap();
    assert_eq!(
        (socket.send_buffer_size().unwrap(), socket.recv_buffer_size().unwrap()),
        (16_384, 32_768)
    );
}

#[test]
fn a_multicast_on_loopback_reaches_every_member() {
    on_every_context(|ctx| {
        let (group, interface) = (Ipv4Addr::new(239, 255, 77, 1), Ipv4Addr::LOCALHOST);
        // Windows binds only to the address of an interface.
        let own = if cfg!(windows) { Ipv4Addr::UNSPECIFIED } else { group };
        let first = UdpSocket::bind_shared(&ctx, (own, 0).into()).unwrap();
        let address = first.local_addr().unwrap();
        let members = [first, UdpSocket::bind_shared(&ctx, address).unwrap()];
        members.iter().for_each(|member| member.join_multicast_v4(group, interface).unwrap());
        let (sender, _) = bound(&ctx);
        sender.set_multicast_interface_v4(interface).unwrap();
        sender.set_multicast_ttl(0).unwrap();
        assert_eq!(sender.multicast_interface_v4().unwrap(), interface);
        ctx.block_on(sender.send_to("all", (group, address.port()).into())).unwrap();
        for member in members {
            assert_eq!(&*ctx.block_on(member.recv()).unwrap(), b"all");
            member.leave_multicast_v4(group, interface).unwrap();
            assert!(member.leave_multicast_v4(group, interface).is_err());
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_broadcast_on_loopback_needs_its_option() {
    on_every_context(|ctx| {
        let listener = UdpSocket::bind(&ctx, ([127, 255, 255, 255], 0).into()).unwrap();
        let (everyone, (sender, _)) = (listener.local_addr().unwrap(), bound(&ctx));
        let refusal = ctx.block_on(sender.send_to("no", everyone)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
        sender.set_broadcast(true).unwrap();
        ctx.block_on(sender.send_to("yes", everyone)).unwrap();
        assert_eq!(&*ctx.block_on(listener.recv()).unwrap(), b"yes");
    });
}

#[test]
fn a_send_that_nobody_hears_does_not_fail_an_unconnected_receive() {
    on_every_context(|ctx| {
        let ((socket, address), (peer, _), (_held, nobody)) = (bound(&ctx), bound(&ctx), deaf());
        ctx.block_on(socket.send_to("anyone?", nobody)).unwrap();
        let (received, sent) = ctx.block_on(join(socket.recv(), peer.send_to("here", address)));
        sent.unwrap();
        assert_eq!(&*received.unwrap(), b"here");
    });
}
