use std::future::pending;
use std::io::Write;
use std::task::Poll;

use otus::net::{TcpListener, TcpStream};
use otus::{Executor, is_cancelled, time};

use crate::support::*;
use crate::tools::*;

#[test]
fn dropping_a_context_drops_everything_once_and_runs_nothing() {
    on_every_context(|ctx| {
        let dropped = Counter::default();
        fn never<T>(held: Dropper) -> impl FnOnce(T) {
            move |_| panic!("a handler ran, holding {:p}", &held)
        }
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let (stream, _silent) = narrow(&ctx);
        ctx.submit(listener.accept(), never(dropped.on_drop()));
        ctx.submit(stream.recv(), never(dropped.on_drop()));
        ctx.submit(stream.write_all(dropped.buffer(pattern(TOO_MUCH))), never(dropped.on_drop()));
        ctx.submit(time::sleep(&ctx, FOREVER), never(dropped.on_drop()));
        let held = dropped.on_drop();
        ctx.spawn(async move { (pending::<()>().await, held) });
        ctx.poll();

        let (served, mut peer) = with_peer(&ctx);
        ctx.submit(served.recv(), never(dropped.on_drop()));
        peer.write_all(b"undelivered").unwrap();
        ctx.wait_for(time::sleep(&ctx, MS)).unwrap().unwrap();
        let held = never(dropped.on_drop());
        ctx.post(|| held(()));
        assert_eq!(dropped.get(), 0);
        drop(ctx);
        assert_eq!(dropped.get(), 8);
    });
}

#[test]
fn what_outlives_its_context_returns_errors() {
    on_every_context(|ctx| {
        let (handle, (stream, peer)) = (ctx.handle(), with_peer(&ctx));
        let (read, nap) = (started(stream.recv()), started(time::sleep(&ctx, FOREVER)));
        ctx.poll();
        drop(ctx);
        assert_eq!(read_to_end(peer).unwrap(), b"");
        let failed = |error: Option<std::io::Error>| assert!(is_cancelled(&error.unwrap()));
        failed(handle.wait_for(read).unwrap().err());
        failed(handle.wait_for(nap).unwrap().err());
        failed(handle.wait_for(time::sleep(&handle, MS)).unwrap().err());
        failed(handle.wait_for(stream.write_all("x")).unwrap().err().map(Into::into));
        failed(TcpListener::bind(&handle, loopback()).err());
        failed(TcpStream::from_std(&handle, std_pair().0).err());
        assert!(matches!(poll_once(&mut handle.spawn(async {})), Poll::Ready(Err(_))));
    });
}

#[test]
fn a_long_chain_of_waiting_tasks_is_dropped_without_recursion() {
    on_every_context(|ctx| {
        let mut last = ctx.spawn(pending::<()>());
        for _ in 0..30_000 {
            last = ctx.spawn(async { drop(last.await) });
        }
        ctx.poll();
        drop(ctx);
        assert!(last.is_finished());
    });
}

#[test]
fn a_dropped_context_has_freed_its_ports_although_its_threads_had_exited() {
    // A child that another test is starting would hold the sockets too.
    in_child_process(|| {
        on_every_backend(|backend| {
            let (ctx, ip) = (shared(backend), if cfg!(target_os = "linux") { 77 } else { 1 });
            let any_port = ([127, 0, 0, ip], 0).into();
            let listener = TcpListener::bind(&ctx, any_port).unwrap();
            let socket = otus::net::UdpSocket::bind(&ctx, any_port).unwrap();
            let (tcp, udp) = (listener.local_addr().unwrap(), socket.local_addr().unwrap());
            let start = || {
                ctx.block_on(async {
                    ctx.submit(listener.accept(), drop);
                    ctx.submit(socket.recv_from(), drop);
                })
            };
            std::thread::scope(|threads| threads.spawn(start).join().unwrap().unwrap());
            drop(ctx);
            std::net::TcpListener::bind(tcp).unwrap();
            std::net::UdpSocket::bind(udp).unwrap();
        });
    });
}
