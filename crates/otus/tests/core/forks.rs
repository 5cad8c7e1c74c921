//! What a forked child inherits gives errors, and its drop harms nobody.
#![allow(unsafe_code)]

use std::io::Write;
use std::{net, panic};

use otus::fs::File;
use otus::net::{TcpListener, TcpStream};
use otus::{Backend, ContextSet, Executor, IoContext, ThreadPool, time};

use crate::support::*;

/// Runs `body` in a forked child, which must end well.
fn in_fork(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the other threads wait for this test and hold no lock. The child ends here, by its
    // alarm at the latest.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE.as_secs() as u32 / 2);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "{status:#x}");
}

fn assert_names_the_fork(error: std::io::Error) {
    assert!(error.to_string().contains("fork"), "{error}");
}

#[test]
fn a_forked_child_gets_errors_and_leaves_its_parent_working() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let (stream, mut peer) = with_peer(&ctx);
            let mut accept = started(listener.accept());
            let read = ctx.spawn(stream.recv());
            ctx.poll();
            let mut inherited = Some((ctx, listener, stream));
            in_fork(|| {
                let (ctx, listener, stream) = inherited.take().unwrap();
                assert_names_the_fork(ctx.wait_for(time::sleep(&ctx, MS)).unwrap_err());
                assert_names_the_fork(TcpListener::bind(&ctx, loopback()).unwrap_err());
                let std::task::Poll::Ready(written) = poll_once(&mut stream.write_all("x")) else {
                    panic!("the write waits");
                };
                assert_names_the_fork(written.unwrap_err().into());
                assert!(poll_once(&mut accept).map(|accepted| accepted.unwrap_err()).is_ready());
                ctx.post(|| ());
                listener.close();
                drop((stream, listener, ctx));
                let own = IoContext::new().unwrap();
                own.block_on(time::sleep(&own, MS)).unwrap().unwrap();
            });
            let (ctx, listener, stream) = inherited.unwrap();
            let _client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            ctx.block_on(accept).unwrap();
            peer.write_all(b"still here").unwrap();
            assert_eq!(&*ctx.block_on(read).unwrap().unwrap().unwrap(), b"still here");
            drop(stream);
            assert_eq!(read_to_end(peer).unwrap(), b"");
        });
    });
}

#[test]
fn a_forked_child_drops_a_pool_and_a_set_without_waiting_for_their_threads() {
    in_child_process(|| {
        on_every_backend(|backend| {
            let pool = ThreadPool::builder().backend(backend).threads(2).build().unwrap();
            let set = ContextSet::builder().backend(backend).threads(2).build().unwrap();
            let mut inherited = Some((pool, set));
            in_fork(|| {
                let (pool, set) = inherited.take().unwrap();
                let own = ThreadPool::builder().backend(backend).threads(2).build().unwrap();
                assert_names_the_fork(pool.join().unwrap_err());
                assert_names_the_fork(set.join().unwrap_err());
                set.stop();
                drop((pool, set));
                assert_eq!(own.call(|| 1).wait().unwrap().unwrap(), 1);
                own.join().unwrap();
            });
            let (pool, set) = inherited.unwrap();
            for handle in set.handles().iter().chain([&*pool]) {
                handle.spawn(time::sleep(handle, MS)).wait().unwrap().unwrap().unwrap();
            }
        });
    });
}

#[test]
fn a_forked_child_serves_a_connection_that_was_handed_back_to_std() {
    fn serve(backend: Backend, connection: net::TcpStream) {
        let ctx = shared(backend);
        let stream = TcpStream::from_std(&ctx, connection).unwrap();
        ctx.block_on(stream.write_all("from the child")).unwrap().unwrap();
    }
    in_child_process(|| {
        on_every_context(|ctx| {
            let (stream, peer) = with_peer(&ctx);
            let (connection, _) = ctx.block_on(stream.into_std()).unwrap();
            in_fork(|| serve(ctx.backend(), connection));
            assert_eq!(read_to_end(peer).unwrap(), b"from the child");
        });
    });
}

#[test]
fn a_forked_child_neither_adds_to_a_queue_nor_sends_what_its_parent_queued() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let (stream, peer) = with_peer(&ctx);
            let path = tempfile::NamedTempFile::new().unwrap();
            let file = File::from_std(&ctx, path.reopen().unwrap()).unwrap();
            stream.try_queue("once").unwrap();
            file.try_queue("once").unwrap();
            let mut inherited = Some((ctx, stream, file));
            in_fork(|| {
                let (_ctx, stream, file) = inherited.take().unwrap();
                assert_names_the_fork(file.try_queue("x").unwrap_err().into());
                assert_names_the_fork(stream.try_queue("x").unwrap_err().into());
            });
            let (ctx, stream, file) = inherited.unwrap();
            ctx.block_on(file.flush()).unwrap();
            ctx.block_on(stream.shutdown()).unwrap();
            assert_eq!(read_to_end(peer).unwrap(), b"once");
            assert_eq!(std::fs::read(path).unwrap(), b"once");
        });
    });
}
