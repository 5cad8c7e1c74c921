//! A scope ends the wait, even of a future that cannot hear it.

use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::io::{self, ErrorKind, Write};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::future::{join, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt as _, StreamExt};
use otus::buf::{BufResult, Chunk};
use otus::group::{self, TaskGroup, Winner};
use otus::io::{ReadStream, ReadStreamExt};
use otus::scope::Timed;
use otus::sync::Event;
use otus::{CancelReason, CancelToken, Executor, FutureExt, cancel_reason, is_cancelled, time};

use crate::fixtures::{Log, foreign_block_on, once};
use crate::support::*;

fn deaf() -> impl Future<Output = io::Result<()>> + Unpin {
    pending()
}

#[track_caller]
fn assert_timed_out<T, E: Into<io::Error>>(result: Result<T, E>) {
    assert_eq!(result.err().map(|error| error.into().kind()), Some(ErrorKind::TimedOut));
}

#[test]
fn every_kind_of_scope_drops_a_deaf_future() {
    on_every_context(|ctx| {
        let log = Log::new();
        let guard = log.on_drop("dropped");
        let mut late = pin!(async move { deaf().await.map(|()| guard) }.cancel_after(MS));
        assert_timed_out(ctx.block_on(&mut late));
        assert_eq!(log.take(), ["dropped"]);

        assert_timed_out(ctx.block_on(deaf().cancel_at(time::now(&ctx) + MS)));
        assert!(matches!(ctx.block_on(deaf().within(MS)), Ok(Timed::Expired(_))));
        assert_timed_out(ctx.block_on(deaf().within(FOREVER).cancel_after(MS)));
        assert_timed_out(ctx.block_on(deaf().cancel_after(MS).cancel_after(FOREVER)));
        assert_timed_out(ctx.block_on(time::timeout(&ctx, FOREVER, deaf()).cancel_after(MS)));

        let token = CancelToken::new();
        let task = ctx.spawn(deaf().with_cancel(&token));
        ctx.poll();
        thread::spawn(move || token.cancel());
        let error = ctx.block_on(task).unwrap().unwrap_err();
        assert_eq!(cancel_reason(&error), Some(CancelReason::Scope));
    });
    once(|| assert_timed_out(foreign_block_on(deaf().cancel_after(MS))));
}

#[test]
fn a_deaf_wait_follows_a_manual_clock() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let result = submitted(&*ctx, otus::compose(deaf()).cancel_after(FOREVER));
        for step in [FOREVER - MS, MS] {
            ctx.poll();
            assert!(result.try_recv().is_err());
            time::advance(&ctx, step).unwrap();
        }
        ctx.run();
        assert_timed_out(result.try_recv().unwrap());
    });
}

#[test]
fn each_output_carries_the_error_in_its_own_way() {
    on_every_context(|ctx| {
        let boxed = pending::<Result<(), Box<dyn std::error::Error>>>().cancel_after(MS);
        assert_timed_out(ctx.block_on(boxed).map_err(|it| *it.downcast::<io::Error>().unwrap()));
        let item = pending::<Option<io::Result<()>>>().cancel_after(MS);
        assert_timed_out(ctx.block_on(item).unwrap());
        let read = ctx.block_on(pending::<BufResult<usize, Vec<u8>>>().cancel_after(MS));
        assert!(!read.as_ref().unwrap_err().has_buffer());
        assert_timed_out(read);

        let race = group::race((deaf(), pending::<u8>())).cancel_after(MS);
        let Winner::First(result) = ctx.block_on(race) else { panic!("nothing ended") };
        assert_timed_out(result);
        let all = group::all((deaf(), ready(io::Result::Ok(7))));
        let (late, early) =
            ctx.block_on(all.with_cancel(&CancelToken::new()).cancel_after(MS)).into_results();
        assert_timed_out(late);
        assert_eq!(early.unwrap(), 7);
    });
}

#[test]
fn a_future_that_swallows_the_error_and_then_goes_deaf_is_dropped() {
    on_every_context(|ctx| {
        let ((stream, _peer), heard) = (with_peer(&ctx), Cell::new(0));
        let body = async {
            let (read, nap) = (pin!(stream.recv()), pin!(time::sleep(&ctx, FOREVER)));
            // The loser is put aside, and is never polled again.
            let _put_aside = select(read, nap).await;
            heard.set(1);
            deaf().await
        };
        assert_timed_out(ctx.block_on(body.cancel_after(MS)));
        assert_eq!(heard.get(), 1);
    });
}

#[test]
fn an_operation_beside_a_deaf_wait_gives_its_buffer_back_first() {
    on_every_context(|ctx| {
        let ((stream, _peer), log) = (with_peer(&ctx), Log::new());
        let write = async {
            let error = stream.write_all(vec![0; 32 << 20]).await.unwrap_err();
            log.push(error.into_buffer().len());
        };
        let both = async { join(write, deaf()).await.1 };
        assert_timed_out(ctx.block_on(both.cancel_after(5 * MS)));
        assert_eq!(log.take(), [32 << 20]);
    });
}

#[test]
fn a_scope_waits_for_a_shield_wherever_it_is_and_for_nothing_after_it() {
    on_every_context(|ctx| {
        let log = Log::new();
        let clean_up = async |time| {
            time::sleep(&ctx, time).shield().await.unwrap();
            log.push("done");
            deaf().await
        };
        let several = |count| (0..count).map(|index| clean_up((3 + index % 3) * MS));

        assert_timed_out(ctx.block_on(clean_up(3 * MS).cancel_after(MS).cancel_after(MS)));
        assert_eq!(log.take().len(), 1);
        let mut unordered = FuturesUnordered::from_iter(several(3));
        assert_timed_out(ctx.block_on(unordered.next().cancel_after(MS)).unwrap());
        assert_eq!(log.take().len(), 3);
        for count in [3, 30] {
            let all = group::all(Vec::from_iter(several(count))).cancel_after(MS);
            ctx.block_on(all).into_results().into_iter().for_each(assert_timed_out);
            assert_eq!(log.take().len(), count as usize);
        }
        let (lost, ()) = ctx.block_on(group::first((clean_up(MS), ready(())))).into_results();
        assert!(is_cancelled(&lost.unwrap_err()));
        assert_eq!(log.take().len(), 1);
    });
}

#[test]
fn a_deadline_ends_a_loop_that_retries_or_reads_on_at_the_end() {
    on_every_context(|ctx| {
        let ((silent, _peer), (ended, _)) = (with_peer(&ctx), with_peer(&ctx));
        let mut task = ctx.spawn(pending::<()>());
        let mut for_ever = async |kind| -> io::Result<()> {
            loop {
                match kind {
                    0 => _ = silent.recv().cancel_after(FOREVER).await,
                    1 => _ = ended.recv().await?,
                    2 => _ = (&mut task).await,
                    _ => {
                        let mut workers = TaskGroup::new();
                        workers.spawn(&*ctx, time::sleep(&ctx, FOREVER));
                        workers.join().await;
                    }
                }
            }
        };
        for kind in 0..4 {
            assert_timed_out(ctx.block_on(for_ever(kind).cancel_after(MS)));
        }
        let (lost, ()) = ctx.block_on(group::first((for_ever(0), ready(())))).into_results();
        assert!(is_cancelled(&lost.unwrap_err()));
        let yielding = poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::<io::Result<()>>::Pending
        });
        assert_timed_out(ctx.block_on(yielding.cancel_after(MS)));
    });
}

#[test]
fn a_scope_ends_the_wait_for_a_task_and_the_task_runs_on() {
    on_every_context(|ctx| {
        let event = Event::new();
        let mut task = ctx.spawn(event.wait());
        let carries_on = async { io::Result::Ok((&mut task).await.unwrap_err()) };
        let error = ctx.block_on(carries_on.cancel_after(MS)).unwrap();
        assert!(error.is_interrupted() && !error.is_panic());
        assert_timed_out(Err::<(), _>(error));
        event.set();
        ctx.run();
        let fired = CancelToken::new();
        fired.cancel();
        ctx.block_on(task.with_cancel(&fired)).unwrap().unwrap();
    });
}

#[test]
fn one_callers_deadline_does_not_fail_another_caller_of_a_shared_future() {
    on_every_context(|ctx| {
        let event = Event::new();
        let shared = event.wait().map(|result| result.map_err(|error| error.kind())).shared();
        let patient = ctx.spawn(shared.clone());
        let hasty = async { Ok::<_, io::Error>(shared.await?) };
        assert_timed_out(ctx.block_on(hasty.cancel_after(MS)));
        event.set();
        assert_eq!(ctx.block_on(patient).unwrap(), Ok(()));
    });
}

#[test]
fn input_that_came_in_time_is_read_where_the_scope_does_not_reach() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let mut reads = FuturesUnordered::from_iter([stream.recv()]);
        let mut read = pin!(reads.next().cancel_after(MS));
        let reply = poll_fn(|cx| {
            let poll = read.as_mut().poll(cx);
            peer.write_all(b"x").unwrap();
            // Loopback delivers within the call on Linux. Elsewhere there is nothing to wait on.
            if cfg!(not(target_os = "linux")) {
                thread::sleep(20 * MS);
            }
            time::advance(&ctx, FOREVER).unwrap();
            poll
        });
        assert_eq!(ctx.block_on(reply).unwrap().unwrap().unwrap()[0], b'x');
    });
}

#[test]
fn a_long_reply_that_came_in_time_is_not_taken_for_an_endless_loop() {
    const LEN: usize = 24_000;
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = async {
            for _ in 0..LEN {
                stream.read_exact(Vec::new(), 1).await?;
            }
            io::Result::Ok(())
        };
        let read = started(Box::pin(read.cancel_after(MS)));
        peer.write_all(&[0; LEN]).unwrap();
        if cfg!(not(target_os = "linux")) {
            thread::sleep(20 * MS);
        }
        time::advance(&ctx, FOREVER).unwrap();
        ctx.block_on(read).unwrap();
    });
}

/// Gives the chunk that it holds, and then waits for ever without hearing a scope.
#[derive(Clone)]
struct DeafStream(Arc<Mutex<Option<Chunk>>>);

impl ReadStream for DeafStream {
    type Recv = Pin<Box<dyn Future<Output = io::Result<Option<Chunk>>> + Send>>;

    fn recv(&self) -> Self::Recv {
        match self.0.lock().unwrap().take() {
            Some(chunk) => Box::pin(ready(Ok(Some(chunk)))),
            None => Box::pin(pending()),
        }
    }

    fn unread(&self, chunk: Chunk) {
        *self.0.lock().unwrap() = Some(chunk);
    }
}

#[test]
fn a_read_or_a_copy_of_a_deaf_stream_keeps_its_buffer_and_its_count() {
    on_every_context(|ctx| {
        let stream = || DeafStream(Arc::new(Mutex::new(Some(b"abc".to_vec().into()))));
        let error = ctx.block_on(stream().read_exact(Vec::new(), 9).cancel_after(MS)).unwrap_err();
        assert_eq!((error.kind(), error.into_buffer()), (ErrorKind::TimedOut, b"abc".to_vec()));
        let (near, _far) = tcp_pair(&ctx);
        let error =
            ctx.block_on(otus::io::copy(&stream(), &near).cancel_after(20 * MS)).unwrap_err();
        assert_eq!((error.kind(), error.copied()), (ErrorKind::TimedOut, 3));
    });
}

#[test]
fn no_group_waits_for_a_member_that_cannot_hear_its_cancel() {
    on_every_context(|ctx| {
        let members = (deaf(), ctx.spawn(pending::<()>()), pending::<()>(), time::sleep(&ctx, MS));
        let (lost, task, (), won) = ctx.block_on(group::first(members)).into_results();
        assert!(is_cancelled(&lost.unwrap_err()) && task.unwrap_err().is_interrupted());
        won.unwrap();

        let member =
            async |index| if index == 11 { Err(io::Error::other("no")) } else { deaf().await };
        let finished = ctx.block_on(group::all_ok(Vec::from_iter((0..20).map(member))));
        assert_eq!((finished.decided_by(), finished.order().len()), (Some(11), 20));

        let mut tasks = TaskGroup::new();
        tasks.spawn(&*ctx, pending::<()>());
        let error = ctx.block_on(tasks.join().cancel_after(MS)).remove(0).unwrap_err();
        assert!(error.is_cancelled() && !error.is_interrupted());
    });
}
