use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use otus::io::{copy, copy_both_ways};
use otus::{Executor, FutureExt};

use crate::mock::*;
use crate::support::*;

#[test]
fn a_copy_moves_every_byte_and_leaves_its_destination_open() {
    on_every_context(|ctx| {
        let (to, peer) = with_peer(&ctx);
        let bytes = pattern(53);
        for size in [1, 10, 53] {
            assert_eq!(ctx.block_on(copy(&Script::in_pieces(&bytes, size), &to)).unwrap(), 53);
        }
        assert_eq!(ctx.block_on(copy(&Script::new([]), &to)).unwrap(), 0);
        let failing = Script::new([piece("ab"), Step::Fail(ErrorKind::InvalidData)]);
        let error = ctx.block_on(copy(&failing, &to)).unwrap_err();
        assert_eq!((error.kind(), error.copied()), (ErrorKind::InvalidData, 2));
        ctx.block_on(to.shutdown()).unwrap();
        assert_eq!(read_to_end(peer).unwrap(), [bytes.repeat(3), b"ab".to_vec()].concat());
    });
}

#[test]
fn a_cancelled_copy_reports_its_count_and_can_be_resumed() {
    if cfg!(windows) {
        return skip("Windows lets no write follow a cancelled one");
    }
    on_every_context(|ctx| {
        let (to, peer) = with_peer(&ctx);
        to.set_send_buffer_size(32 << 10).unwrap();
        let bytes = pattern(2 << 20);
        let from = Script::in_pieces(&bytes, 300_001);
        let error = ctx.block_on(copy(&from, &to).cancel_after(10 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(from.rest() == bytes[error.copied() as usize..]);
        to.set_send_buffer_size(1 << 20).unwrap();
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        assert_eq!(ctx.block_on(copy(&from, &to)).unwrap() + error.copied(), 2 << 20);
        ctx.block_on(to.shutdown()).unwrap();
        assert!(reader.join().unwrap() == bytes);
    });
}

#[test]
fn a_copy_between_streams_that_are_always_ready_lets_other_jobs_run() {
    on_every_context(|ctx| {
        let from = Script::in_pieces(&[0; 5000], 1);
        let watched = from.clone();
        let copying = ctx.spawn(copy(&from, &Sink));
        let left = ctx.spawn(async move { watched.rest().len() });
        assert_eq!(ctx.block_on(copying).unwrap().unwrap(), 5000);
        assert_ne!(ctx.block_on(left).unwrap(), 0);
    });
}

#[test]
fn a_half_close_is_passed_on_and_the_reply_still_comes_back() {
    on_every_context(|ctx| {
        let ((near, mut client), (far, mut server)) = (with_peer(&ctx), with_peer(&ctx));
        let counts = submitted(&*ctx, copy_both_ways(&near, &far));
        thread::scope(|threads| {
            threads.spawn(move || {
                assert!(read_to_end(&server).unwrap() == pattern(300_000));
                server.write_all(&pattern(500_000)).unwrap();
            });
            threads.spawn(move || {
                client.write_all(&pattern(300_000)).unwrap();
                client.shutdown(Shutdown::Write).unwrap();
                assert!(read_to_end(client).unwrap() == pattern(500_000));
            });
            ctx.run();
        });
        assert_eq!(counts.try_recv().unwrap().unwrap(), (300_000, 500_000));
    });
}

#[test]
fn a_reset_on_either_side_ends_both_directions() {
    on_every_context(|ctx| {
        for swapped in [false, true] {
            let ((near, client), (far, _silent)) = (with_peer(&ctx), with_peer(&ctx));
            socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
            let (near, far) = if swapped { (far, near) } else { (near, far) };
            let copying = started(copy_both_ways(&near, &far));
            drop(client);
            assert_eq!(ctx.block_on(copying).unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
    });
}

#[test]
fn a_failed_write_does_not_cut_off_the_reply() {
    on_every_context(|ctx| {
        let ((near, mut client), (far, mut server)) = (with_peer(&ctx), with_peer(&ctx));
        ctx.block_on(far.shutdown()).unwrap();
        otus::io::ReadStream::unread(&near, b"unwanted".to_vec().into());
        let copying = started(copy_both_ways(&near, &far));
        server.write_all(b"refusal").unwrap();
        drop(server);
        let error = ctx.block_on(copying).unwrap_err();
        assert_eq!((error.copied(), error.copied_back()), (0, 7));
        let mut reply = String::new();
        client.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, "refusal");
    });
}

#[test]
fn cancelling_one_stream_ends_a_copy_both_ways() {
    on_every_context(|ctx| {
        let ((near, _client), (far, _server)) = (with_peer(&ctx), with_peer(&ctx));
        let copying = copy_both_ways(&near, &far);
        far.cancel();
        assert!(otus::is_cancelled(&ctx.block_on(copying).unwrap_err()));
    });
}

#[test]
fn bulk_between_sockets_survives_any_number_of_cancels() {
    if cfg!(windows) {
        return skip("Windows lets no write follow a cancelled one");
    }
    on_every_context(|ctx| {
        let ((from, mut sender), (to, receiver)) = (with_peer(&ctx), with_peer(&ctx));
        to.set_send_buffer_size(64 << 10).unwrap();
        let bytes = pattern(8 << 20);
        thread::scope(|threads| {
            let bytes = &bytes;
            threads.spawn(move || sender.write_all(bytes).unwrap());
            // Nothing is read yet, so the first cancel finds bytes on their way.
            let mut copied =
                ctx.block_on(copy(&from, &to).cancel_after(20 * MS)).unwrap_err().copied();
            let reader = threads.spawn(|| read_to_end(receiver).unwrap());
            let mut random = fastrand::Rng::with_seed(1);
            loop {
                match ctx.block_on(
                    copy(&from, &to).cancel_after(Duration::from_micros(random.u64(200..3000))),
                ) {
                    Ok(count) => break copied += count,
                    Err(error) if error.kind() == ErrorKind::TimedOut => copied += error.copied(),
                    Err(error) => panic!("{error}"),
                }
            }
            ctx.block_on(to.shutdown()).unwrap();
            assert_eq!(copied, bytes.len() as u64);
            assert!(reader.join().unwrap() == *bytes);
        });
    });
}

#[test]
fn a_reset_in_the_midst_of_bulk_is_no_clean_end() {
    if is_wine() {
        return skip("Wine 8 shows a reset that comes before any read waits as a clean end");
    }
    on_every_context(|ctx| {
        let ((from, mut sender), (to, receiver)) = (with_peer(&ctx), with_peer(&ctx));
        let reader = thread::spawn(|| read_to_end(receiver).unwrap());
        let writer = thread::spawn(move || {
            sender.write_all(&pattern(4 << 20)).unwrap();
            match sender.simulated() {
                Some(stream) => stream.set_linger(Some(Duration::ZERO)).unwrap(),
                None => socket2::SockRef::from(&sender).set_linger(Some(Duration::ZERO)).unwrap(),
            }
        });
        let error = ctx.block_on(copy(&from, &to)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        ctx.block_on(to.shutdown()).unwrap();
        writer.join().unwrap();
        assert!(reader.join().unwrap() == pattern(4 << 20)[..error.copied() as usize]);
    });
}
