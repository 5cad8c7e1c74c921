//! The corners of readiness.

use std::io::Write;
use std::net;

use otus::net::{TcpListener, TcpStream};
use otus::{Backend, time};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;

use crate::support::*;

#[test]
fn the_bytes_behind_urgent_data_arrive() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = started(stream.read_exact(Vec::new(), 4));
        peer.write_all(b"ab").unwrap();
        SockRef::from(&peer).send_out_of_band(b"!").unwrap();
        peer.write_all(b"cd").unwrap();
        assert_eq!(ctx.block_on(read).unwrap().1, b"abcd");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_that_nobody_awaits_lets_the_thread_sleep() {
    use rustix::time::{ClockId, clock_gettime};
    use std::time::Duration;

    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    on_every_context(move |ctx| {
        let (stream, peer) = with_peer(&ctx);
        drop(started(stream.recv()));
        SockRef::from(&peer).set_linger(Some(Duration::ZERO)).unwrap();
        drop(peer);
        let before = cpu_time();
        ctx.block_on(time::sleep(&ctx, 200 * MS)).unwrap();
        assert!(cpu_time() - before < 20 * MS);
    });
}

#[test]
fn a_descriptor_numbered_beyond_the_reach_of_select_is_served() {
    const NUMBER: u16 = 2000;
    in_child_process(|| {
        let limit = getrlimit(Resource::Nofile);
        let raised = Rlimit { current: Some(u64::from(NUMBER) + 100), ..limit };
        if let Err(error) = setrlimit(Resource::Nofile, raised) {
            return skip(&format!("the limit on descriptors cannot be raised: {error}"));
        }
        on_every_context(|ctx| {
            let (near, mut peer) = std_pair();
            let high = rustix::io::fcntl_dupfd_cloexec(near, NUMBER.into()).unwrap();
            let read = started(TcpStream::from_std(&ctx, high.into()).unwrap().recv());
            peer.write_all(b"x").unwrap();
            assert_eq!(&ctx.block_on(read).unwrap().unwrap()[..], b"x");
        });
    });
}

#[test]
fn poll_lets_go_of_a_listener_that_another_thread_closes() {
    // In a process of its own, since a fork elsewhere would hold the port for a moment.
    in_child_process(|| {
        let ctx = shared(Backend::Poll);
        let work = ctx.work_guard();
        thread::scope(|threads| {
            threads.spawn(|| ctx.run().unwrap());
            let rebinds = (0..50).all(|_| {
                let listener = TcpListener::bind(&ctx, loopback()).unwrap();
                let address = listener.local_addr().unwrap();
                let _accept = started(listener.accept());
                submitted(&*ctx, time::sleep(&ctx, MS)).recv().unwrap().unwrap();
                listener.close();
                net::TcpListener::bind(address).is_ok()
            });
            drop(work);
            assert!(rebinds);
        });
    });
}
