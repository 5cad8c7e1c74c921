//! Operations that share the file's position.

use std::io::{Seek, SeekFrom};
use std::sync::mpsc;

use otus::Executor;
use otus::fs::File;
use otus::io::ReadStream;

use crate::scratch::*;
use crate::support::*;

#[test]
fn writes_keep_the_order_of_their_starts_with_many_threads() {
    on_every_backend(|backend| {
        let (ctx, scratch) = (shared(backend), Scratch::new(b""));
        let (file, (done, order)) = (scratch.open(&ctx), mpsc::channel());
        let pieces: Vec<_> = [LARGE, 0].into_iter().chain(1..100).map(pattern).collect();
        let strand = otus::Strand::new(ctx.handle());
        for (index, piece) in pieces.iter().enumerate() {
            let done = done.clone();
            strand.submit(file.write_all(piece.clone()), move |result| {
                done.send((index, result.unwrap().0)).unwrap()
            });
        }
        thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(|| ctx.run().unwrap())));
        assert!(order.try_iter().eq(pieces.iter().map(Vec::len).enumerate()));
        assert!(scratch.contents() == pieces.concat());
    });
}

#[test]
fn reads_writes_and_seeks_take_turns_at_one_position() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"0123456789");
        let file = scratch.open(&ctx);
        scratch.evict();
        let first = submitted(&*ctx, file.read_exact(Vec::new(), 2));
        let _written = submitted(&*ctx, file.write_all("ab"));
        let second = submitted(&*ctx, file.read_exact(Vec::new(), 2));
        let sought = submitted(&*ctx, file.seek(SeekFrom::End(-1)));
        let _extended = submitted(&*ctx, file.write_all("yz"));
        let synced = submitted(&*ctx, file.sync_data());
        let metadata = submitted(&*ctx, file.metadata());
        let end = submitted(&*ctx, file.recv());
        ctx.run();
        assert_eq!(first.try_recv().unwrap().unwrap().1, b"01");
        assert_eq!(second.try_recv().unwrap().unwrap().1, b"45");
        assert_eq!(sought.try_recv().unwrap().unwrap(), 9);
        synced.try_recv().unwrap().unwrap();
        assert_eq!(metadata.try_recv().unwrap().unwrap().len(), 11);
        assert_eq!(end.try_recv().unwrap().unwrap(), None);
        assert_eq!(scratch.contents(), b"01ab45678yz");
    });
}

#[test]
fn reads_that_are_dropped_at_any_stage_lose_nothing() {
    on_every_context(|ctx| {
        let (bytes, mut random) = (pattern(400_000), fastrand::Rng::with_seed(7));
        let scratch = Scratch::new(&bytes);
        let (file, mut read) = (scratch.open(&ctx), Vec::new());
        scratch.evict();
        while read.len() < bytes.len() {
            // Behind a seek, so that even a cached read has to wait.
            let gate = random.bool().then(|| started(file.seek(SeekFrom::End(0))));
            let count = random.usize(1..20_000).min(bytes.len() - read.len());
            let mut attempt = file.read_exact(Vec::new(), count);
            if let std::task::Poll::Ready(result) = poll_once(&mut attempt) {
                read.extend(result.unwrap().1);
            }
            drop(gate);
            ctx.restart();
            [Ctx::poll, Ctx::run, |_: &Ctx| 0][random.usize(..3)](&ctx);
            drop(attempt);
            if let Some(mut chunk) = ctx.block_on(file.recv()).unwrap() {
                read.extend_from_slice(&chunk.split_to(random.usize(1..5000)));
                file.unread(chunk);
            }
        }
        assert!(read == bytes);
    });
}

#[test]
fn a_dropped_write_is_withdrawn_or_finished_but_never_halved() {
    on_every_context(|ctx| {
        let (bytes, scratch) = (pattern(LARGE), Scratch::new(b""));
        let file = scratch.open(&ctx);
        let gate = started(file.seek(SeekFrom::End(0)));
        drop(started(file.write_all("withdrawn")));
        let begun = started(file.write_all(bytes.clone()));
        drop(gate);
        while scratch.contents().is_empty() {
            ctx.poll();
        }
        drop(begun);
        ctx.block_on(file.write_all("next")).unwrap();
        assert!(scratch.contents() == [&bytes[..], b"next"].concat());
    });
}

#[test]
fn a_long_queue_of_writes_needs_no_deep_stack() {
    on_every_backend(|backend| {
        let (ctx, scratch) = (shared(backend), Scratch::new(b""));
        let file = scratch.open(&ctx);
        let gate = started(file.seek(SeekFrom::End(0)));
        let _writes: Vec<_> = (0..3000).map(|_| started(file.write_all("x"))).collect();
        drop(gate);
        let small = thread::Builder::new().stack_size(256 * 1024);
        small.spawn(move || ctx.run()).unwrap().join().unwrap().unwrap();
        assert_eq!(scratch.contents().len(), 3000);
    });
}

#[test]
fn bytes_put_back_count_as_unread() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"one\ntwo\nthree\n");
        let file = scratch.open(&ctx);
        assert_eq!(ctx.block_on(file.read_until(Vec::new(), b'\n', 99)).unwrap().1, b"one\n");
        assert_eq!(ctx.block_on(file.seek(SeekFrom::Current(0))).unwrap(), 4);
        assert_eq!(ctx.block_on(file.read_until(Vec::new(), b'\n', 99)).unwrap().1, b"two\n");
        ctx.block_on(file.write_all("TH")).unwrap();
        assert_eq!(&*ctx.block_on(file.recv()).unwrap().unwrap(), b"ree\n");
        assert_eq!(scratch.contents(), b"one\ntwo\nTHree\n");
    });
}

#[test]
fn a_seek_before_the_start_fails_and_moves_nothing() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"abc");
        let file = scratch.open(&ctx);
        ctx.block_on(file.seek(SeekFrom::Start(1))).unwrap();
        for from in [SeekFrom::Current(-2), SeekFrom::End(-4), SeekFrom::Start(u64::MAX)] {
            assert!(ctx.block_on(file.seek(from)).is_err());
        }
        assert_eq!(&*ctx.block_on(file.recv()).unwrap().unwrap(), b"bc");
    });
}

#[test]
fn an_adopted_file_goes_on_from_its_position_and_sees_growth() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"abc");
        let mut adopted = std::fs::File::open(&scratch.path).unwrap();
        adopted.seek(SeekFrom::Start(1)).unwrap();
        let file = File::from_std(&ctx, adopted).unwrap();
        assert_eq!(ctx.block_on(file.read_some(Vec::new())).unwrap().1, b"bc");
        assert_eq!(ctx.block_on(file.recv()).unwrap(), None);
        ctx.block_on(scratch.open(&ctx).write_all_at("d", 3)).unwrap();
        assert_eq!(ctx.block_on(file.read_some(Vec::new())).unwrap().1, b"d");
    });
}

#[test]
fn a_file_can_be_copied_to_another() {
    on_every_context(|ctx| {
        let (from, to) = (Scratch::new(&pattern(300_000)), Scratch::new(b""));
        let copied = ctx.block_on(otus::io::copy(&from.open(&ctx), &to.open(&ctx))).unwrap();
        assert!(copied == 300_000 && to.contents() == from.contents());
    });
}

#[test]
#[cfg(unix)]
fn a_full_disk_is_reported_with_the_true_count() {
    use std::io::ErrorKind;

    const LIMIT: usize = 1024 * 1024 + 5000;
    in_child_process(|| {
        limit_file_size(LIMIT);
        on_every_context(|ctx| {
            let (bytes, scratch) = (pattern(LARGE), Scratch::new(b""));
            let file = scratch.open(&ctx);
            let error = ctx.block_on(file.write_all(bytes.clone())).unwrap_err();
            assert_eq!((error.kind(), error.transferred()), (ErrorKind::FileTooLarge, LIMIT));
            assert!(scratch.contents() == bytes[..LIMIT]);
            assert_eq!(ctx.block_on(file.seek(SeekFrom::Current(0))).unwrap(), LIMIT as u64);

            let unheard = started(file.write_all_at(bytes, 0));
            ctx.run();
            drop(unheard);
            assert_eq!(ctx.block_on(file.sync_data()).unwrap_err().kind(), ErrorKind::FileTooLarge);
            ctx.block_on(file.flush()).unwrap();
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_refuses_offsets_takes_streamed_writes() {
    on_every_context(|ctx| {
        // The name of this thread, which is the test's own.
        let path = std::fs::canonicalize("/proc/thread-self/comm").unwrap();
        let file = ctx.block_on(File::options().write(true).open(&ctx, &path)).unwrap();
        for name in ["first", "second"] {
            ctx.block_on(file.write_all(name)).unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap().trim_end(), name);
        }
    });
}
