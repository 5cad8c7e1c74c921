use std::io::{ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};

use otus::net::TcpStream;
use otus::{AnyExecutor, Backend, Executor, Handle, IoContext, Job, Strand, time};

use crate::support::*;
use crate::tools::*;

#[test]
fn posted_handlers_wait_for_run_then_run_once_in_order_and_stop_the_context() {
    on_every_context(|ctx| {
        let (sender, ran) = mpsc::channel();
        for round in 0..2 {
            for number in 0..5 {
                let sender = sender.clone();
                ctx.post(move || sender.send((round, number)).unwrap());
            }
            assert!(!ctx.stopped() && ran.try_recv().is_err());
            assert_eq!(ctx.run(), 5);
            assert!(ran.try_iter().eq((0..5).map(|number| (round, number))));
            assert!(ctx.stopped());
            ctx.restart();
        }
    });
}

#[test]
fn stop_beats_a_guard_and_releasing_the_guard_ends_the_run() {
    on_every_context(|ctx| {
        let (guard, handle, count) = (ctx.work_guard(), ctx.handle(), Counter::default());
        ctx.post(move || handle.stop());
        ctx.post(count.bumper());
        assert_eq!((ctx.run(), ctx.run(), count.get()), (1, 0, 0));
        ctx.restart();
        drop(guard);
        assert_eq!((ctx.run(), count.get()), (1, 1));
    });
}

#[test]
fn no_handler_runs_inside_the_call_that_queues_it() {
    fn check(ctx: &Ctx, queue: impl FnOnce(TcpStream, &Counter) -> usize) {
        let (stream, mut peer) = with_peer(ctx);
        peer.write_all(b"ab").unwrap();
        ctx.block_on(stream.read_exact(Vec::new(), 1)).unwrap();
        let count = Counter::default();
        let (queued, ran) = ctx.block_on(async { (queue(stream, &count), count.get()) });
        ctx.run();
        assert_eq!((ran, count.get()), (0, queued));
    }
    fn by_every_call(executor: impl Executor) -> impl FnOnce(TcpStream, &Counter) -> usize {
        move |stream, count| {
            executor.post(count.bumper());
            executor.defer(count.bumper());
            let [spawned, read, written] = [(); 3].map(|()| count.bumper());
            executor.spawn(async { spawned() });
            executor.submit(stream.recv(), |_| read());
            executor.submit(stream.write_all(""), |_| written());
            5
        }
    }

    on_every_context(|ctx| {
        check(&ctx, by_every_call(ctx.handle()));
        check(&ctx, by_every_call(Strand::new(ctx.handle())));
        check(&ctx, by_every_call(AnyExecutor::new(ctx.handle())));
        if let Ctx::Local(local) = &ctx {
            check(&ctx, |stream, count| {
                local.post_local(count.bumper());
                let [spawned, read] = [(); 2].map(|()| count.bumper());
                local.spawn_local(async { spawned() });
                local.submit_local(stream.recv(), |_| read());
                3
            });
        }
    });
}

#[test]
fn dispatch_runs_inline_only_inside_its_own_context() {
    fn descend(handle: Handle, depth: Counter) {
        let level = depth.bump();
        if level < 10 {
            let inner = (handle.clone(), depth.clone());
            handle.dispatch(move || descend(inner.0, inner.1));
            assert_eq!(depth.get(), 10);
        }
    }
    on_every_context(|ctx| {
        let (other, depth, elsewhere) = (ctx.sibling(), Counter::default(), Counter::default());
        let inner = (ctx.handle(), depth.clone(), other.handle(), elsewhere.bumper());
        ctx.dispatch(move || {
            descend(inner.0, inner.1);
            inner.2.dispatch(inner.3);
        });
        assert_eq!(depth.get(), 0);
        assert_eq!((ctx.run(), depth.get(), elsewhere.get()), (1, 10, 0));
        assert_eq!((other.run(), elsewhere.get()), (1, 1));
    });
}

#[test]
fn an_operation_completes_on_the_executor_that_it_was_submitted_to() {
    on_every_context(|ctx| {
        let other = ctx.sibling();
        let (stream, mut peer) = with_peer(&ctx);
        let waited = submitted(&*other, time::sleep(&ctx, MS));
        let read = submitted(&*other, stream.read_exact(Vec::new(), 4));
        peer.write_all(b"data").unwrap();
        assert_eq!(ctx.run(), 0);
        assert!(waited.try_recv().is_err());
        assert_eq!(other.run(), 2);
        waited.recv().unwrap().unwrap();
        assert_eq!(read.recv().unwrap().unwrap().1, b"data");
    });
}

#[test]
fn a_handlers_panic_leaves_run_and_loses_nothing() {
    on_every_context(|ctx| {
        let count = Counter::default();
        ctx.post(|| panic!("first"));
        ctx.post(count.bumper());
        ctx.post(count.bumper());
        ctx.submit(time::sleep(&ctx, MS), |_| panic!("second"));
        ctx.post(count.bumper());
        for expected in ["first", "second"] {
            let payload = catch_unwind(AssertUnwindSafe(|| ctx.run())).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&expected));
        }
        ctx.run();
        assert_eq!(count.get(), 3);
        assert!(ctx.stopped());
    });
}

#[test]
fn the_bounded_runs_keep_their_bounds() {
    on_every_context(|ctx| {
        (0..3).for_each(|_| ctx.post(|| {}));
        assert_eq!((ctx.run_one(), ctx.poll_one()), (1, 1));
        let _guard = ctx.work_guard();
        assert_eq!((ctx.poll(), ctx.poll(), ctx.poll_one()), (1, 0, 0));
        let started = simulator::now();
        assert_eq!(ctx.run_for(5 * MS), 0);
        assert!(simulator::now() - started >= 5 * MS && !ctx.stopped());
        ctx.submit(time::sleep(&ctx, MS), drop);
        assert_eq!(ctx.run_one(), 1);
    });
}

#[test]
fn poll_alone_drives_io_and_timers() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.spawn(echo(far));
        let handle = ctx.handle();
        let task = ctx.spawn(async move {
            time::sleep(&handle, MS).await.unwrap();
            near.write_all("ping").await.unwrap();
            near.read_exact(Vec::new(), 4).await.unwrap().1
        });
        while !ctx.stopped() {
            ctx.poll();
        }
        assert_eq!(ctx.block_on(task).unwrap(), b"ping");
    });
}

#[test]
fn block_on_borrows_and_does_not_leave_the_context_stopped() {
    on_every_context(|ctx| {
        ctx.run();
        let local = std::rc::Rc::new(6);
        assert_eq!(ctx.block_on(async { *local * ctx.spawn(async { 7 }).await.unwrap() }), 42);
        assert!(!ctx.stopped());
    });
}

#[test]
fn a_handler_can_enter_its_own_context_again() {
    on_every_context(|ctx| {
        let answer = ctx.block_on(async {
            let inner = ctx.block_on(ctx.spawn(time::sleep(&ctx, MS)));
            ctx.wait_for(time::sleep(&ctx, MS)).unwrap().unwrap();
            inner
        });
        answer.unwrap().unwrap();
    });
}

#[test]
fn read_ahead_that_nobody_awaits_is_not_work() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = submitted(&*ctx, stream.recv());
        ctx.poll();
        peer.write_all(b"x").unwrap();
        assert_eq!(ctx.run(), 1);
        assert!(read.recv().unwrap().is_ok());
    });
}

#[test]
fn work_that_recreates_itself_starves_nothing() {
    fn repost(handle: Handle) {
        handle.clone().post(move || repost(handle));
    }
    on_every_context(|ctx| {
        repost(ctx.handle());
        let handle = ctx.handle();
        ctx.spawn(
            async move { while time::sleep(&handle, std::time::Duration::ZERO).await.is_ok() {} },
        );
        let (ended, _) = with_peer(&ctx);
        ctx.spawn(async move { while ended.recv().await.is_ok() {} });
        let (closed, _) = with_peer(&ctx);
        closed.close();
        let also_closed = closed.clone();
        ctx.spawn(async move { while closed.write_all("x").await.is_err() {} });
        ctx.spawn(async move { while also_closed.recv().await.is_err() {} });

        let (stream, mut peer) = with_peer(&ctx);
        let handle = ctx.handle();
        let task = ctx.spawn(async move {
            let read = started(stream.recv());
            time::sleep(&handle, 10 * MS).await.unwrap();
            peer.write_all(b"x").unwrap();
            read.await.unwrap();
            handle.stop();
        });
        ctx.run();
        assert!(task.is_finished());
    });
}

#[test]
fn a_users_executor_gets_every_step_and_sees_continuations() {
    #[derive(Clone, Default)]
    struct Manual(Arc<Mutex<Vec<Job>>>);
    impl Executor for Manual {
        fn execute(&self, job: Job) {
            self.0.lock().unwrap().push(job);
        }
        fn running_in_this_thread(&self) -> bool {
            false
        }
    }
    let executor = Manual::default();
    let next = || executor.0.lock().unwrap().pop().unwrap();
    executor.post(|| {});
    assert!(!next().is_continuation());
    executor.defer(|| {});
    assert!(next().is_continuation());

    let mut task = executor.spawn(yield_now());
    next().run();
    next().run();
    assert!(matches!(poll_once(&mut task), std::task::Poll::Ready(Ok(()))));
    let mut task = executor.spawn(async {});
    drop(next());
    assert!(
        matches!(poll_once(&mut task), std::task::Poll::Ready(Err(error)) if error.is_cancelled())
    );
}

#[test]
fn bad_settings_are_errors_that_name_the_cause() {
    let error = IoContext::builder().pool_blocks(0).build().unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("pool_blocks"));
    let missing = if cfg!(windows) { Backend::Epoll } else { Backend::Iocp };
    let error = IoContext::builder().backend(missing).build().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains(&missing.to_string())
    );
    assert_eq!(" IO-Uring\n".parse(), Ok(Backend::IoUring));
    assert!("select".parse::<Backend>().unwrap_err().to_string().contains("select"));
}

#[test]
fn the_interface_has_the_promised_traits() {
    fn shareable<T: Clone + Send + Sync>() {}
    fn portable<T: otus::Operation + Unpin + std::fmt::Debug>() {}
    fn send_and_sync<T: Send + Sync>() {}
    fn error<T: std::error::Error + Send + Sync>() {}
    shareable::<(Handle, TcpStream, otus::net::TcpListener, time::Timer, otus::CancelToken)>();
    send_and_sync::<IoContext>();
    portable::<otus::io::futures::Recv>();
    portable::<otus::io::futures::Read<Vec<u8>>>();
    portable::<otus::io::futures::Write<otus::buf::Chunk>>();
    portable::<otus::net::Accept>();
    portable::<otus::net::Connect>();
    portable::<otus::scope::CancelAfter<time::Wait>>();
    portable::<otus::Task<()>>();
    error::<otus::buf::BufError<Vec<u8>>>();
    error::<otus::TaskError>();
}
