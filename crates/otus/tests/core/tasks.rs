use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::sync::mpsc;
use std::task::Poll;

use otus::{Executor, IoContext, LocalContext, time};

use crate::support::*;
use crate::tools::*;

#[test]
fn a_detached_task_runs_to_its_end_and_its_output_is_dropped() {
    on_every_context(|ctx| {
        let drops = Counter::default();
        let (output, nap) = (drops.on_drop(), time::sleep(&ctx, MS));
        ctx.spawn(async move { nap.await.map(|()| output) });
        ctx.run();
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn an_unfinished_task_is_work_until_it_is_cancelled() {
    on_every_context(|ctx| {
        let drops = Counter::default();
        let held = drops.on_drop();
        let task = ctx.spawn(async move {
            let _held = held;
            pending::<()>().await;
        });
        ctx.poll();
        assert!(!ctx.stopped());
        task.cancel();
        ctx.poll();
        assert!(ctx.stopped() && drops.get() == 1);
        assert!(ctx.block_on(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn a_tasks_panic_goes_to_its_handle_or_else_to_the_hook() {
    on_every_backend(|backend| {
        let (sender, hooked) = mpsc::channel();
        let hook = move |error: otus::TaskError| sender.send(error.to_string()).unwrap();
        let ctx = IoContext::builder().backend(backend).on_task_panic(hook).build().unwrap();
        let awaited = ctx.spawn(async { panic!("awaited") });
        let ignored = ctx.spawn(async { panic!("ignored") });
        ctx.spawn(async { panic!("detached") });
        ctx.run().unwrap();
        let payload = ctx.block_on(awaited).unwrap().unwrap_err().into_panic().unwrap();
        assert_eq!(payload.downcast_ref(), Some(&"awaited"));
        drop(ignored);
        assert!(
            hooked.try_iter().eq(["the task panicked: detached", "the task panicked: ignored"])
        );
    });
}

#[test]
fn a_local_context_runs_work_that_is_not_send() {
    on_every_backend(|backend| {
        let ctx = LocalContext::builder().backend(backend).build().unwrap();
        let total = Rc::new(Cell::new(0));
        let adder = |amount| {
            let total = total.clone();
            move || total.set(total.get() + amount)
        };
        ctx.post_local(adder(1));
        let add = adder(10);
        ctx.submit_local(time::sleep(&ctx, MS), move |_| add());
        let (handle, add) = (ctx.local_handle(), adder(100));
        ctx.spawn_local(async move { handle.spawn_local(async move { add() }).await });
        ctx.run().unwrap();
        assert_eq!(total.get(), 111);
    });
}

#[test]
fn a_local_future_is_dropped_on_its_own_thread_whoever_wakes_it_last() {
    struct Homebody(thread::ThreadId, Rc<Cell<bool>>);
    impl Drop for Homebody {
        fn drop(&mut self) {
            self.1.set(self.0 == thread::current().id());
        }
    }
    on_every_backend(|backend| {
        for _ in 0..100 {
            let ctx = LocalContext::builder().backend(backend).build().unwrap();
            let dropped_at_home = Rc::new(Cell::new(false));
            let homebody = Homebody(thread::current().id(), dropped_at_home.clone());
            let (sender, wakers) = mpsc::channel();
            ctx.spawn_local(poll_fn(move |cx| {
                let _ = &homebody;
                sender.send(cx.waker().clone()).unwrap();
                Poll::<()>::Pending
            }));
            ctx.poll().unwrap();
            let waker = wakers.recv().unwrap();
            let waking = thread::spawn(move || waker.wake());
            drop(ctx);
            assert!(dropped_at_home.get());
            waking.join().unwrap();
        }
    });
}
