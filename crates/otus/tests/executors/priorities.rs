//! Higher priorities go first, lower ones still run, and a job keeps its priority.

use std::future::{pending, poll_fn};
use std::io::{Read, Write};
use std::iter;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::{Duration, Instant};

use otus::Priority::{self, High, Low, Normal};
use otus::{
    AnyExecutor, ContextSet, Executor, FutureExt, Handle, LocalContext, Strand, ThreadPool, time,
};

use crate::fixtures::*;
use crate::support::*;

const RISING: [Priority; 3] = [Low, Normal, High];
const FALLING: [Priority; 3] = [High, Normal, Low];
const BACKLOG: usize = 2000;

fn post_rising(handle: &Handle, log: &Log<Priority>) {
    RISING.into_iter().for_each(|level| handle.with_priority(level).post(log.writer(level)));
}

async fn requeue() {
    let mut is_first = true;
    poll_fn(|cx| {
        if !std::mem::take(&mut is_first) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Queues normal jobs of at least 20 µs, and gives the count of those that have run. After 50 of
/// them it calls `event`, and once `measured` has a value the rest take no time.
fn backlog(
    handle: &Handle,
    measured: &Arc<AtomicUsize>,
    event: impl FnOnce() + Send + 'static,
) -> Arc<AtomicUsize> {
    let (ran, mut event) = (Arc::new(AtomicUsize::new(0)), Some(event));
    for number in 0..50 + BACKLOG {
        let (ran, measured, event) =
            (ran.clone(), measured.clone(), event.take_if(|_| number == 50));
        handle.post(move || {
            event.into_iter().for_each(|event| event());
            let until = Instant::now() + Duration::from_micros(20);
            while measured.load(SeqCst) == usize::MAX && Instant::now() < until {}
            ran.fetch_add((number >= 50).into(), SeqCst);
        });
    }
    ran
}

fn unmeasured() -> Arc<AtomicUsize> {
    Arc::new(AtomicUsize::new(usize::MAX))
}

#[test]
fn higher_jobs_go_first_and_each_level_keeps_its_order() {
    on_every_context(|ctx| {
        let (log, handle) = (Log::new(), ctx.handle());
        let writer = log.clone();
        let post_all = move || {
            for (number, level) in (0..3).flat_map(|number| RISING.map(|level| (number, level))) {
                handle.with_priority(level).post(writer.writer((level, number)));
            }
        };
        let expected = FALLING.map(|level| [(level, 0), (level, 1), (level, 2)]).concat();
        post_all();
        assert_eq!(ctx.counters().queued_jobs, 9);
        assert_eq!((ctx.run(), log.take()), (9, expected.clone()));
        ctx.restart();
        ctx.post(post_all);
        assert_eq!((ctx.run(), log.take()), (10, expected));
    });
}

#[test]
fn a_plain_handle_is_normal() {
    on_every_context(|ctx| {
        let (log, normal) = (Log::new(), ctx.with_priority(Normal));
        ctx.post(log.writer(0));
        normal.post(log.writer(1));
        ctx.post(log.writer(2));
        ctx.run();
        assert_eq!(log.take(), [0, 1, 2]);
        assert_eq!((normal.priority(), normal.handle()), (Normal, ctx.handle()));
        assert_eq!(normal, ctx.with_priority(Normal));
        assert_ne!(normal, ctx.with_priority(High));
    });
}

#[test]
fn a_lower_level_gets_a_job_in_after_every_sixteen() {
    on_every_context(|ctx| {
        for levels in [&[High, Normal][..], &[High, Low], &[Normal, Low], &FALLING] {
            // One job at a time, the queue is handed over and taken again in between.
            for run in [Ctx::run_one, Ctx::poll_one, |ctx: &Ctx| ctx.run_for(PATIENCE)] {
                let (ctx, log) = (ctx.sibling(), Log::new());
                for &level in levels {
                    let (log, handle) = (log.clone(), ctx.handle());
                    ctx.with_priority(level).spawn(async move {
                        while handle.counters().jobs < 17 * 17 {
                            log.push(level);
                            requeue().await;
                        }
                        log.push(level);
                    });
                }
                while run(&ctx) > 0 {}
                let mut cycle = vec![levels[levels.len() - 1]];
                for &level in levels.iter().rev().skip(1) {
                    let round = |&lower| iter::repeat_n(level, 16).chain([lower]);
                    cycle = cycle.iter().flat_map(round).collect();
                }
                let expected: Vec<_> = cycle.into_iter().cycle().take(17 * 17).collect();
                assert_eq!(log.take()[..17 * 17], expected, "{levels:?}");
            }
        }
    });
}

#[test]
fn tasks_handlers_and_strands_keep_their_priority_each_time_they_are_woken() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let log = Log::new();
        for level in RISING {
            let executor = ctx.with_priority(level);
            let strand = Strand::new(executor.clone());
            for executor in [AnyExecutor::new(executor), AnyExecutor::new(strand)] {
                let (handle, task_log) = (ctx.handle(), log.clone());
                executor.spawn(async move {
                    for _ in 0..3 {
                        time::sleep(&handle, MS).await.unwrap();
                        task_log.push(level);
                    }
                });
                let write = log.writer(level);
                executor.submit(time::sleep(&ctx, 2 * MS), |_| write());
            }
        }
        ctx.poll();
        for each in [2, 4, 2] {
            time::advance(&ctx, MS).unwrap();
            ctx.poll();
            assert_eq!(log.take(), FALLING.map(|level| vec![level; each]).concat());
        }
    });
}

#[test]
fn a_task_that_another_thread_wakes_keeps_its_priority() {
    on_every_context(|ctx| {
        let log = Log::new();
        let senders = RISING.map(|level| {
            let ((sender, receiver), write) = (otus::sync::oneshot(), log.writer(level));
            ctx.with_priority(level).submit(receiver, |_| write());
            sender
        });
        let wake = || senders.into_iter().for_each(|sender| sender.send(()).unwrap());
        thread::spawn(wake).join().unwrap();
        ctx.run();
        assert_eq!(log.take(), FALLING);
    });
}

#[test]
fn a_local_task_keeps_its_priority() {
    on_every_backend(|backend| {
        let (ctx, log) = (LocalContext::builder().backend(backend).build().unwrap(), Log::new());
        for level in RISING {
            let log = Rc::new(log.clone());
            ctx.spawn_local_with_priority(level, async move {
                log.push(level);
                requeue().await;
                log.push(level);
                pending::<()>().await;
            });
        }
        ctx.poll().unwrap();
        assert_eq!(log.take(), [High, High, Normal, Normal, Low, Low]);
        let held = Rc::new(());
        let inner = held.clone();
        ctx.spawn_local_with_priority(Low, async move { drop(inner) });
        drop(ctx);
        assert_eq!(Rc::strong_count(&held), 1);
    });
}

#[test]
fn a_high_echo_waits_for_a_twentieth_of_the_jobs_that_a_normal_one_does() {
    on_every_context(|ctx| {
        let jobs_before_echo = |level| {
            let ((stream, mut peer), measured) = (with_peer(&ctx), unmeasured());
            let (mut writer, (sender, counter)) = (peer.try_clone().unwrap(), mpsc::channel());
            let result = measured.clone();
            ctx.restart();
            ctx.with_priority(level).spawn(async move {
                let chunk = stream.recv().await.unwrap().unwrap();
                stream.write_all(chunk).await.unwrap();
                let ran: Arc<AtomicUsize> = counter.recv().unwrap();
                result.store(ran.load(SeqCst), SeqCst);
            });
            ctx.poll();
            let ping = move || writer.write_all(b"ping").unwrap();
            sender.send(backlog(&ctx, &measured, ping)).unwrap();
            ctx.run();
            let mut reply = [0; 4];
            peer.read_exact(&mut reply).unwrap();
            assert_eq!(&reply, b"ping");
            measured.load(SeqCst)
        };
        assert_eq!(jobs_before_echo(Normal), BACKLOG);
        // The system's own delay in delivering the message is not the scheduler's.
        let high = (0..3).map(|_| jobs_before_echo(High)).min().unwrap();
        assert!(high <= BACKLOG / 20, "{high}");
    });
}

#[test]
fn a_high_timer_and_a_high_post_from_outside_wait_for_few_jobs() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let jobs_before = |is_timer| {
            let (urgent, measured) = (ctx.with_priority(High), unmeasured());
            let (sender, counter) = mpsc::channel::<Arc<AtomicUsize>>();
            let result = measured.clone();
            let measure = move || result.store(counter.recv().unwrap().load(SeqCst), SeqCst);
            let ran = if is_timer {
                urgent.submit(time::sleep(&ctx, MS), move |_| measure());
                let handle = ctx.handle();
                backlog(&ctx, &measured, move || time::advance(&handle, MS).unwrap())
            } else {
                let urgent = urgent.clone();
                let post = move || urgent.post(measure);
                backlog(&ctx, &measured, || thread::spawn(post).join().unwrap())
            };
            sender.send(ran).unwrap();
            ctx.restart();
            ctx.run();
            measured.load(SeqCst)
        };
        for is_timer in [true, false] {
            // A batch may last as long as the look at I/O before it, which the system can preempt.
            let jobs = (0..3).map(|_| jobs_before(is_timer)).min().unwrap();
            assert!(jobs <= 16, "{jobs}");
        }
    });
}

#[test]
fn the_future_of_block_on_does_not_wait_behind_low_jobs() {
    on_every_context(|ctx| {
        let (log, low) = (Log::new(), ctx.with_priority(Low));
        (0..BACKLOG).for_each(|_| low.post(log.writer(())));
        ctx.block_on(requeue());
        assert!(log.take().len() <= 1);
    });
}

#[test]
fn pools_and_sets_have_priorities() {
    on_every_backend(|backend| {
        let pool = ThreadPool::builder().backend(backend).threads(1).build().unwrap();
        let set = ContextSet::builder().backend(backend).threads(1).build().unwrap();
        let logs = [pool.handle(), set.next_handle().clone()].map(|handle| {
            let (log, inner) = (Log::new(), handle.clone());
            let writer = log.clone();
            handle.post(move || post_rising(&inner, &writer));
            log
        });
        pool.join().and(set.join()).unwrap();
        assert_eq!(logs.map(|log| log.take()), [FALLING; 2]);
    });
}

#[test]
fn jobs_that_are_taken_from_a_blocked_thread_keep_their_priority() {
    on_every_backend(|backend| {
        let (ctx, log) = (shared(backend), Log::new());
        let (handle, writer) = (ctx.handle(), log.clone());
        let (posted, all_posted) = mpsc::channel();
        ctx.post(move || {
            let (release, released) = mpsc::channel();
            post_rising(&handle, &writer);
            post_rising(&handle, &writer);
            handle.with_priority(Low).post(move || release.send(()).unwrap());
            posted.send(()).unwrap();
            released.recv().unwrap();
        });
        thread::scope(|threads| {
            threads.spawn(|| ctx.run().unwrap());
            all_posted.recv().unwrap();
            ctx.run().unwrap();
        });
        assert_eq!(log.take(), [High, High, Normal, Normal, Low, Low]);
    });
}

#[test]
fn jobs_keep_their_priority_across_a_blocking_call() {
    on_every_context(|ctx| {
        let (handle, log) = (ctx.handle(), Log::new());
        let writer = log.clone();
        ctx.post(move || {
            post_rising(&handle, &writer);
            handle.wait_for(time::sleep(&handle, MS)).unwrap().unwrap();
            post_rising(&handle, &writer);
        });
        ctx.run();
        assert_eq!(log.take(), [High, High, Normal, Normal, Low, Low]);
    });
}

#[test]
fn cancels_reach_tasks_and_operations_at_their_priority() {
    on_every_context(|ctx| {
        let (log, token) = (Log::new(), otus::CancelToken::new());
        let tasks = RISING.map(|level| {
            let (executor, guard) = (ctx.with_priority(level), log.on_drop(level));
            let write = log.writer(level);
            executor.submit(time::sleep(&ctx, FOREVER).with_cancel(&token), |result| {
                assert!(otus::is_cancelled(&result.unwrap_err()));
                write();
            });
            executor.spawn(async move { (pending::<()>().await, drop(guard)) })
        });
        ctx.poll();
        token.cancel();
        tasks.iter().for_each(otus::Task::cancel);
        ctx.run();
        assert_eq!(log.take(), [High, High, Normal, Normal, Low, Low]);
        assert!(tasks.into_iter().all(|task| task.wait().unwrap().unwrap_err().is_cancelled()));
    });
}

#[test]
fn dropping_the_context_drops_the_jobs_and_tasks_of_every_priority() {
    on_every_context(|ctx| {
        let (log, executors) = (Log::new(), RISING.map(|level| ctx.with_priority(level)));
        let post_all = || {
            for executor in &executors {
                let guard = log.on_drop(executor.priority());
                executor.post(move || unreachable!("{:p}", &guard));
            }
        };
        let tasks = executors.each_ref().map(|executor| executor.spawn(pending::<()>()));
        ctx.poll();
        post_all();
        drop(ctx);
        assert_eq!(log.take(), FALLING);
        assert!(tasks.into_iter().all(|task| task.wait().unwrap().unwrap_err().is_cancelled()));
        post_all();
        assert_eq!(log.take(), RISING);
    });
}
