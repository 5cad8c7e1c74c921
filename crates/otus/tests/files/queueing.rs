//! Queued writes to a file.

use std::io::{ErrorKind, SeekFrom};

use otus::fs::File;
use otus::{Executor, is_cancelled};

use crate::scratch::*;
use crate::support::*;

#[test]
fn queued_records_keep_their_order_among_writes_and_reads() {
    on_every_context(|ctx| {
        let (scratch, bytes) = (Scratch::new(b""), pattern(LARGE));
        let (file, mut random) = (scratch.open(&ctx), fastrand::Rng::with_seed(9));
        file.set_queue_limit(50_000);
        let (_, read) = ctx.block_on(async {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let most = [100, 100, 5000, 70_000][random.usize(..4)];
                let piece = rest.split_off(..random.usize(..=most).min(rest.len())).unwrap();
                match random.u8(..8) {
                    0 => ctx.submit(file.write_all(piece.to_vec()), |written| _ = written.unwrap()),
                    1 => ctx.submit(file.queue(piece.to_vec()), Result::unwrap),
                    2 if file.try_queue(piece.to_vec()).is_ok() => {}
                    _ => file.queue_slice(piece).await.unwrap(),
                }
            }
            file.seek(SeekFrom::Start(0)).await.unwrap();
            file.read_exact(Vec::new(), LARGE).await.unwrap()
        });
        assert!(read == bytes && file.queued() == 0);
    });
}

#[test]
fn queued_records_outlive_a_cancel_a_close_and_their_context() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        file.try_queue("kept, ").unwrap();
        file.cancel();
        file.try_queue("and kept").unwrap();
        file.close();
        assert!(is_cancelled(&file.try_queue("refused").unwrap_err()));
        drop(ctx);
        assert_eq!(scratch.contents(), b"kept, and kept");
    });
}

#[test]
fn at_the_limit_a_record_waits_or_comes_back_and_a_dropped_one_is_not_written() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        file.set_queue_limit(4);
        // It keeps the turn, so that nothing behind it is written yet.
        let mut seek = file.seek(SeekFrom::End(0));
        assert!(poll_once(&mut seek).is_pending());
        file.try_queue("first,").unwrap();
        assert_eq!(file.try_queue("x").unwrap_err().kind(), ErrorKind::WouldBlock);
        let (dropped, kept) = (started(file.queue("dropped")), started(file.queue_slice(b"last")));
        drop(dropped);
        ctx.block_on(seek).unwrap();
        ctx.block_on(kept).unwrap();
        ctx.block_on(file.flush()).unwrap();
        assert_eq!(scratch.contents(), b"first,last");
    });
}

#[test]
fn the_failure_of_a_queued_record_goes_to_the_next_flush() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let read_only = ctx.block_on(File::open(&ctx, &scratch.path)).unwrap();
        read_only.try_queue("one").unwrap();
        read_only.try_queue(pattern(100_000)).unwrap();
        ctx.block_on(read_only.flush()).unwrap_err();
        assert_eq!(read_only.queued(), 0);
        ctx.block_on(read_only.flush()).unwrap();
    });
}

#[test]
fn a_cancel_lets_no_waiting_record_into_the_room_that_another_gave_up() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        file.set_queue_limit(8);
        let seek = started(file.seek(SeekFrom::End(0)));
        file.try_queue("kept").unwrap();
        let waiting = ["too long", "fits"].map(|record| started(file.queue(record)));
        file.cancel();
        drop(seek);
        for queue in waiting {
            assert!(is_cancelled(&ctx.block_on(queue).unwrap_err()));
        }
        ctx.block_on(file.flush()).unwrap();
        assert_eq!(scratch.contents(), b"kept");
    });
}
