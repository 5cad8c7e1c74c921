//! Waits that compose: races, cancellable futures, nested deadlines and composed operations.

use std::future::{pending, ready};
use std::io::{self, ErrorKind};
use std::task::Poll;
use std::time::{Duration, Instant};

use otus::group::{self, Winner};
use otus::scope::Timed;
use otus::sync::{Event, channel};
use otus::time::{self, Timer};
use otus::{CancelReason, CancelToken, Executor, FutureExt, Strand, cancel_reason, compose};

use crate::fixtures::{Log, foreign_block_on, once};
use crate::support::*;

fn pass(ctx: &Ctx, time: Duration) {
    time::advance(ctx, time).unwrap();
    ctx.restart();
    ctx.poll();
}

#[test]
fn a_race_has_one_winner_and_its_losers_take_nothing() {
    on_every_context(|ctx| {
        let (sender, receiver) = channel(2);
        [1, 2].into_iter().for_each(|number| sender.try_send(number).unwrap());
        match ctx.block_on(group::race((pending::<()>(), receiver.recv(), receiver.recv()))) {
            Winner::Second(message) => assert_eq!(message.unwrap(), Some(1)),
            Winner::First(()) | Winner::Third(_) => panic!("the leftmost wins a tie"),
        }
        assert_eq!(receiver.try_recv().unwrap(), Some(2));

        let (near, far) = tcp_pair(&ctx);
        let mut race = started(group::race((time::sleep(&ctx, MS), near.recv())));
        assert!(matches!(ctx.block_on(&mut race), Winner::First(Ok(()))));
        ctx.block_on(far.write_all("late")).unwrap();
        assert_eq!(&*ctx.block_on(near.recv()).unwrap().unwrap(), b"late");
    });
}

#[test]
fn a_race_of_a_list_gives_the_position_and_an_empty_one_ends_at_once() {
    on_every_context(|ctx| {
        for count in [1, 3, 100] {
            let events: Vec<_> = (0..count).map(|_| Event::new()).collect();
            let race =
                submitted(&*ctx, group::race(Vec::from_iter(events.iter().map(Event::wait))));
            events[count / 2..].iter().rev().for_each(Event::set);
            ctx.restart();
            ctx.run();
            assert!(matches!(race.try_recv(), Ok(Some((index, Ok(())))) if index == count / 2));
        }
        assert!(ctx.block_on(group::race(Vec::<time::Sleep>::new())).is_none());
    });
}

#[test]
fn a_race_obeys_scopes_and_drops_its_members_when_it_ends_or_is_dropped() {
    on_every_context(|ctx| {
        let log = Log::new();
        let member = |name| {
            let guard = log.on_drop(name);
            async move { (pending::<()>().await, guard) }
        };
        let loser = async { drop(member("loser").await) };
        let mut race = Box::pin(group::race((loser, Event::new().wait())).cancel_after(MS));
        let Winner::Second(Err(error)) = ctx.block_on(&mut race) else { panic!("not cancelled") };
        assert_eq!((error.kind(), log.take()), (ErrorKind::TimedOut, vec!["loser"]));
        drop(started(group::race((member("a"), member("b")))));
        assert_eq!(log.take(), ["a", "b"]);
    });
}

#[test]
fn a_cancellable_future_ends_with_its_scope_and_a_borrowed_one_is_kept() {
    on_every_context(|ctx| {
        let event = Event::new();
        let mut task = ctx.spawn(event.wait());
        let late = ctx.block_on((&mut task).cancellable().cancel_after(MS));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        let group = group::first(((&mut task).cancellable(), time::sleep(&ctx, MS)));
        let (lost, _) = ctx.block_on(group).into_results();
        assert_eq!(cancel_reason(&lost.unwrap_err()), Some(CancelReason::Scope));
        event.set();
        ctx.block_on(task.cancellable().cancel_after(FOREVER)).unwrap().unwrap().unwrap();
    });
}

#[test]
fn a_cancel_drops_a_cancellable_future_unless_it_has_succeeded() {
    once(|| {
        let (token, log, (sender, receiver)) = (CancelToken::new(), Log::new(), channel(1));
        let (guard, never) = (log.on_drop("dropped"), Event::new());
        let waiting = Box::pin(async move { (never.wait().await, guard) });
        let mut waiting = started(waiting.cancellable().with_cancel(&token));
        let mut succeeded = started(receiver.recv().cancellable().with_cancel(&token));
        sender.try_send(7).unwrap();
        token.cancel();
        assert!(matches!(poll_once(&mut waiting), Poll::Ready(Err(_))));
        assert_eq!(log.take(), ["dropped"]);
        assert!(matches!(poll_once(&mut succeeded), Poll::Ready(Ok(Ok(Some(7))))));
        assert!(foreign_block_on(ready(()).cancellable().with_cancel(&token)).is_err());
        let late = foreign_block_on(pending::<()>().cancellable().cancel_after(MS));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_retry_loop_counts_its_own_deadlines_and_ends_with_the_outer_one() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        // The second outer deadline falls together with an inner one.
        for outer in [250, 300] {
            let ((near, _far), log) = (tcp_pair(&ctx), Log::new());
            let expiries = log.clone();
            let polling = async move {
                while let Timed::Expired(error) = near.recv().within(100 * MS).await? {
                    expiries.push(error.kind());
                }
                io::Result::Ok(())
            };
            let task = ctx.spawn(polling.cancel_after(outer * MS));
            [0, 100, 100, outer - 200].into_iter().for_each(|step| pass(&ctx, step * MS));
            assert_eq!(ctx.block_on(task).unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
            assert_eq!(log.take(), [ErrorKind::TimedOut; 2]);
        }
    });
}

#[test]
fn within_returns_the_buffer_and_claims_no_other_failure() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.block_on(far.write_all("abc")).unwrap();
        let read = ctx.block_on(near.read_exact(Vec::new(), 1).within(FOREVER)).unwrap();
        assert!(matches!(read, Timed::Done((1, _))));
        let read = ctx.block_on(near.read_exact(Vec::new(), 9).within(20 * MS)).unwrap();
        let Timed::Expired(error) = read else { panic!("nine bytes came") };
        assert_eq!(error.into_buffer(), b"bc");

        let inner = ctx.block_on(near.recv().cancel_after(MS).within(FOREVER));
        assert_eq!(inner.unwrap_err().kind(), ErrorKind::TimedOut);
        let failed = ready(io::Result::<()>::Err(ErrorKind::BrokenPipe.into()));
        assert!(ctx.block_on(failed.within(Duration::ZERO)).is_err());
        let token = CancelToken::new();
        let cancelled = started(near.recv().within(FOREVER).with_cancel(&token));
        token.cancel();
        assert!(otus::is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
    });
}

#[test]
fn a_deadline_at_an_instant_follows_the_contexts_clock() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (near, _far) = tcp_pair(&ctx);
        let deadline = time::now(&ctx) + FOREVER;
        pass(&ctx, FOREVER / 2);
        let read = submitted(&*ctx, near.recv().cancel_at(deadline));
        pass(&ctx, FOREVER / 2 - MS);
        assert!(read.try_recv().is_err());
        pass(&ctx, MS);
        ctx.run();
        assert_eq!(read.try_recv().unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(ctx.block_on(near.write_all("x").cancel_at(deadline)).is_err());
    });
    once(|| {
        let event = Event::new();
        event.set();
        foreign_block_on(event.wait().cancel_at(Instant::now() + FOREVER)).unwrap();
        foreign_block_on(event.wait().cancel_at(Instant::now())).unwrap_err();
    });
}

#[test]
fn a_cancelled_operation_says_why() {
    on_every_context(|ctx| {
        let ((near, _far), token) = (tcp_pair(&ctx), CancelToken::new());
        let why = |end: &dyn Fn()| {
            let read = started(near.recv().with_cancel(&token));
            end();
            cancel_reason(&ctx.block_on(read).unwrap_err())
        };
        assert_eq!(why(&|| near.cancel()), Some(CancelReason::Object));
        assert_eq!(why(&|| token.cancel()), Some(CancelReason::Scope));
        token.reset();
        assert_eq!(why(&|| near.close()), Some(CancelReason::Closed));
        assert_eq!(cancel_reason(&ErrorKind::TimedOut.into()), None);
        assert_eq!(cancel_reason(&io::Error::other("the operation was cancelled")), None);
        let wait = started(Timer::after(&ctx, FOREVER).wait());
        drop(ctx);
        let error = foreign_block_on(wait).unwrap_err();
        assert_eq!(cancel_reason(&error), Some(CancelReason::ContextDropped));
    });
}

#[test]
fn a_composed_operation_starts_in_the_call_and_carries_on_in_its_executor() {
    on_every_context(|ctx| {
        let ((near, far), strand) = (tcp_pair(&ctx), Strand::new(ctx.handle()));
        let (stream, home, handle) = (near.clone(), strand.clone(), ctx.handle());
        let ask = async move {
            stream.write_all("a").await?;
            time::sleep(&handle, MS).await?;
            io::Result::Ok(home.running_in_this_thread())
        };
        let asked = submitted(&strand, compose(ask));
        strand.submit(near.write_all("b"), drop);
        let at_once = submitted(&strand, compose(async { 7 }));
        assert!(at_once.try_recv().is_err());
        ctx.run();
        assert!(asked.try_recv().unwrap().unwrap());
        assert_eq!(at_once.try_recv(), Ok(7));
        assert_eq!(ctx.block_on(far.read_exact(Vec::new(), 2)).unwrap().1, b"ab");
    });
}

#[test]
fn a_composed_operation_obeys_scopes_and_cannot_hold_up_its_submitter() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (always, token, log) = (Event::new(), CancelToken::new(), Log::new());
        always.set();
        let busy = compose(async move {
            while always.wait().await.is_ok() {}
            io::Result::Ok(())
        });
        let busy = submitted(&*ctx, busy.with_cancel(&token));
        token.cancel();
        let timed = compose(async { Event::new().wait().await });
        let timed = submitted(&*ctx, timed.cancel_after(FOREVER));
        let guard = log.on_drop("dropped");
        ctx.submit(compose(async { (pending::<()>().await, guard) }), |_| panic!("it never ends"));
        pass(&ctx, Duration::ZERO);
        busy.try_recv().unwrap().unwrap();
        pass(&ctx, FOREVER);
        assert_eq!(timed.try_recv().unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
        drop(ctx);
        assert_eq!(log.take(), ["dropped"]);
    });
}
