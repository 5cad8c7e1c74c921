//! Segmentation offload changes what datagrams cost, and never what they are.

use std::io::ErrorKind;
use std::net::{self, Ipv6Addr, SocketAddr};
use std::time::Duration;

use otus::buf::Chain;
use otus::net::UdpSocket;
use otus::{FutureExt, is_cancelled};

use crate::support::*;

/// A sender, a receiver, and the receiver's address.
fn pair(ctx: &Ctx, any: SocketAddr, offloads: bool) -> Option<(UdpSocket, UdpSocket, SocketAddr)> {
    let (sender, receiver) = (UdpSocket::bind(ctx, any).ok()?, UdpSocket::bind(ctx, any).ok()?);
    // The system's limit may be lower, and is enough.
    _ = receiver.set_recv_buffer_size(1 << 20);
    if offloads {
        assert_eq!(
            receiver.enable_receive_offload().unwrap(),
            cfg!(target_os = "linux") && !is_simulated()
        );
    }
    let address = receiver.local_addr().unwrap();
    Some((sender, receiver, address))
}

/// Also checks that no other datagram has come.
fn assert_receives(
    ctx: &Ctx,
    (sender, receiver): (&UdpSocket, &UdpSocket),
    bytes: &[u8],
    size: usize,
) {
    ctx.block_on(sender.send_to("end", receiver.local_addr().unwrap())).unwrap();
    for segment in bytes.chunks(size).chain([&b"end"[..]]) {
        let (datagram, from) = ctx.block_on(receiver.recv_from()).unwrap();
        assert!(*datagram == *segment, "got {} bytes for {}", datagram.len(), segment.len());
        assert_eq!(from, sender.local_addr().unwrap());
    }
}

#[test]
fn a_buffer_arrives_as_datagrams_of_the_size_given_with_or_without_offload() {
    on_every_context(|ctx| {
        for any in [([127, 0, 0, 1], 0).into(), (Ipv6Addr::LOCALHOST, 0).into()] {
            for offloads in [false, true] {
                let Some((sender, receiver, to)) = pair(&ctx, any, offloads) else {
                    assert!(any.is_ipv6());
                    return skip("there is no IPv6 loopback");
                };
                let cases =
                    [(0, 9), (5, 9), (9, 9), (10, 9), (70, 1), (70_000, 1200), (100, usize::MAX)];
                for (len, size) in cases {
                    let sent = ctx.block_on(sender.send_segments(pattern(len), size, to)).unwrap();
                    assert!(sent == (len, pattern(len)));
                    assert_receives(&ctx, (&sender, &receiver), &pattern(len), size);
                }
                let chain: Chain = pattern(9000).chunks(7).map(<[u8]>::to_vec).collect();
                ctx.block_on(sender.send_segments(chain, 1000, to)).unwrap();
                assert_receives(&ctx, (&sender, &receiver), &pattern(9000), 1000);
            }
        }
    });
}

#[test]
fn every_kind_of_receive_takes_its_own_datagrams_and_a_cancel_or_a_drop_loses_none() {
    on_every_context(|ctx| {
        let (sender, receiver, to) = pair(&ctx, ([127, 0, 0, 1], 0).into(), true).unwrap();
        let (dropped, cancelled) =
            (started(receiver.recv_many(Vec::new())), started(receiver.recv()));
        ctx.block_on(sender.send_segments("aabbccddeeffg", 2, to)).unwrap();
        ctx.poll();
        receiver.cancel();
        drop(dropped);
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
        ctx.block_on(async {
            assert_eq!(&*receiver.recv().await.unwrap(), b"aa");
            let (received, buffer) = receiver.read_from(Vec::new()).await.unwrap();
            assert_eq!((received.datagram_len(), &buffer[..]), (2, &b"bb"[..]));
            let (datagram, _, asked) = receiver.recv_from_to().await.unwrap();
            assert_eq!((&*datagram, asked), (&b"cc"[..], to.ip()));
            let mut batch = Vec::new();
            while batch.len() < 4 {
                batch = receiver.recv_many(batch).await.unwrap().1;
            }
            let rest: Vec<&[u8]> = batch.iter().map(|(datagram, _)| &**datagram).collect();
            assert_eq!(rest, [&b"dd"[..], b"ee", b"ff", b"g"]);
        });
    });
}

#[test]
fn a_socket_that_leaves_the_context_gives_datagrams_one_by_one() {
    on_every_context(|ctx| {
        let (sender, receiver, to) = pair(&ctx, ([127, 0, 0, 1], 0).into(), true).unwrap();
        ctx.block_on(sender.send_segments("aabbcc", 2, to)).unwrap();
        assert_eq!(&*ctx.block_on(receiver.recv()).unwrap(), b"aa");
        let (socket, read_ahead) = ctx.block_on(receiver.into_std()).unwrap();
        ctx.block_on(sender.send_segments("ddee", 2, to)).unwrap();
        let mut all: Vec<Vec<u8>> = read_ahead.iter().map(|(bytes, _)| bytes.to_vec()).collect();
        while all.last().is_none_or(|last| !last.ends_with(b"ee")) {
            let mut room = [0; 10];
            let len = socket.recv(&mut room).unwrap();
            all.push(room[..len].to_vec());
        }
        assert_eq!(all, [b"bb", b"cc", b"dd", b"ee"]);
    });
}

#[test]
fn bad_sizes_cancels_and_drops_send_nothing_and_leave_the_socket_usable() {
    on_every_context(|ctx| {
        let (sender, receiver, to) = pair(&ctx, ([127, 0, 0, 1], 0).into(), true).unwrap();
        let zero = ctx.block_on(sender.send_segments("text", 0, to)).unwrap_err();
        assert_eq!((zero.kind(), zero.into_buffer()), (ErrorKind::InvalidInput, "text"));
        let huge = ctx.block_on(sender.send_segments(vec![0; 140_000], 70_000, to)).unwrap_err();
        assert_eq!((huge.transferred(), huge.into_buffer().len()), (0, 140_000));
        let late = sender.send_segments("late", 2, to).cancel_after(Duration::ZERO);
        assert_eq!(ctx.block_on(late).unwrap_err().kind(), ErrorKind::TimedOut);
        drop(sender.send_segments("dropped", 2, to));
        let cancelled = sender.send_segments("cancelled", 2, to);
        sender.cancel();
        let error = ctx.block_on(cancelled).unwrap_err();
        assert!(is_cancelled(&error) && error.transferred() == 0);
        assert_receives(&ctx, (&sender, &receiver), b"", 2);
        receiver.close();
        assert!(is_cancelled(&receiver.enable_receive_offload().unwrap_err()));
    });
}

/// Linux refuses to segment for a socket that makes no checksums.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn without_offload(ctx: &Ctx) -> UdpSocket {
    const SO_NO_CHECK: i32 = 11;
    let (socket, on) = (net::UdpSocket::bind((std::net::Ipv4Addr::LOCALHOST, 0)).unwrap(), 1_i32);
    let number = std::os::fd::AsRawFd::as_raw_fd(&socket);
    // SAFETY: the socket is open, and the value has the length given.
    let status = unsafe {
        libc::setsockopt(number, libc::SOL_SOCKET, SO_NO_CHECK, (&raw const on).cast(), 4)
    };
    assert_eq!(status, 0);
    UdpSocket::from_std(ctx, socket).unwrap()
}

#[cfg(not(target_os = "linux"))]
fn without_offload(ctx: &Ctx) -> UdpSocket {
    UdpSocket::from_std(ctx, net::UdpSocket::bind((net::Ipv4Addr::LOCALHOST, 0)).unwrap()).unwrap()
}

#[test]
fn where_the_system_refuses_a_send_goes_one_by_one_and_stops_only_between_datagrams() {
    on_every_context(|ctx| {
        let ((_, receiver, to), sender) =
            (pair(&ctx, ([127, 0, 0, 1], 0).into(), true).unwrap(), without_offload(&ctx));
        // More than one poll sends.
        let bytes = pattern(1000);
        let mut dropped = sender.send_segments(bytes.clone(), 10, to);
        _ = poll_once(&mut dropped);
        drop(dropped);
        assert_receives(&ctx, (&sender, &receiver), &bytes, 10);

        let cancelled = started(sender.send_segments(bytes.clone(), 10, to));
        sender.cancel();
        let count = ctx.block_on(cancelled).unwrap_err().transferred();
        assert!(count > 0 && count % 10 == 0);
        assert_receives(&ctx, (&sender, &receiver), &bytes[..count], 10);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn many_datagrams_share_a_system_call_each_way() {
    on_every_context(|ctx| {
        let (sender, receiver, to) = pair(&ctx, ([127, 0, 0, 1], 0).into(), true).unwrap();
        let before = ctx.counters().system_calls;
        ctx.block_on(async {
            sender.send_segments(vec![0; 50 * 1200], 1200, to).await.unwrap();
            assert_eq!(receiver.recv_many(Vec::new()).await.unwrap().0, 50);
        });
        assert!(ctx.counters().system_calls - before < 15);
    });
}
