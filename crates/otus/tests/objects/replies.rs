//! Answering from an address that the system does not take as a source just like that.
#![allow(unsafe_code)]

use std::net::{self, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::AsRawFd;

use otus::net::UdpSocket;

use crate::support::*;

const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
const LOOPBACK_INDEX: u32 = 1;

/// Asks at `asked` before the context has the server's socket, and checks the echo.
fn assert_echoed(ctx: &Ctx, server: net::UdpSocket, client: net::UdpSocket, asked: SocketAddr) {
    client.send_to(b"who?", asked).unwrap();
    let server = UdpSocket::from_std(ctx, server).unwrap();
    let (datagram, sender, asked) = ctx.block_on(server.recv_from_to()).unwrap();
    assert_eq!(sender, client.local_addr().unwrap());
    ctx.block_on(server.send_from_to(datagram, asked, sender)).unwrap();
    assert_eq!(client.recv(&mut [0; 8]).unwrap(), 4);
}

#[test]
fn a_broadcast_that_was_waiting_in_an_adopted_socket_is_answered() {
    on_every_context(|ctx| {
        needs_real("sockets of `std`");
        let [server, client] =
            ["0.0.0.0:0", "127.0.0.1:0"].map(|address| net::UdpSocket::bind(address).unwrap());
        client.set_broadcast(true).unwrap();
        let asked = ([127, 255, 255, 255], server.local_addr().unwrap().port());
        assert_echoed(&ctx, server, client, asked.into());
    });
}

/// Gives this thread a network of its own, whose loopback device also has a link-local address.
fn enter_own_network() -> Option<()> {
    // SAFETY: zeroes are a valid request, and each call is given the structure that it takes.
    unsafe {
        (libc::unshare(libc::CLONE_NEWNET) == 0).then_some(())?;
        let socket = net::UdpSocket::bind("[::]:0").ok()?;
        let mut raising: libc::ifreq = std::mem::zeroed();
        raising.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        raising.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        assert_eq!(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raising), 0);
        // An `in6_ifreq`: the address, the length of its prefix, and the interface.
        #[repr(C)]
        struct Adding([u8; 16], u32, u32);
        let adding = Adding(LINK_LOCAL.octets(), 64, LOOPBACK_INDEX);
        assert_eq!(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &adding), 0);
    }
    // The address is tentative for a moment, and gets its route later still. No event tells of either.
    let is_reachable = || {
        let probe = net::UdpSocket::bind(SocketAddrV6::new(LINK_LOCAL, 0, 0, LOOPBACK_INDEX))?;
        probe.set_read_timeout(Some(MS))?;
        probe.send_to(b"?", probe.local_addr()?)?;
        probe.recv(&mut [0])
    };
    while is_reachable().is_err() {
        thread::sleep(MS);
    }
    Some(())
}

#[test]
fn an_ordinary_address_that_asks_a_link_local_one_is_answered() {
    on_every_context(|ctx| {
        needs_real("a network namespace");
        if enter_own_network().is_none() {
            return skip("a network namespace with IPv6 cannot be made");
        }
        let [server, client] =
            ["[::]:0", "[::1]:0"].map(|address| net::UdpSocket::bind(address).unwrap());
        let port = server.local_addr().unwrap().port();
        let asked = SocketAddrV6::new(LINK_LOCAL, port, 0, LOOPBACK_INDEX);
        assert_echoed(&ctx, server, client, asked.into());
    });
}
