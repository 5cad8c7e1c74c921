//! What one entry leaves behind reaches the next runner, whole and in order.

use std::future::poll_fn;
use std::io::Write;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;

use otus::{Executor, Job, time};

use crate::support::*;
use crate::tools::*;

#[test]
fn a_write_queued_by_a_thread_that_left_goes_out() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let (stream, _peer) = with_peer(&ctx);
        let start = || {
            ["first", "second"].map(|text| {
                let mut write = stream.write_all(text);
                poll_once(&mut write).is_pending().then_some(write)
            })
        };
        let visit = || ctx.block_on(async { start() }).unwrap();
        let finish = async {
            let [_first, second] = thread::scope(|threads| threads.spawn(visit).join().unwrap());
            if let Some(second) = second {
                second.await.unwrap();
            }
        };
        ctx.block_on(finish).unwrap();
    });
}

#[test]
fn a_blocking_call_that_never_sleeps_holds_no_job_back() {
    on_every_backend(|backend| {
        let (ctx, ran) = (shared(backend), Counter::default());
        let work = ctx.work_guard();
        thread::scope(|threads| {
            let runner = threads.spawn(|| ctx.run().unwrap());
            let spin = async {
                ctx.post(ran.bumper());
                drop(work);
                until(|| runner.is_finished()).await;
            };
            ctx.wait_for(spin).unwrap();
        });
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn posts_keep_their_order_around_blocking_calls() {
    on_every_context(|ctx| {
        let (handle, (sender, order)) = (ctx.handle(), mpsc::channel());
        ctx.post(move || {
            let post = |number| {
                let sender = sender.clone();
                handle.post(move || sender.send(number).unwrap());
            };
            for number in [0, 2, 4] {
                post(number);
                handle.wait_for(time::sleep(&handle, MS)).unwrap().unwrap();
                post(number + 1);
            }
        });
        ctx.run();
        assert_eq!(order.iter().collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn a_future_that_parks_its_thread_does_not_swallow_its_own_wake() {
    on_every_context(|ctx| {
        let (handle, mut polls) = (ctx.handle(), 0);
        let future = poll_fn(move |cx| {
            polls += 1;
            cx.waker().wake_by_ref();
            thread::park_timeout(Duration::ZERO);
            if polls < 3 { Poll::Pending } else { Poll::Ready(polls) }
        });
        assert_eq!(thread::spawn(move || handle.wait_for(future).unwrap()).join().unwrap(), 3);
    });
}

#[test]
fn posts_keep_their_order_around_an_entry() {
    on_every_context(|ctx| {
        let (sender, order) = mpsc::channel();
        let post = |number| {
            let sender = sender.clone();
            ctx.post(move || sender.send(number).unwrap());
        };
        post(0);
        ctx.wait_for(async { post(1) }).unwrap();
        post(2);
        ctx.block_on(async { post(3) });
        ctx.run();
        assert_eq!(order.try_iter().collect::<Vec<_>>(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_lone_runner_keeps_its_order_beside_a_blocking_call() {
    on_every_backend(|backend| {
        let (ctx, (sender, order)) = (shared(backend), mpsc::channel());
        let (handle, timer) = (ctx.handle(), time::Timer::after(&ctx, FOREVER));
        let wait = timer.wait();
        ctx.post(move || {
            for number in 0..3 {
                // Long enough to look stuck.
                thread::sleep(10 * MS);
                let sender = sender.clone();
                handle.post(move || sender.send(number).unwrap());
            }
            timer.cancel();
        });
        thread::scope(|threads| {
            threads.spawn(|| ctx.wait_for(wait).unwrap().unwrap_err());
            ctx.run().unwrap();
        });
        assert_eq!(order.iter().collect::<Vec<_>>(), [0, 1, 2]);
    });
}

#[test]
fn a_handler_that_runs_inside_its_wake_can_make_a_blocking_call() {
    #[derive(Clone)]
    struct Inline;
    impl Executor for Inline {
        fn execute(&self, job: Job) {
            job.run();
        }

        fn running_in_this_thread(&self) -> bool {
            true
        }
    }

    on_every_context(|ctx| {
        let ((stream, mut peer), handle, done) =
            (with_peer(&ctx), ctx.handle(), Counter::default());
        let (read, mut trigger, bump) = (stream.recv(), peer.try_clone().unwrap(), done.bumper());
        Inline.submit(read, move |_| {
            let read = started(stream.recv());
            peer.write_all(b"second").unwrap();
            assert_eq!(&handle.wait_for(read).unwrap().unwrap().unwrap()[..], b"second");
            bump();
        });
        trigger.write_all(b"!").unwrap();
        ctx.run();
        assert_eq!(done.get(), 1);
    });
}
