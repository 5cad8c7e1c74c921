//! UDP sockets that are bound to a wildcard, and answer from the address that was asked.

use std::io::ErrorKind;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use otus::buf::Chain;
use otus::is_cancelled;
use otus::net::UdpSocket;
use socket2::{Domain, Socket, Type};

use crate::support::*;

/// Linux has all of 127/8, and answers from the first unless it is told otherwise.
const ASKED: Ipv4Addr = Ipv4Addr::new(127, 0, 0, if cfg!(target_os = "linux") { 7 } else { 1 });

fn wildcard(ctx: &Ctx) -> (UdpSocket, u16) {
    let socket = UdpSocket::bind(ctx, (Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

fn client_at(address: impl Into<IpAddr>) -> net::UdpSocket {
    let client = net::UdpSocket::bind((address.into(), 0)).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client
}

/// Has `server` echo a datagram that `client` sends to `to`. Gives the destination as the server
/// saw it, and where the answer came from.
fn echo(
    ctx: &Ctx,
    server: &UdpSocket,
    client: &net::UdpSocket,
    to: SocketAddr,
) -> (IpAddr, SocketAddr) {
    let receive = started(server.recv_from_to());
    client.send_to(b"ping", to).unwrap();
    let (datagram, sender, asked) = ctx.block_on(receive).unwrap();
    assert_eq!(ctx.block_on(server.send_from_to(datagram, asked, sender)).unwrap().0, 4);
    let mut answer = [0; 8];
    let (count, answerer) = client.recv_from(&mut answer).unwrap();
    assert_eq!(&answer[..count], b"ping");
    (asked, answerer)
}

#[test]
fn an_answer_comes_from_the_address_that_was_asked() {
    on_every_context(|ctx| {
        let ((server, port), client) = (wildcard(&ctx), client_at(Ipv4Addr::LOCALHOST));
        for asked in [ASKED, Ipv4Addr::LOCALHOST] {
            let to = (asked, port).into();
            assert_eq!(echo(&ctx, &server, &client, to), (asked.into(), to));
        }
    });
}

#[test]
fn a_dual_stack_socket_answers_both_families() {
    on_every_context(|ctx| {
        if net::UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
            return skip("there is no IPv6 loopback");
        }
        let socket = Socket::new(Domain::IPV6, Type::DGRAM, None).unwrap();
        socket.set_only_v6(false).unwrap();
        socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)).into()).unwrap();
        let server = UdpSocket::from_std(&ctx, socket.into()).unwrap();
        let port = server.local_addr().unwrap().port();
        let to = (Ipv6Addr::LOCALHOST, port).into();
        assert_eq!(echo(&ctx, &server, &client_at(Ipv6Addr::LOCALHOST), to), (to.ip(), to));
        let (to, mapped) = ((ASKED, port).into(), ASKED.to_ipv6_mapped().into());
        assert_eq!(echo(&ctx, &server, &client_at(Ipv4Addr::LOCALHOST), to), (mapped, to));
    });
}

#[test]
fn a_socket_with_one_address_gives_that() {
    on_every_context(|ctx| {
        let server = UdpSocket::bind(&ctx, (ASKED, 0).into()).unwrap();
        let to = server.local_addr().unwrap();
        assert_eq!(echo(&ctx, &server, &client_at(Ipv4Addr::LOCALHOST), to), (to.ip(), to));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_broadcast_is_known_as_one_and_can_be_answered() {
    on_every_context(|ctx| {
        let ((server, port), client) = (wildcard(&ctx), client_at(Ipv4Addr::LOCALHOST));
        client.set_broadcast(true).unwrap();
        let seen = echo(&ctx, &server, &client, ([127, 255, 255, 255], port).into());
        assert_eq!(seen, (Ipv4Addr::BROADCAST.into(), (Ipv4Addr::LOCALHOST, port).into()));
    });
}

#[test]
fn each_datagram_keeps_its_destination_through_a_cancel_and_a_drop() {
    on_every_context(|ctx| {
        let ((server, port), client) = (wildcard(&ctx), client_at(Ipv4Addr::LOCALHOST));
        let cancelled = started(server.recv_from_to());
        server.cancel();
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
        let dropped = started(server.recv_from_to());
        let asked = |index: u8| [ASKED, Ipv4Addr::LOCALHOST][usize::from(index % 2)];
        (0..40).for_each(|index| _ = client.send_to(&[index], (asked(index), port)).unwrap());
        ctx.poll();
        drop(dropped);
        for index in 0..40 {
            let (datagram, _, destination) = ctx.block_on(server.recv_from_to()).unwrap();
            assert_eq!((&*datagram, destination), (&[index][..], asked(index).into()));
        }
    });
}

#[test]
fn an_empty_datagram_and_a_chain_are_sent_from_the_address_too() {
    on_every_context(|ctx| {
        let ((server, port), client) = (wildcard(&ctx), client_at(Ipv4Addr::LOCALHOST));
        let (from, to) = (ASKED.into(), client.local_addr().unwrap());
        let mut chain = Chain::new();
        ["a", "bc"].into_iter().for_each(|piece| chain.push_back(piece));
        ctx.block_on(server.send_from_to("", from, to)).unwrap();
        ctx.block_on(server.send_from_to(chain, from, to)).unwrap();
        for len in [0, 3] {
            assert_eq!(client.recv_from(&mut [0; 8]).unwrap(), (len, (from, port).into()));
        }
    });
}

#[test]
fn a_source_that_cannot_be_used_is_named_and_the_buffer_comes_back() {
    on_every_context(|ctx| {
        let ((server, _), client) = (wildcard(&ctx), client_at(Ipv4Addr::LOCALHOST));
        let send = |from: IpAddr| {
            let send = server.send_from_to("kept", from, client.local_addr().unwrap());
            let error = ctx.block_on(send).unwrap_err();
            assert!(error.to_string().contains(&from.to_string()), "{error}");
            assert_eq!(error.transferred(), 0);
            (error.kind(), error.into_buffer())
        };
        assert_eq!(send(Ipv6Addr::LOCALHOST.into()), (ErrorKind::InvalidInput, "kept"));
        if cfg!(target_os = "linux") {
            // It is reserved for documentation, so no machine has it.
            assert_eq!(send([192, 0, 2, 1].into()).1, "kept");
        }
    });
}
