//! Tasks that are spawned faster than they run, and so share their memory.

use std::future::pending;
use std::hint::black_box;
use std::{ptr, thread};

use otus::{Executor, Handle, Task};

use crate::allocator::{ALLOCATIONS, LIVE_BYTES};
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
fn a_burst_shares_its_allocations_and_gives_them_back() {
    on_every_context(|first| {
        let before = LIVE_BYTES.get();
        let ctx = first.sibling();
        ctx.block_on(async {
            let before = ALLOCATIONS.get();
            (0..BURST).for_each(|_| drop(ctx.spawn(async {})));
            assert!(ALLOCATIONS.get() - before < BURST / 8);
        });
        // The rest are dropped unrun.
        (0..BURST / 2).for_each(|_| assert_eq!(ctx.run_one(), 1));
        drop(ctx);
        assert_eq!(LIVE_BYTES.get(), before);
    });
}

#[test]
fn a_task_that_outlives_its_burst_keeps_at_most_two_kibibytes() {
    const SURVIVORS: usize = 20;
    on_every_context(|ctx| {
        let mut survivors = Vec::with_capacity(SURVIVORS);
        ctx.block_on(async {
            for _ in 0..SURVIVORS {
                (0..BURST / SURVIVORS).for_each(|_| drop(ctx.spawn(async {})));
                survivors.push(ctx.spawn(pending::<()>()));
            }
        });
        ctx.poll();
        let before = LIVE_BYTES.get();
        survivors.drain(..).for_each(|task| task.cancel());
        ctx.run();
        assert!((1..=2048 * SURVIVORS as isize).contains(&(before - LIVE_BYTES.get())));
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
