//! The one order of a file's streamed operations.

use std::io::{self, BufRead, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};
use std::pin::Pin;

use futures_util::future::join_all;
use otus::fs::File;
use otus::{FutureExt, is_cancelled};

use crate::scratch::*;
use crate::support::*;

type Step<'a> = Pin<Box<dyn Future<Output = Vec<u8>> + 'a>>;

/// A random operation on `file`, with what the same operation on `model` gives.
fn random_step<'a>(
    file: &'a File,
    model: &mut Cursor<Vec<u8>>,
    random: &mut fastrand::Rng,
) -> (Step<'a>, Vec<u8>) {
    let most = [10, 5000, 150_000][random.usize(..3)];
    let (len, mut expected) = (random.usize(1..most), Vec::new());
    let step: Step = match random.u8(..8) {
        0 | 1 => {
            model.take(len as u64).read_to_end(&mut expected).unwrap();
            Box::pin(async move { file.read_up_to(Vec::new(), len).await.unwrap().1 })
        }
        2 | 3 => {
            model.read_until(b'\n', &mut expected).unwrap();
            Box::pin(async move {
                let line = file.read_until(Vec::new(), b'\n', usize::MAX).await;
                line.map_or_else(|error| error.into_buffer(), |(_, line)| line)
            })
        }
        kind @ (4 | 5) => {
            model.write_all(&pattern(len)).unwrap();
            Box::pin(async move {
                match kind {
                    4 => drop(file.write_all(pattern(len)).await.unwrap()),
                    _ => file.queue(pattern(len)).await.unwrap(),
                }
                Vec::new()
            })
        }
        6 => {
            let back = random.i64(0..=model.position().min(len as u64) as i64);
            let from = [SeekFrom::Start(len as u64), SeekFrom::Current(-back), SeekFrom::End(0)];
            let from = random.choice(from).unwrap();
            expected.extend(model.seek(from).unwrap().to_le_bytes());
            Box::pin(async move { file.seek(from).await.unwrap().to_le_bytes().into() })
        }
        _ => {
            model.get_mut().resize(len * 3, 0);
            Box::pin(
                async move { file.set_len(len as u64 * 3).await.map(|()| Vec::new()).unwrap() },
            )
        }
    };
    (step, expected)
}

#[test]
fn operations_that_overlap_give_what_they_would_give_one_by_one() {
    on_every_context(|ctx| {
        for seed in 0..rounds(3, 300) as u64 {
            let mut model = Cursor::new(pattern(300_000));
            let (scratch, mut random) =
                (Scratch::new(model.get_ref()), fastrand::Rng::with_seed(seed));
            let file = scratch.open(&ctx);
            for round in 0..12 {
                if random.u8(..4) == 0 {
                    scratch.evict();
                }
                let steps =
                    (0..random.usize(1..12)).map(|_| random_step(&file, &mut model, &mut random));
                let (steps, expected): (Vec<_>, Vec<_>) = steps.unzip();
                assert!(ctx.block_on(join_all(steps)) == expected, "seed {seed}, round {round}");
            }
            ctx.block_on(file.flush()).unwrap();
            assert!(scratch.contents() == *model.get_ref(), "seed {seed}");
        }
    });
}

#[test]
fn a_read_that_is_no_longer_polled_holds_up_no_read_or_write_for_ever() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"0123456789");
        let file = scratch.open(&ctx);
        let seek = started(file.seek(SeekFrom::End(-8)));
        let parked = started(file.read_exact(Vec::new(), 2));
        ctx.block_on(file.write_all("ab")).unwrap();
        assert_eq!(ctx.block_on(file.read_exact(Vec::new(), 2)).unwrap().1, b"45");
        assert_eq!(ctx.block_on(parked).unwrap().1, b"67");
        assert_eq!(ctx.block_on(seek).unwrap(), 2);
        assert_eq!(scratch.contents(), b"01ab456789");
    });
}

#[test]
fn a_read_that_names_its_count_reads_nothing_ahead() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"old old");
        let file = scratch.open(&ctx);
        assert_eq!(ctx.block_on(file.read_exact(Vec::new(), 4)).unwrap().1, b"old ");
        ctx.block_on(scratch.open(&ctx).write_all("new new")).unwrap();
        assert_eq!(ctx.block_on(file.read_some(Vec::new())).unwrap().1, b"new");
    });
}

#[test]
fn a_dropped_reader_leaves_the_position_after_its_last_line() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"one\ntwo\n");
        let file = scratch.open(&ctx);
        assert_eq!(ctx.block_on(file.reader().until(b'\n', 9)).unwrap(), Some(&b"one\n"[..]));
        ctx.block_on(file.write_all("TW")).unwrap();
        assert_eq!(scratch.contents(), b"one\nTWo\n");
    });
}

#[test]
fn a_copy_between_files_starts_at_both_positions_and_moves_them() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        for appends in [false, true] {
            let (from, to) = (Scratch::new(&bytes), Scratch::new(b""));
            let source = from.open(&ctx);
            let target = File::options().write(true).append(appends).open(&ctx, &to.path);
            let target = ctx.block_on(target).unwrap();
            ctx.block_on(source.seek(SeekFrom::Start(3))).unwrap();
            target.try_queue("head").unwrap();
            assert_eq!(ctx.block_on(otus::io::copy(&source, &target)).unwrap(), LARGE as u64 - 3);
            ctx.block_on(target.write_all("tail")).unwrap();
            assert_eq!(ctx.block_on(source.recv()).unwrap(), None);
            assert!(to.contents() == [b"head", &bytes[3..], b"tail"].concat());
        }
    });
}

#[test]
fn a_copy_between_files_that_is_stopped_at_any_time_can_be_resumed() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        for round in 0..9 {
            let (from, to) = (Scratch::new(&bytes), Scratch::new(b""));
            let (source, target) = (from.open(&ctx), to.open(&ctx));
            let copy = otus::io::copy(&source, &target);
            let delay = MS / 8 * round;
            let stopped: io::Result<_> = match round % 3 {
                0 => ctx.block_on(async { Ok(copy.await?) }.cancel_after(delay)),
                1 => ctx.block_on(async { Ok(otus::time::timeout(&ctx, delay, copy).await??) }),
                _ => {
                    let result = submitted(&*ctx, copy);
                    ctx.restart();
                    ctx.run_for(delay);
                    target.cancel();
                    ctx.restart();
                    ctx.run();
                    result.try_recv().unwrap().map_err(Into::into)
                }
            };
            assert!(
                stopped
                    .err()
                    .is_none_or(|it| is_cancelled(&it) || it.kind() == ErrorKind::TimedOut)
            );
            ctx.block_on(otus::io::copy(&source, &target)).unwrap();
            assert!(to.contents() == bytes, "round {round}");
        }
    });
}
