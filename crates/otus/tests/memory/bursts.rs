//! Tasks that are spawned faster than they run, and what they leave behind.

use std::hint::black_box;
use std::{ptr, thread};

use otus::{Executor, Handle, Task, fs, group, sync, time};

use crate::allocator::LIVE_BYTES;
use crate::support::*;
use crate::tools::{Counter, yield_now};

const BURST: usize = 20_000;

fn keeping<const BYTES: usize>(io: &Handle, value: u8) -> Task<bool> {
    let kept = [value; BYTES];
    io.spawn(async move {
        yield_now().await;
        black_box(&kept).iter().all(|&byte| byte == value)
    })
}

fn aligned(io: &Handle) -> Task<bool> {
    #[repr(align(32))]
    struct Wide(u8);
    let kept = Wide(7);
    io.spawn(async move {
        let kept = &kept;
        yield_now().await;
        black_box(ptr::from_ref(kept)).is_aligned() && kept.0 == 7
    })
}

#[test]
fn tasks_of_any_size_and_alignment_keep_their_state_in_a_burst() {
    on_every_context(|ctx| {
        let spawn = |number: usize| match number % 7 {
            0 => aligned(&ctx),
            1 | 2 => keeping::<1>(&ctx, number as u8),
            3 => keeping::<43>(&ctx, number as u8),
            4 | 5 => keeping::<200>(&ctx, number as u8),
            _ => keeping::<3000>(&ctx, number as u8),
        };
        ctx.block_on(async {
            for task in (0..BURST).map(spawn).collect::<Vec<_>>() {
                assert!(task.await.unwrap());
            }
        });
    });
}

#[test]
fn the_tables_of_tasks_and_timers_shrink_after_a_burst() {
    on_every_context(|ctx| {
        let before = LIVE_BYTES.get();
        ctx.block_on(async {
            let event = sync::Event::new();
            let wait = |event: sync::Event| async move { event.wait().await };
            let tasks = Vec::from_iter((0..5 * BURST).map(|_| ctx.spawn(wait(event.clone()))));
            _ = group::all(Vec::from_iter((0..BURST).map(|_| time::sleep(&ctx, MS)))).await;
            event.set();
            for task in tasks {
                _ = task.await.unwrap();
            }
        });
        while LIVE_BYTES.get() - before > 768 * 1024 {
            ctx.block_on(time::sleep(&ctx, 20 * MS)).unwrap();
        }
    });
}

#[test]
fn a_file_that_stays_open_keeps_nothing_of_a_burst_of_queued_writes() {
    on_every_context(|ctx| {
        let file = fs::File::from_std(&ctx, tempfile::tempfile().unwrap()).unwrap();
        let before = LIVE_BYTES.get();
        ctx.block_on(async {
            _ = group::all(Vec::from_iter((0..4 * BURST).map(|_| file.queue(vec![0; 100])))).await;
            file.flush().await.unwrap();
        });
        while LIVE_BYTES.get() - before > 512 * 1024 {
            ctx.block_on(time::sleep(&ctx, 20 * MS)).unwrap();
        }
    });
}

#[test]
fn results_of_a_burst_can_be_taken_on_any_thread_after_the_context_is_gone() {
    on_every_context(|ctx| {
        let (drops, mut shares) = (Counter::default(), [vec![], vec![], vec![]]);
        ctx.block_on(async {
            for number in 0..BURST {
                let held = drops.on_drop();
                shares[number % 3].push((number, ctx.spawn(async move { (number, held) })));
            }
        });
        ctx.run();
        drop(ctx);
        thread::scope(|threads| {
            for share in shares {
                threads.spawn(|| {
                    for (number, task) in share {
                        assert_eq!(task.wait().unwrap().unwrap().0, number);
                    }
                });
            }
        });
        assert_eq!(drops.get(), BURST);
    });
}
