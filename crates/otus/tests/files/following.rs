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
