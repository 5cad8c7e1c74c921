use std::cell::Cell;
use std::future::{self, poll_fn, ready};
use std::io::{self, ErrorKind, Write};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use otus::group::{self, TaskGroup};
use otus::{CancelToken, Executor, FutureExt, Strand, ThreadPool, is_cancelled, sync, time};

use crate::fixtures::{Log, once};
use crate::support::{FOREVER, MS, on_every_context, poll_once, started, submitted, with_peer};

#[test]
fn all_gives_results_by_position_and_their_order() {
    on_every_context(|ctx| {
        let members = (time::sleep(&ctx, MS), ready(Err::<(), _>("failed")), ready('c'));
        let finished = ctx.block_on(group::all(members));
        assert_eq!((finished.order(), finished.decided_by()), (&[1, 2, 0][..], None));
        assert!(matches!(finished.results(), (Ok(()), Err("failed"), 'c')));
    });
}

#[test]
fn the_loser_hands_back_its_buffer_and_its_count() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"abc").unwrap();
        let buffer = ctx.block_on(stream.read_exact(Vec::new(), 3)).unwrap().1;
        let race = group::first((stream.read_exact(buffer, 9), time::sleep(&ctx, MS)));
        let finished = submitted(&*ctx, race);
        ctx.run();
        let finished = finished.try_recv().unwrap();
        assert_eq!((finished.order(), finished.decided_by()), (&[1, 0][..], Some(1)));
        let lost = finished.into_results().0.unwrap_err();
        assert!(is_cancelled(&lost) && lost.transferred() == 0);
        assert_eq!(lost.into_buffer(), b"abc");
    });
}

#[test]
fn a_cancel_that_reaches_one_member_ends_the_group_once() {
    on_every_context(|ctx| {
        let (token, nap) = (CancelToken::new(), || time::sleep(&ctx, FOREVER));
        let finished = submitted(&*ctx, group::first((nap(), nap().with_cancel(&token))));
        ctx.poll();
        token.cancel();
        ctx.run();
        let [finished] = &Vec::from_iter(finished)[..] else { panic!("not exactly once") };
        let (Err(left), Err(right)) = finished.results() else { panic!("one succeeded") };
        assert!(finished.order() == [1, 0] && is_cancelled(left) && is_cancelled(right));
    });
}

#[test]
fn a_scope_around_a_group_reaches_every_member() {
    on_every_context(|ctx| {
        for count in [2, 50] {
            let naps = Vec::from_iter((0..count).map(|_| time::sleep(&ctx, FOREVER)));
            let results = ctx.block_on(group::all(naps).cancel_after(MS)).into_results();
            let kinds = Vec::from_iter(results.into_iter().map(|nap| nap.unwrap_err().kind()));
            assert_eq!(kinds, vec![ErrorKind::TimedOut; count]);
        }
    });
}

#[test]
fn a_failure_cancels_a_sibling_that_would_loop_for_ever() {
    on_every_context(|ctx| {
        let endless = async || -> io::Result<()> {
            loop {
                time::sleep(&ctx, Duration::ZERO).await?;
            }
        };
        let failing =
            async { time::sleep(&ctx, MS).await.and(Err::<(), _>(io::Error::other("no"))) };
        let finished = ctx.block_on(group::all_ok((endless(), ready(io::Result::Ok(1)), failing)));
        assert_eq!((finished.order(), finished.decided_by()), (&[1, 2, 0][..], Some(2)));

        let finished = ctx.block_on(group::all_ok([1, 2].map(|value| ctx.call(move || value))));
        assert_eq!(finished.decided_by(), None);
        assert_eq!(finished.into_results().map(Result::unwrap), [1, 2]);
    });
}

#[test]
fn first_ok_passes_over_failures_and_the_leftmost_wins_a_tie() {
    let decided_by = |results: Vec<Result<(), ()>>| {
        let member = |result: Result<(), ()>| ready(result.map_err(|()| io::Error::other("no")));
        let mut race = group::first_ok(Vec::from_iter(results.into_iter().map(member)));
        poll_once(&mut race).map(|finished| finished.decided_by())
    };
    assert_eq!(decided_by(vec![Err(()), Ok(()), Ok(())]), Poll::Ready(Some(1)));
    assert_eq!(decided_by(vec![Err(()); 20]), Poll::Ready(None));
    assert_eq!(decided_by(Vec::new()), Poll::Ready(None));

    for count in [3, 30] {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| sync::oneshot()).unzip();
        let mut race = started(group::first_ok(receivers));
        senders.into_iter().skip(1).rev().for_each(|sender| sender.send(()).unwrap());
        let Poll::Ready(finished) = poll_once(&mut race) else { panic!("undecided") };
        assert_eq!(finished.decided_by(), Some(1));
        // The losers had their messages already, and say so.
        assert_eq!(finished.results().iter().filter(|result| result.is_ok()).count(), count - 1);
    }
}

#[test]
fn a_wake_in_a_large_group_polls_one_member() {
    const COUNT: usize = 1000;
    let polls = &Cell::new(0);
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..COUNT).map(|_| sync::oneshot()).unzip();
    let counted = receivers.into_iter().map(|mut receiver| {
        poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            Pin::new(&mut receiver).poll(cx)
        })
    });
    let mut all = started(group::all(Vec::from_iter(counted)));
    for (index, sender) in senders.into_iter().enumerate() {
        sender.send(()).unwrap();
        assert_eq!(poll_once(&mut all).is_ready(), index == COUNT - 1);
    }
    assert_eq!(polls.get(), 2 * COUNT);
}

#[test]
fn racing_on_four_threads_ends_each_member_once() {
    const ROUNDS: usize = 12_500;
    once(|| {
        let pool = ThreadPool::new(4).unwrap();
        let racers = [(); 8].map(|()| {
            let pool = pool.handle();
            pool.clone().spawn(async move {
                for round in 0..ROUNDS {
                    let race = (time::sleep(&pool, Duration::ZERO), pool.call(move || round));
                    let finished = group::first(race).await;
                    assert!(matches!(finished.order(), [0, 1] | [1, 0]));
                    let timer_won = finished.decided_by() == Some(0);
                    let (slept, called) = finished.into_results();
                    assert!(
                        called.map_or_else(|it| timer_won && it.is_interrupted(), |it| it == round)
                    );
                    assert!(slept.err().is_none_or(|error| !timer_won && is_cancelled(&error)));
                }
            })
        });
        racers.into_iter().for_each(|racer| racer.wait().unwrap().unwrap());
    });
}

#[test]
fn a_task_group_joins_in_spawn_order_and_keeps_panics_apart() {
    on_every_context(|ctx| {
        let (mut tasks, (sender, receiver)) = (TaskGroup::new(), sync::oneshot());
        tasks.spawn(&*ctx, async { receiver.await.unwrap() });
        tasks.spawn(&Strand::new(ctx.handle()), async { panic!("a child") });
        tasks.spawn(&*ctx, async { 3 });
        ctx.poll();
        // A join that is given up loses nothing.
        drop(started(Box::pin(tasks.join())));
        assert_eq!(tasks.len(), 3);
        sender.send(1).unwrap();
        let results = ctx.block_on(tasks.join()).into_iter().map(Result::ok);
        assert_eq!(Vec::from_iter(results), [Some(1), None, Some(3)]);
        assert!(tasks.is_empty());
    });
}

#[test]
fn join_next_gives_each_result_as_it_comes() {
    on_every_context(|ctx| {
        let mut tasks = TaskGroup::new();
        tasks.spawn(&*ctx, future::pending());
        tasks.spawn(&*ctx, ready(2));
        assert_eq!(ctx.block_on(tasks.join_next()).unwrap().unwrap(), 2);
        tasks.abort();
        assert!(ctx.block_on(tasks.join_next()).unwrap().unwrap_err().is_cancelled());
        assert!(ctx.block_on(tasks.join_next()).is_none());
    });
}

#[test]
fn a_scope_around_join_cancels_the_children_and_waits_for_their_clean_up() {
    on_every_context(|ctx| {
        let mut tasks = TaskGroup::new();
        for _ in 0..3 {
            let handle = ctx.handle();
            tasks.spawn(&*ctx, async move {
                let error = time::sleep(&handle, FOREVER).await.unwrap_err();
                time::sleep(&handle, MS).shield().await.unwrap();
                is_cancelled(&error)
            });
        }
        let results = ctx.block_on(tasks.join().cancel_after(MS));
        assert_eq!(Vec::from_iter(results.into_iter().map(Result::unwrap)), [true; 3]);
    });
}

#[test]
fn dropping_a_task_group_drops_its_children() {
    on_every_context(|ctx| {
        let (mut tasks, log) = (TaskGroup::new(), Log::new());
        let held = log.on_drop("dropped");
        tasks.spawn(&*ctx, async move { (future::pending::<()>().await, drop(held)) });
        ctx.poll();
        drop(tasks);
        ctx.run();
        assert_eq!(log.take(), ["dropped"]);
    });
}

#[test]
fn a_scope_reaches_the_members_of_a_group_that_was_started_outside_it() {
    on_every_context(|ctx| {
        for count in [2, 20] {
            let naps =
                || group::all((0..count).map(|_| time::sleep(&ctx, FOREVER)).collect::<Vec<_>>());
            let late = ctx.block_on(started(naps()).cancel_after(MS)).into_results();
            assert!(late.into_iter().all(|nap| nap.unwrap_err().kind() == ErrorKind::TimedOut));

            let (mut group, [first, second]) = (naps(), [(); 2].map(|()| CancelToken::new()));
            drop(started((&mut group).with_cancel(&first)));
            second.cancel();
            let cancelled = ctx.block_on(group.with_cancel(&second)).into_results();
            assert!(cancelled.into_iter().all(|nap| is_cancelled(&nap.unwrap_err())));
        }
    });
}
