//! Calls that must come after the writes before them.

use otus::fs::{self, File};

use crate::scratch::*;
use crate::support::*;

#[test]
fn every_call_on_a_path_follows_the_writes_that_were_queued_before_it() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let (path, other) = (&scratch.path, &scratch.path.with_extension("other"));
        for call in 0..5 {
            let len = ctx.block_on(async {
                let file = File::create(&ctx, path).await?;
                for _ in 0..100 {
                    file.queue_slice(&[b'x'; 1000]).await?;
                }
                drop(file);
                std::io::Result::Ok(match call {
                    0 => fs::stat(&ctx, path).await?.len(),
                    1 => fs::read(&ctx, path).await?.len() as u64,
                    2 => File::open(&ctx, path).await?.stat().await?.len(),
                    3 => {
                        fs::copy(&ctx, path, other).await?;
                        fs::stat(&ctx, other).await?.len()
                    }
                    _ => {
                        fs::rename(&ctx, path, &scratch.path).await?;
                        scratch.contents().len() as u64
                    }
                })
            });
            assert_eq!(len.unwrap(), 100_000, "call {call}");
        }
    });
}

#[test]
fn a_call_on_a_path_does_not_wait_for_later_writes() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        file.try_queue("first").unwrap();
        let stat = submitted(&*ctx, fs::stat(&ctx, &scratch.path));
        let stat = ctx.block_on(async {
            loop {
                file.queue(vec![0; 10_000]).await.unwrap();
                if let Ok(stat) = stat.try_recv() {
                    return stat.unwrap();
                }
            }
        });
        assert!(stat.len() >= 5);
    });
}

#[test]
fn a_sync_and_a_flush_wait_for_the_positioned_writes_that_began_before_them() {
    on_every_context(|ctx| {
        let bytes = pattern(3 * LARGE);
        for syncs in [false, true] {
            let scratch = Scratch::new(b"");
            let file = scratch.open(&ctx);
            let _write = started(file.write_all_at(bytes.clone(), 0));
            if syncs { ctx.block_on(file.sync_data()) } else { ctx.block_on(file.flush()) }
                .unwrap();
            assert!(scratch.contents() == bytes);
        }
    });
}

#[test]
fn a_positioned_write_that_was_dropped_never_lands_on_top_of_a_later_one() {
    /// It takes several calls, of which the later ones are made after the drop.
    const LONG: usize = 4 << 20;
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        for _ in 0..10 {
            ctx.block_on(file.set_len(0)).unwrap();
            let stale = started(file.write_all_at(vec![b'x'; LONG], 0));
            // A write that has not begun would only be withdrawn.
            while ctx.block_on(fs::stat(&ctx, &scratch.path)).unwrap().len() == 0 {
                ctx.poll_one();
                ctx.restart();
            }
            drop(stale);
            drop(started(file.write_all_at("gone", 0)));
            ctx.block_on(file.write_all_at("new", LONG as u64 - 3)).unwrap();
            ctx.block_on(file.flush()).unwrap();
            assert!(scratch.contents().ends_with(b"new"));
        }
    });
}

#[test]
fn positioned_reads_and_writes_follow_the_records_that_were_queued_before_them() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"stale");
        let file = scratch.open(&ctx);
        ctx.block_on(async {
            file.queue("????").await.unwrap();
            assert_eq!(file.read_exact_at(Vec::new(), 5, 0).await.unwrap().1, b"????e");
            file.queue("????body").await.unwrap();
            // One that is given up while it waits must free no other too soon.
            drop(started(file.read_some_at(Vec::new(), 0)));
            let header = started(file.write_all_at("size", 4));
            file.flush().await.unwrap();
            assert_eq!(scratch.contents(), b"????sizebody");
            header.await.unwrap();
        });
    });
}

#[test]
fn a_positioned_write_fails_in_place_of_the_queued_record_that_it_waited_for() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        ctx.block_on(async {
            file.seek(std::io::SeekFrom::Start(i64::MAX as u64 - 1)).await.unwrap();
            file.queue("a body that no file has room for").await.unwrap();
            assert_eq!(file.write_all_at("header", 0).await.unwrap_err().transferred(), 0);
            file.flush().await.unwrap();
        });
        assert_eq!(scratch.contents(), b"");
    });
}
