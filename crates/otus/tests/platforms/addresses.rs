//! A socket's address is free as soon as the socket is closed.

use otus::Executor;
use otus::net::{TcpListener, UdpSocket};

use crate::support::*;

#[test]
fn an_address_that_another_thread_waited_on_is_free_when_close_returns() {
    // Alone, since a child that another test starts holds every descriptor for a moment.
    in_child_process(|| {
        on_every_backend(|backend| {
            let ctx = shared(backend);
            for _ in 0..20 {
                let listener = TcpListener::bind(&ctx, loopback()).unwrap();
                let socket = UdpSocket::bind(&ctx, loopback()).unwrap();
                let (tcp, udp) = (listener.local_addr().unwrap(), socket.local_addr().unwrap());
                ctx.submit(listener.accept(), drop);
                ctx.submit(socket.recv_from(), drop);
                ctx.restart();
                thread::scope(|threads| _ = threads.spawn(|| ctx.poll().unwrap()));
                listener.close();
                TcpListener::bind(&ctx, tcp).unwrap();
                socket.close();
                UdpSocket::bind(&ctx, udp).unwrap();
            }
        });
    });
}

#[test]
fn an_address_is_free_when_close_returns_on_a_thread_that_does_not_run_the_context() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let address = listener.local_addr().unwrap();
            ctx.submit(listener.accept(), drop);
            ctx.poll();
            thread::spawn(move || listener.close()).join().unwrap();
            TcpListener::bind(&ctx, address).unwrap();
        });
    });
}
