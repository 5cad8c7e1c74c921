use std::io::Write;
use std::sync::{Arc, Barrier, mpsc};
use std::task::Poll;
use std::time::Instant;

use otus::{Executor, Handle, IoContext, time};

use crate::support::*;
use crate::tools::*;

/// Runs `test` on this thread while `count` others run the context.
fn with_runners(ctx: &IoContext, count: usize, test: impl FnOnce()) {
    struct Stop<'a>(&'a IoContext);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.stop();
        }
    }
    let _work = ctx.work_guard();
    thread::scope(|threads| {
        let _stop = Stop(ctx);
        (0..count).for_each(|_| drop(threads.spawn(|| ctx.run().unwrap())));
        test();
    });
}

#[test]
fn two_chains_of_blocking_handlers_run_side_by_side_and_both_threads_return() {
    fn step(handle: Handle, meeting: Arc<Barrier>, left: u32) {
        meeting.wait();
        if left > 0 {
            handle.clone().post(move || step(handle, meeting, left - 1));
        }
    }
    on_every_backend(|backend| {
        let (ctx, meeting) = (shared(backend), Arc::new(Barrier::new(2)));
        for _ in 0..2 {
            let (handle, meeting) = (ctx.handle(), meeting.clone());
            ctx.post(move || step(handle, meeting, 9));
        }
        let ran = thread::scope(|threads| {
            [(); 2].map(|()| threads.spawn(|| ctx.run().unwrap())).map(|run| run.join().unwrap())
        });
        assert_eq!(ran, [10, 10]);
    });
}

#[test]
fn a_blocked_handler_holds_up_no_bystander() {
    on_every_backend(|backend| {
        for runners in [2, 4] {
            let ctx = shared(backend);
            with_runners(&ctx, runners, || {
                for _ in 0..10 {
                    let (trigger, mut trigger_peer) = with_peer(&ctx);
                    let (served, mut client) = with_peer(&ctx);
                    let (handle, (sender, done), (release, released)) =
                        (ctx.handle(), mpsc::channel(), mpsc::channel::<()>());
                    ctx.submit(trigger.recv(), move |_| {
                        // All of these start on the lane of the thread that then blocks.
                        let [posted, timed] = [sender.clone(), sender];
                        handle.post(move || posted.send(()).unwrap());
                        handle.submit(time::sleep(&handle, MS), move |_| timed.send(()).unwrap());
                        drop(started(served.recv()));
                        handle.submit(served.write_all("!"), drop);
                        handle.spawn(echo(served));
                        _ = released.recv();
                    });
                    trigger_peer.write_all(b"go").unwrap();
                    std::io::Read::read_exact(&mut client, &mut [0]).unwrap();
                    (0..3).for_each(|_| round_trip(&mut client));
                    assert_eq!(done.iter().count(), 2);
                    drop(release);
                }
            });
        }
    });
}

#[test]
fn a_bystander_is_taken_over_within_ten_milliseconds() {
    const JUDGED: usize = 40;
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let delay = || {
            let handle = ctx.handle();
            let blocker = ctx.call(move || {
                let (began, (sender, ran)) = (Instant::now(), mpsc::channel());
                handle.post(move || sender.send(began.elapsed()).unwrap());
                ran.recv().unwrap()
            });
            blocker.wait().unwrap().unwrap()
        };
        with_runners(&ctx, 2, || {
            // The promise is for a quiet machine. So each takeover is tried between two naps, and
            // is judged only if the system ended both of them on time, whatever its own result.
            let is_quiet = || {
                let began = Instant::now();
                (0..3).for_each(|_| thread::sleep(MS));
                began.elapsed() < 5 * MS
            };
            let tries = (0..600).map(|_| (is_quiet(), delay(), is_quiet()));
            let judged =
                tries.filter_map(|(before, delay, after)| (before && after).then_some(delay));
            let delays = Vec::from_iter(judged.take(JUDGED));
            if delays.len() < JUDGED {
                return skip(
                    "the machine is too busy, or its sleeps too coarse, to time a takeover",
                );
            }
            // The naps cannot see a disturbance that falls wholly between them.
            let late = delays.iter().filter(|&&delay| delay >= 10 * MS).count();
            assert!(late <= JUDGED / 10, "{late} takeovers were late: {delays:?}");
        });
    });
}

#[test]
fn a_busy_thread_still_serves_a_stuck_one() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        with_runners(&ctx, 2, || {
            ctx.spawn(until(|| false));
            let (handle, (sender, done)) = (ctx.handle(), mpsc::channel());
            ctx.post(move || {
                submitted(&handle, time::sleep(&handle, MS)).recv().unwrap().unwrap();
                let (inner, posted) = mpsc::channel();
                handle.post(move || inner.send(()).unwrap());
                sender.send(posted.recv()).unwrap();
            });
            done.recv().unwrap().unwrap();
        });
    });
}

#[test]
fn operations_survive_the_exit_of_the_thread_that_started_them() {
    on_every_backend(|backend| {
        for already_running in [0, 1] {
            let ctx = shared(backend);
            let (stream, mut peer) = narrow(&ctx);
            with_runners(&ctx, already_running, || {
                let start = || {
                    ctx.block_on(async {
                        (
                            submitted(&*ctx, stream.recv()),
                            submitted(&*ctx, stream.write_all(pattern(TOO_MUCH))),
                        )
                    })
                };
                let (read, write) =
                    thread::scope(|threads| threads.spawn(start).join().unwrap().unwrap());
                with_runners(&ctx, 1 - already_running, || {
                    peer.write_all(b"late").unwrap();
                    assert_eq!(&read.recv().unwrap().unwrap().unwrap()[..], b"late");
                    assert!(
                        read_to_end(std::io::Read::take(&peer, TOO_MUCH as u64)).unwrap()
                            == pattern(TOO_MUCH)
                    );
                    write.recv().unwrap().unwrap();
                });
            });
        }
    });
}

#[test]
fn threads_may_come_and_go_under_traffic() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let mut peers: Vec<_> = (0..8)
            .map(|_| with_peer(&ctx))
            .map(|(stream, peer)| (ctx.spawn(echo(stream)), peer).1)
            .collect();
        let clients =
            thread::spawn(move || (0..100).for_each(|_| peers.iter_mut().for_each(round_trip)));
        while !ctx.stopped() {
            thread::scope(|threads| {
                threads.spawn(|| ctx.poll().unwrap());
                threads.spawn(|| ctx.run_one().unwrap());
                threads.spawn(|| ctx.run_for(MS).unwrap());
            });
        }
        clients.join().unwrap();
    });
}

#[test]
fn no_wake_from_another_thread_is_lost() {
    on_every_context(|ctx| {
        let guard = ctx.work_guard();
        for _ in 0..2 {
            let (handle, guard) = (ctx.handle(), guard.clone());
            thread::spawn(move || {
                let (sender, acknowledged) = mpsc::channel();
                for _ in 0..rounds(2000, 500_000) {
                    let sender = sender.clone();
                    handle.post(move || sender.send(()).unwrap());
                    acknowledged.recv().unwrap();
                }
                drop(guard);
            });
        }
        drop(guard);
        assert_eq!(ctx.run(), 2 * rounds(2000, 500_000));
    });
}

#[test]
fn no_wake_of_a_task_from_two_other_threads_is_lost() {
    on_every_context(|ctx| {
        let (request, requests) = mpsc::channel::<mpsc::Sender<()>>();
        let (tell, wakers) = mpsc::channel();
        let mut left = 2 * rounds(2000, 500_000);
        ctx.spawn(std::future::poll_fn(move |cx| {
            _ = tell.send(cx.waker().clone());
            left -= requests.try_iter().map(|reply| reply.send(()).unwrap()).count();
            if left == 0 { Poll::Ready(()) } else { Poll::Pending }
        }));
        ctx.poll();
        let waker = wakers.into_iter().next().unwrap();
        thread::scope(|threads| {
            let ask = || {
                let (reply, acknowledged) = mpsc::channel();
                for _ in 0..rounds(2000, 500_000) {
                    request.send(reply.clone()).unwrap();
                    waker.wake_by_ref();
                    acknowledged.recv().unwrap();
                }
            };
            (0..2).for_each(|_| _ = threads.spawn(ask));
            ctx.run();
        });
    });
}

#[test]
fn another_thread_can_await_operations_of_a_running_context() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.spawn(echo(far));
        let (handle, elsewhere) = (ctx.handle(), shared(ctx.backend()));
        let client = thread::spawn(move || {
            for _ in 0..100 {
                elsewhere.block_on(near.write_all("ping")).unwrap().unwrap();
                assert_eq!(
                    handle.wait_for(near.read_exact(Vec::new(), 4)).unwrap().unwrap().1,
                    b"ping"
                );
            }
        });
        ctx.run();
        client.join().unwrap();
    });
}
