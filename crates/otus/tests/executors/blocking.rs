use std::io::{ErrorKind, Read, Write};

use otus::blocking::Blocking;
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, ThreadPool, time};

use crate::fixtures::Log;
use crate::support::{
    MS, loopback, on_every_backend, on_every_context, pattern, read_to_end, skip, thread, with_peer,
};

#[test]
fn synchronous_calls_need_no_running_context_and_run_no_job() {
    on_every_context(|ctx| {
        let log = Log::new();
        ctx.post(log.writer("ran"));
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let connect = TcpStream::connect(&ctx, listener.local_addr().unwrap());
        let mut client = Blocking::new(&ctx, ctx.wait_for(connect).unwrap().unwrap());
        let mut server = Blocking::new(&ctx, ctx.wait_for(listener.accept()).unwrap().unwrap().0);
        ctx.wait_for(time::sleep(&ctx, MS)).unwrap().unwrap();
        assert_eq!((client.write(b"").unwrap(), server.read(&mut []).unwrap()), (0, 0));
        client.write_all(b"hoot").unwrap();
        ctx.wait_for(client.get_ref().shutdown()).unwrap().unwrap();
        assert_eq!(read_to_end(server).unwrap(), b"hoot");
        assert!(log.take().is_empty());
    });
}

#[test]
fn a_view_takes_turns_with_operations_and_keeps_no_byte() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"one two three").unwrap();
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 4)).unwrap().1, b"one ");
        let (mut view, mut word) = (Blocking::new(&ctx, stream), [0; 4]);
        view.read_exact(&mut word).unwrap();
        assert_eq!(&word, b"two ");
        assert_eq!(ctx.block_on(view.into_inner().read_exact(Vec::new(), 5)).unwrap().1, b"three");
    });
}

#[test]
fn a_read_that_times_out_loses_nothing() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let mut view = Blocking::new(&ctx, stream);
        view.set_read_timeout(Some(MS));
        assert_eq!(view.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        peer.write_all(b"late").unwrap();
        drop(peer);
        view.set_read_timeout(None);
        assert_eq!(read_to_end(view).unwrap(), b"late");
    });
}

#[test]
fn writes_that_time_out_count_exactly_what_was_sent() {
    if cfg!(windows) {
        return skip("Windows lets no write follow a cancelled one");
    }
    on_every_context(|ctx| {
        let ((stream, peer), block) = (with_peer(&ctx), pattern(1 << 20));
        let (mut view, mut sent) = (Blocking::new(&ctx, stream), Vec::new());
        view.set_write_timeout(Some(5 * MS));
        let error = loop {
            assert!(sent.len() < 256 << 20, "the peer never pushed back");
            match view.write(&block) {
                Ok(count) => sent.extend_from_slice(&block[..count]),
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        let reader = thread::spawn(move || read_to_end(peer).unwrap());
        ctx.wait_for(view.get_ref().shutdown()).unwrap().unwrap();
        assert!(reader.join().unwrap() == sent);
    });
}

#[test]
fn a_view_works_while_other_threads_run_the_context() {
    on_every_backend(|backend| {
        let pool = ThreadPool::builder().backend(backend).threads(2).build().unwrap();
        let ((stream, peer), bytes) = (with_peer(&pool), pattern(1 << 20));
        thread::spawn(move || std::io::copy(&mut &peer, &mut &peer));
        let (mut view, mut echoed) = (Blocking::new(&pool, stream), vec![0; bytes.len()]);
        let (mut writer, copy) = (view.clone(), bytes.clone());
        let written = pool.call(move || writer.write_all(&copy));
        view.read_exact(&mut echoed).unwrap();
        written.wait().unwrap().unwrap().unwrap();
        assert!(echoed == bytes);
    });
}
