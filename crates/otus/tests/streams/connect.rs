use std::io::ErrorKind;
use std::net::{self, SocketAddr};
use std::sync::mpsc;

use otus::net::{Resolver, TcpSocket, TcpStream};
use otus::{CancelToken, FutureExt, is_cancelled};

use crate::mock::*;
use crate::support::*;

fn listening() -> (Box<dyn std::any::Any>, SocketAddr) {
    if is_simulated() {
        let (ctx, address) = (otus::IoContext::new().unwrap(), loopback());
        return (Box::new((otus::net::TcpListener::bind(&ctx, address).unwrap(), ctx)), address);
    }
    let listener = net::TcpListener::bind(loopback()).unwrap();
    let address = listener.local_addr().unwrap();
    (Box::new(listener), address)
}

/// Holds `address` without listening, where the system then refuses connections to it.
fn refusing(address: SocketAddr) -> (Option<TcpSocket>, SocketAddr) {
    let socket = TcpSocket::for_address(address).unwrap();
    socket.bind(address).unwrap();
    let address = socket.local_addr().unwrap();
    (cfg!(any(target_os = "linux", windows)).then_some(socket), address)
}

#[test]
fn an_empty_list_is_not_found() {
    on_every_context(|ctx| {
        let error = ctx.block_on(TcpStream::connect_any(&ctx, [])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_list_is_tried_in_order_and_gives_the_address_that_connected() {
    on_every_context(|ctx| {
        let ((_held, refused), (_first, good), (_second, spare)) =
            (refusing(loopback()), listening(), listening());
        let (stream, address) =
            ctx.block_on(TcpStream::connect_any(&ctx, [refused, good, spare])).unwrap();
        assert_eq!((address, stream.peer_addr().unwrap()), (good, good));
        let error = ctx.block_on(TcpStream::connect_any(&ctx, [refused])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_condition_sees_the_last_error_and_can_veto_some_addresses_or_all() {
    on_every_context(|ctx| {
        let ((_held, refused), (_first, vetoed), (_second, good)) =
            (refusing(loopback()), listening(), listening());
        let (report, reports) = mpsc::channel();
        let list = || TcpStream::connect_any(&ctx, [refused, vetoed, good]);
        let choosy = list().only_if(move |address, error| {
            report.send(error.map(|error| error.kind())).unwrap();
            address != vetoed
        });
        assert_eq!(ctx.block_on(choosy).unwrap().1, good);
        let refusal = Some(ErrorKind::ConnectionRefused);
        assert_eq!(Vec::from_iter(reports.try_iter()), [None, refusal, refusal]);
        let error = ctx.block_on(list().only_if(|_, _| false)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_cancel_ends_the_whole_list() {
    on_every_context(|ctx| {
        let ((_listener, good), token) = (listening(), CancelToken::new());
        token.cancel();
        let (report, reports) = mpsc::channel();
        let list =
            TcpStream::connect_any(&ctx, [good; 3]).only_if(move |_, _| report.send(()).is_ok());
        assert!(is_cancelled(&ctx.block_on(list.with_cancel(&token)).unwrap_err()));
        assert_eq!(reports.try_iter().count(), 1);
    });
}

#[test]
fn a_host_is_reached_by_name_or_by_number() {
    on_every_context(|ctx| {
        let (_listener, address) = listening();
        let resolver = Resolver::with_service(&ctx, Names::new(&ctx, &["127.0.0.1"]));
        for connect in [
            resolver.connect(&format!("host.test:{}", address.port())),
            TcpStream::connect_host(&ctx, &format!("localhost:{}", address.port())),
            TcpStream::connect_host(&ctx, &address.to_string()),
        ] {
            assert_eq!(ctx.block_on(connect).unwrap().peer_addr().unwrap(), address);
        }
    });
}

#[test]
fn a_refusal_is_reported_rather_than_the_family_that_has_no_address() {
    on_every_context(|ctx| {
        let (_held, address) = refusing(loopback());
        let resolver = Resolver::with_service(&ctx, Names::new(&ctx, &["127.0.0.1"]));
        let connect = resolver.connect(&format!("host.test:{}", address.port()));
        assert_eq!(ctx.block_on(connect).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    });
}

/// These need several loopback addresses, and Linux's silence when a backlog is full.
#[cfg(target_os = "linux")]
mod happy_eyeballs {
    use std::time::Duration;

    use otus::net::ConnectHost;
    use otus::time;
    use socket2::{Domain, Socket, Type};

    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Peer {
        Accepts,
        Refuses,
        Ignores,
    }
    use Peer::*;

    /// Sets `peers` up on one port, or returns `None` if one of them cannot have it.
    fn stage(peers: &[(&str, Peer)]) -> Option<(u16, Vec<Socket>)> {
        needs_real("sockets of `std`");
        let (mut port, mut held) = (0, Vec::new());
        for &(ip, peer) in peers {
            let address = SocketAddr::new(ip.parse().unwrap(), port);
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).ok()?;
            socket.bind(&address.into()).ok()?;
            let address = socket.local_addr().unwrap().as_socket().unwrap();
            port = address.port();
            if peer != Refuses {
                socket.listen(0).unwrap();
            }
            if peer == Ignores {
                held.push(net::TcpStream::connect(address).unwrap().into());
                let mut backlog =
                    [rustix::event::PollFd::new(&socket, rustix::event::PollFlags::IN)];
                rustix::event::poll(&mut backlog, None).unwrap();
            }
            held.push(socket);
        }
        Some((port, held))
    }

    fn race(
        peers: &'static [(&str, Peer)],
        v6_delay: Option<Duration>,
        test: impl Fn(&Ctx, ConnectHost) + Send + Sync + 'static,
    ) {
        on_every_context_with(MANUAL_CLOCK, move |ctx| {
            let Some((port, _held)) = (0..10).find_map(|_| stage(peers)) else {
                return skip("no IPv6 loopback");
            };
            let addresses: Vec<_> = peers.iter().map(|(ip, _)| *ip).collect();
            let names = Names { v6_delay, ..Names::new(&ctx, &addresses) };
            test(&ctx, Resolver::with_service(&ctx, names).connect(&format!("host.test:{port}")));
        });
    }

    /// Lets `milliseconds` pass, and checks that the race was undecided until the last of them.
    fn pass(ctx: &Ctx, connect: &mut ConnectHost, milliseconds: u32) {
        for step in [(milliseconds - 1) * MS, MS] {
            for _ in 0..3 {
                assert!(poll_once(connect).is_pending());
                ctx.poll();
            }
            time::advance(ctx, step).unwrap();
        }
    }

    fn winner(ctx: &Ctx, connect: ConnectHost) -> String {
        ctx.block_on(connect).unwrap().peer_addr().unwrap().ip().to_string()
    }

    #[test]
    fn ipv6_goes_first() {
        race(&[("127.0.0.1", Accepts), ("::1", Accepts)], None, |ctx, connect| {
            assert_eq!(winner(ctx, connect), "::1");
        });
    }

    #[test]
    fn a_refusal_starts_the_next_attempt_at_once() {
        race(&[("127.0.0.2", Refuses), ("127.0.0.1", Accepts)], None, |ctx, connect| {
            assert_eq!(winner(ctx, connect), "127.0.0.1");
        });
    }

    #[test]
    fn silence_starts_the_next_attempt_after_250_ms_and_the_losers_are_abandoned() {
        let peers = &[("127.0.0.3", Ignores), ("127.0.0.2", Ignores), ("127.0.0.1", Accepts)];
        race(peers, None, |ctx, mut connect| {
            pass(ctx, &mut connect, 250);
            pass(ctx, &mut connect, 250);
            assert_eq!(winner(ctx, connect), "127.0.0.1");
            ctx.run();
        });
    }

    #[test]
    fn the_families_alternate() {
        let peers = &[("::1", Ignores), ("::ffff:127.0.0.2", Accepts), ("127.0.0.1", Accepts)];
        race(peers, None, |ctx, mut connect| {
            pass(ctx, &mut connect, 250);
            assert_eq!(winner(ctx, connect), "127.0.0.1");
        });
    }

    #[test]
    fn ipv4_waits_50_ms_for_the_ipv6_answer_and_no_longer() {
        let peers = &[("::1", Accepts), ("127.0.0.1", Accepts)];
        for (delay, wait, expected) in [(49, 49, "::1"), (5000, 50, "127.0.0.1")] {
            race(peers, Some(delay * MS), move |ctx, mut connect| {
                pass(ctx, &mut connect, wait);
                assert_eq!(winner(ctx, connect), expected);
            });
        }
    }

    #[test]
    fn a_late_answer_joins_the_race() {
        race(&[("::1", Accepts), ("127.0.0.1", Ignores)], Some(100 * MS), |ctx, mut connect| {
            pass(ctx, &mut connect, 50);
            pass(ctx, &mut connect, 250);
            assert_eq!(winner(ctx, connect), "::1");
        });
    }

    #[test]
    fn a_deadline_ends_every_attempt() {
        race(&[("127.0.0.2", Ignores), ("127.0.0.1", Accepts)], None, |ctx, connect| {
            let connect = started(connect.cancel_after(100 * MS));
            time::advance(ctx, 100 * MS).unwrap();
            assert_eq!(ctx.block_on(connect).unwrap_err().kind(), ErrorKind::TimedOut);
            ctx.run();
        });
    }
}
