//! A panic in one waker or destructor costs nobody else anything.

use std::future::poll_fn;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use otus::{CancelToken, Executor, FutureExt, LocalContext, time};

use crate::support::*;
use crate::tools::*;

struct Bomb;

impl Wake for Bomb {
    fn wake(self: Arc<Self>) {
        // Unwinds without the hook's message.
        resume_unwind(Box::new("a waker's panic"));
    }
}

fn mined<F: Future + Unpin>(mut future: F) -> F {
    let waker = Waker::from(Arc::new(Bomb));
    assert!(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_pending());
    future
}

fn assert_panics<T>(body: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(body)).is_err());
}

#[test]
fn a_timer_fires_although_the_waker_before_it_panics() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let _first = mined(time::sleep(&ctx, MS));
        let second = submitted(&*ctx, time::sleep(&ctx, 2 * MS));
        time::advance(&ctx, FOREVER).unwrap();
        assert_panics(|| ctx.run());
        ctx.run();
        second.try_recv().unwrap().unwrap();
    });
}

#[test]
fn a_read_completes_although_another_waker_panics() {
    on_every_context(|ctx| {
        let [(first, first_peer), (second, second_peer)] = [(); 2].map(|()| with_peer(&ctx));
        let _first = mined(first.recv());
        let second = submitted(&*ctx, second.recv());
        ctx.poll();
        [first_peer, second_peer].iter_mut().for_each(|peer| peer.write_all(b"!").unwrap());
        assert_panics(|| ctx.run());
        ctx.run();
        second.try_recv().unwrap().unwrap().unwrap();
    });
}

#[test]
fn a_cancel_reaches_everyone_although_the_first_waker_panics() {
    on_every_context(|ctx| {
        let (token, timer) = (CancelToken::new(), time::Timer::after(&ctx, FOREVER));
        let scoped = || time::sleep(&ctx, FOREVER).with_cancel(&token);
        let first = (mined(Box::pin(scoped())), mined(timer.wait()));
        let seconds = [submitted(&*ctx, scoped()), submitted(&*ctx, timer.wait())];
        assert_panics(|| token.cancel());
        assert_panics(|| timer.cancel());
        drop(first);
        ctx.run();
        for second in seconds {
            assert!(otus::is_cancelled(&second.try_recv().unwrap().unwrap_err()));
        }
    });
}

#[test]
fn teardown_drops_all_local_work_although_a_destructor_panics() {
    struct PanicsOnDrop;
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            resume_unwind(Box::new("a destructor's panic"));
        }
    }

    on_every_backend(|backend| {
        let ctx = LocalContext::builder().backend(backend).build().unwrap();
        let (local, dropped, (sender, wakers)) =
            (ctx.local_handle(), Counter::default(), mpsc::channel());
        let (held, mine) = (dropped.on_drop(), PanicsOnDrop);
        let task = ctx.spawn_local(poll_fn(move |cx| {
            let _held = &held;
            sender.send(cx.waker().clone()).unwrap();
            Poll::<()>::Pending
        }));
        ctx.submit_local(task, move |_| drop(mine));
        ctx.poll().unwrap();
        assert_panics(|| drop(ctx));
        // Whatever is left now would be dropped by any thread that has a waker or a handle.
        let late = dropped.on_drop();
        local.post_local(move || drop(late));
        assert_eq!(dropped.get(), 2);
        drop(wakers);
    });
}

#[test]
fn a_write_whose_own_waker_panics_is_still_withdrawn_by_its_drop() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let first = started(stream.write_all(pattern(TOO_MUCH)));
        ctx.block_on(async {
            // A job that has had its share queues a write, and wakes itself at once.
            let (sender, _receiver) = otus::sync::channel(128);
            (0..128).for_each(|_| assert!(poll_once(&mut sender.send(())).is_ready()));
            assert_panics(|| mined(stream.write_all("withdrawn")));
        });
        let reader = thread::spawn(move || read_to_end(peer).unwrap());
        ctx.block_on(first).unwrap();
        ctx.block_on(stream.shutdown()).unwrap();
        assert!(reader.join().unwrap() == pattern(TOO_MUCH));
    });
}

/// A payload that panics again as it is dropped.
struct Payload;

impl Drop for Payload {
    fn drop(&mut self) {
        resume_unwind(Box::new("a payload's panic"));
    }
}

struct ThrowsPayloadOnDrop;

impl Drop for ThrowsPayloadOnDrop {
    fn drop(&mut self) {
        resume_unwind(Box::new(Payload));
    }
}

#[track_caller]
fn assert_throws_payload<T>(body: impl FnOnce() -> T) {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    assert!(payload.is::<Payload>());
    assert_panics(|| drop(payload));
}

#[test]
fn teardown_drops_all_local_work_although_payloads_panic_as_they_are_dropped() {
    struct Service<const N: u8>(ThrowsPayloadOnDrop);
    impl<const N: u8> otus::Service for Service<N> {
        fn shut_down(&self) {
            resume_unwind(Box::new(Payload));
        }
    }

    on_every_backend(|backend| {
        let ctx = LocalContext::builder().backend(backend).build().unwrap();
        let (dropped, (sender, wakers)) = (Counter::default(), mpsc::channel());
        ctx.add_service(Service::<1>(ThrowsPayloadOnDrop)).unwrap();
        ctx.add_service(Service::<2>(ThrowsPayloadOnDrop)).unwrap();
        let _senders = [(); 3].map(|()| {
            let ((sender, receiver), held) = (otus::sync::oneshot::<()>(), ThrowsPayloadOnDrop);
            ctx.submit_local(receiver, move |_| drop(held));
            sender
        });
        let held = dropped.on_drop();
        drop(ctx.spawn_local(poll_fn(move |cx| {
            let _held = &held;
            sender.send(cx.waker().clone()).unwrap();
            Poll::<()>::Pending
        })));
        ctx.poll().unwrap();
        for _ in 0..3 {
            let held = (dropped.on_drop(), ThrowsPayloadOnDrop);
            ctx.post_local(move || drop(held));
        }
        assert_throws_payload(|| drop(ctx));
        assert_eq!(dropped.get(), 4);
        drop(wakers);
    });
}

#[test]
fn a_tasks_panic_stays_in_the_task_although_its_payload_panics_as_it_is_dropped() {
    on_every_context(|ctx| {
        drop(ctx.spawn(async { drop(ThrowsPayloadOnDrop) }));
        // Its poll panics, and then so does its drop.
        let held = ThrowsPayloadOnDrop;
        let twice = ctx.spawn(poll_fn(move |_| -> Poll<()> {
            let _held = &held;
            resume_unwind(Box::new(Payload))
        }));
        ctx.run();
        assert!(ctx.block_on(twice).unwrap_err().is_panic());
    });
}

#[test]
fn a_strand_drops_all_its_jobs_although_payloads_panic_as_they_are_dropped() {
    on_every_context(|ctx| {
        let (strand, dropped) = (otus::Strand::new(ctx.handle()), Counter::default());
        for _ in 0..4 {
            let held = (dropped.on_drop(), ThrowsPayloadOnDrop);
            strand.post(move || drop(held));
        }
        assert_throws_payload(|| drop(ctx));
        assert_eq!(dropped.get(), 4);
    });
}

#[test]
fn a_pools_thread_goes_on_although_payloads_panic_as_they_are_dropped() {
    on_every_backend(|backend| {
        let pool = otus::ThreadPool::builder().backend(backend).threads(1).build().unwrap();
        let (handle, dropped) = (pool.handle(), Counter::default());
        for _ in 0..4 {
            let held = (dropped.on_drop(), ThrowsPayloadOnDrop);
            handle.post(move || drop(held));
        }
        assert_throws_payload(|| pool.join());
        assert_eq!(dropped.get(), 4);
    });
}
