use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use otus::{AnyExecutor, Executor, Handle, Job, Strand, ThreadPool, sync, time};

use crate::fixtures::{Custom, Log, OnDrop, once, panic_of, run_on_threads};
use crate::support::{MS, on_every_backend, on_every_context, shared, tcp_pair, thread};

#[test]
fn only_its_own_handlers_are_inside_a_strand() {
    on_every_context(|ctx| {
        let (strand, other) = (Strand::new(ctx.handle()), Strand::new(ctx.handle()));
        let probe = || {
            let strand = strand.clone();
            move || strand.running_in_this_thread()
        };
        let tasks = [strand.call(probe()), ctx.call(probe()), other.call(probe())];
        assert_eq!(tasks.map(|task| ctx.block_on(task).unwrap()), [true, false, false]);
        assert!(!strand.running_in_this_thread());
        assert!(strand == strand.clone() && strand != other);
    });
}

#[test]
fn dispatch_is_inline_inside_the_strand_and_on_an_idle_one() {
    on_every_context(|ctx| {
        let (strand, log) = (Strand::new(ctx.handle()), Log::new());
        let (erased, inner) = (AnyExecutor::new(strand.clone()), log.clone());
        ctx.post(move || {
            let log = inner.clone();
            erased.dispatch(move || {
                strand.post(log.writer("posted"));
                strand.dispatch(log.writer("nested"));
                log.push("idle");
            });
            inner.push("returned");
        });
        ctx.run();
        assert_eq!(log.take(), ["nested", "idle", "returned", "posted"]);
    });
}

#[test]
fn dispatch_queues_from_outside_the_context_and_behind_queued_jobs() {
    on_every_context(|ctx| {
        let (strand, log) = (Strand::new(ctx.handle()), Log::new());
        let (same, inner) = (strand.clone(), log.clone());
        ctx.post(move || {
            same.dispatch(inner.writer("second"));
            inner.push("returned");
        });
        strand.dispatch(log.writer("first"));
        assert!(log.take().is_empty());
        ctx.run();
        assert_eq!(log.take(), ["returned", "first", "second"]);
    });
}

#[test]
fn blocking_handlers_take_turns_although_threads_are_free() {
    on_every_backend(|backend| {
        let (ctx, log) = (shared(backend), Log::new());
        let strand = Strand::new(ctx.handle());
        for number in 0..3 {
            let log = log.clone();
            strand.post(move || {
                log.push(number);
                // Long enough for the other thread to take over anything that it could.
                thread::sleep(5 * MS);
                log.push(number);
            });
        }
        run_on_threads(&ctx, 2);
        assert_eq!(log.take(), [0, 0, 1, 1, 2, 2]);
    });
}

#[test]
fn strands_do_not_hold_each_other_up() {
    once(|| {
        let pool = ThreadPool::new(2).unwrap();
        let (done, others) = mpsc::channel();
        let blocked = Strand::new(pool.handle()).call(move || others.iter().count());
        for _ in 0..500 {
            let done = done.clone();
            Strand::new(pool.handle()).post(move || done.send(()).unwrap());
        }
        drop(done);
        assert_eq!(blocked.wait().unwrap().unwrap(), 500);
    });
}

#[test]
fn every_route_into_a_strand_keeps_the_order() {
    const COUNT: u32 = 100_000;
    once(|| {
        let pool = ThreadPool::new(8).unwrap();
        let strand = Strand::new(pool.handle());
        let (erased, last) = (AnyExecutor::new(strand.clone()), strand.guard(0));
        let set = sync::Event::new();
        set.set();
        for number in 1..=COUNT {
            let step =
                move |last: &mut u32| assert_eq!(std::mem::replace(last, number), number - 1);
            let guarded = last.clone();
            let handler = move || guarded.with(step);
            match number % 9 {
                0 => strand.post(handler),
                1 => strand.dispatch(handler),
                2 => strand.defer(handler),
                3 => strand.execute(Job::new(handler)),
                4 => drop(strand.call(handler)),
                5 => strand.submit(set.wait(), move |_| handler()),
                6 => erased.dispatch(handler),
                7 => last.post(step),
                _ => drop(last.call(step)),
            }
        }
        assert_eq!(last.call(|last| *last).wait().unwrap().unwrap(), COUNT);
        pool.join().unwrap();
    });
}

#[test]
fn a_panic_leaves_the_other_handlers_to_the_next_run() {
    on_every_context(|ctx| {
        let (strand, log) = (Strand::new(ctx.handle()), Log::new());
        strand.post(|| panic!("first"));
        strand.post(log.writer(1));
        strand.post(|| panic!("last"));
        assert_eq!(panic_of(|| ctx.run()), "first");
        assert!(log.take().is_empty());
        assert_eq!(panic_of(|| ctx.run()), "last");
        strand.post(log.writer(2));
        ctx.run();
        assert_eq!(log.take(), [1, 2]);
    });
}

#[test]
fn dropping_the_context_drops_queued_handlers_unrun() {
    on_every_context(|ctx| {
        let (strand, log) = (Strand::new(ctx.handle()), Log::new());
        let post = |name| {
            // The handler keeps its own strand alive.
            let (held, ran) = ((log.on_drop(name), strand.clone()), log.writer("ran"));
            strand.post(move || (ran(), drop(held)).1);
        };
        post("first");
        post("second");
        let task = strand.call(|| ());
        let (same, late) = (strand.clone(), log.on_drop("posted by a destructor"));
        let reposts = OnDrop::new(move || same.post(move || drop(late)));
        strand.post(move || drop(reposts));
        drop(ctx);
        post("too late");
        assert_eq!(log.take(), ["first", "second", "posted by a destructor", "too late"]);
        assert!(task.wait().unwrap().unwrap_err().is_cancelled());
    });
}

#[test]
fn dropping_a_strand_cancels_nothing() {
    on_every_context(|ctx| {
        let log = Log::new();
        Strand::new(ctx.handle()).post(log.writer("ran"));
        ctx.run();
        assert_eq!(log.take(), ["ran"]);
    });
}

#[test]
fn stop_ends_a_batch() {
    on_every_context(|ctx| {
        let (strand, log, handle) = (Strand::new(ctx.handle()), Log::new(), ctx.handle());
        strand.post(move || handle.stop());
        strand.post(log.writer("ran"));
        ctx.run();
        assert!(log.take().is_empty());
        ctx.restart();
        ctx.run();
        assert_eq!(log.take(), ["ran"]);
    });
}

/// Posts itself for as long as `goes_on` says.
fn repost(strand: Strand, mut goes_on: impl FnMut() -> bool + Send + 'static) {
    strand.clone().post(move || {
        if goes_on() {
            repost(strand, goes_on);
        }
    });
}

#[test]
fn a_strand_that_is_never_idle_starves_no_timer() {
    on_every_context(|ctx| {
        let fired = Arc::new(AtomicBool::new(false));
        let seen = fired.clone();
        repost(Strand::new(ctx.handle()), move || !seen.load(Relaxed));
        ctx.block_on(time::sleep(&ctx, MS)).unwrap();
        assert!(!fired.swap(true, Relaxed));
        ctx.run();
    });
}

#[test]
fn every_step_of_a_task_or_an_operation_is_on_the_strand() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let strand = Strand::new(ctx.handle());
        let (steps, (near, far), handle) = (strand.guard(0), tcp_pair(&ctx), ctx.handle());
        let counted = steps.clone();
        strand.submit(far.read_exact(Vec::new(), 20), move |read| {
            counted.with(|steps| *steps += read.unwrap().0);
        });
        let counted = steps.clone();
        strand.spawn(async move {
            for _ in 0..20 {
                time::sleep(&handle, Duration::ZERO).await.unwrap();
                near.write_all("x").await.unwrap();
                counted.with(|steps| *steps += 1);
            }
        });
        run_on_threads(&ctx, 3);
        assert_eq!(ctx.block_on(steps.call(|steps| *steps)).unwrap().unwrap(), 40);
    });
}

#[test]
fn a_strand_over_a_strand_is_inside_both() {
    on_every_context(|ctx| {
        let outer = Strand::new(ctx.handle());
        let inner = Strand::new(outer.clone());
        assert_eq!(inner.executor().downcast_ref(), Some(&outer));
        assert_eq!(inner.executor().downcast_ref::<Handle>(), None);
        let (one, other) = (outer.guard(2), inner.guard(3));
        let product = other.call(move |other| one.with(|one| *one * *other));
        assert_eq!(ctx.block_on(product).unwrap(), 6);
    });
}

#[test]
fn executors_that_lie_or_run_inline_cannot_break_exclusion() {
    once(|| {
        let pool = ThreadPool::new(3).unwrap();
        let (liar, fickle) = (pool.handle(), pool.handle());
        let executors = [
            Custom::new(true, Job::run),
            Custom::new(false, Job::run),
            Custom::new(true, move |job| liar.execute(job)),
            Custom::new(
                true,
                move |job| if fastrand::bool() { job.run() } else { fickle.execute(job) },
            ),
        ];
        for executor in executors {
            let (strand, count) = (Strand::new(executor), Arc::new(AtomicUsize::new(0)));
            assert!(!strand.running_in_this_thread());
            let poster = || {
                for round in 0..2000 {
                    let count = count.clone();
                    // An overlap would lose a count.
                    let handler = move || {
                        let before = count.load(Relaxed);
                        (0..20).for_each(|_| std::hint::spin_loop());
                        count.store(before + 1, Relaxed);
                    };
                    if round % 2 == 0 { strand.post(handler) } else { strand.dispatch(handler) }
                }
            };
            thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(poster)));
            assert_eq!(strand.call(move || count.load(Relaxed)).wait().unwrap().unwrap(), 6000);
        }
    });
}

#[test]
fn a_long_chain_on_an_inline_executor_does_not_deepen_the_stack() {
    once(|| {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = count.clone();
        let strand = Strand::new(Custom::new(false, Job::run));
        repost(strand, move || counted.fetch_add(1, Relaxed) < 500_000);
        assert_eq!(count.load(Relaxed), 500_001);
    });
}

#[test]
fn an_executor_that_drops_a_job_or_panics_does_not_jam_the_strand() {
    once(|| {
        let (jobs, queued) = mpsc::channel();
        let (strand, log) =
            (Strand::new(Custom::new(true, move |job| jobs.send(job).unwrap())), Log::new());
        strand.post(log.writer("dropped"));
        let task = strand.call(log.writer("dropped"));
        drop(queued.try_recv().unwrap());
        assert!(task.wait().unwrap().unwrap_err().is_cancelled());
        strand.post(log.writer("queued"));
        queued.try_recv().unwrap().run();

        drop(queued);
        assert!(panic_of(|| strand.post(log.writer("refused"))).contains("SendError"));
        strand.dispatch(log.writer("dispatched"));
        assert_eq!(log.take(), ["queued", "dispatched"]);
    });
}

#[test]
fn handlers_queued_on_a_dropped_strand_go_unrun_with_their_context() {
    on_every_context(|ctx| {
        let (strand, held) = (Strand::new(ctx.handle()), Arc::new(AtomicBool::new(false)));
        for _ in 0..3 {
            let held = held.clone();
            strand.post(move || held.store(true, Relaxed));
        }
        drop(strand);
        assert_eq!(Arc::strong_count(&held), 4);
        drop(ctx);
        assert!(!Arc::into_inner(held).unwrap().into_inner());
    });
}
