//! A result by callback, by `await` and to a blocked thread, on a context and through a strand.

use std::io::ErrorKind;

use otus::net::TcpStream;
use otus::{AnyExecutor, Executor, FutureExt, IoContext, Strand, ThreadPool, is_cancelled, time};

use crate::fixtures::{Log, once};
use crate::support::{
    Ctx, FOREVER, MS, on_every_backend, on_every_context, submitted, thread, with_peer,
};

fn on_every_executor(test: fn(&Ctx, AnyExecutor)) {
    on_every_context(move |ctx| {
        test(&ctx, AnyExecutor::new(ctx.handle()));
        ctx.restart();
        test(&ctx, AnyExecutor::new(Strand::new(ctx.handle())));
    });
}

#[test]
fn a_handler_gets_the_result_of_a_function_or_a_task_once_the_context_runs() {
    on_every_executor(|ctx, executor| {
        let log = Log::new();
        let ran = log.writer("ran");
        let called = submitted(&executor, executor.call(move || (ran(), Box::new(1)).1));
        let spawned = submitted(&executor, executor.spawn(async { Box::new(2) }));
        assert!(called.try_recv().is_err() && spawned.try_recv().is_err());
        ctx.run();
        let results = called.iter().chain(spawned).map(|result| *result.unwrap());
        assert_eq!((results.collect(), log.take()), (vec![1, 2], vec!["ran"]));
    });
}

#[test]
fn a_task_never_completes_inside_the_call_that_spawns_it() {
    on_every_executor(|ctx, executor| {
        let log = Log::new();
        let inner = log.clone();
        executor.clone().post(move || {
            let (ran, completed) = (inner.writer("ran"), inner.writer("completed"));
            executor.submit(executor.spawn(async { ran() }), |_| completed());
            inner.push("returned");
        });
        ctx.run();
        assert_eq!(log.take(), ["returned", "ran", "completed"]);
    });
}

#[test]
fn a_task_cancelled_before_it_starts_gives_an_error() {
    on_every_executor(|ctx, executor| {
        let task = executor.spawn(async { 1 });
        task.cancel();
        assert!(ctx.block_on(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn cancelling_a_sleeping_task_leaves_no_work() {
    on_every_executor(|ctx, executor| {
        let task = executor.spawn(time::sleep(ctx, FOREVER));
        ctx.poll();
        assert!(!ctx.stopped());
        task.cancel();
        ctx.poll();
        assert!(ctx.stopped());
        assert!(is_cancelled(&task.wait().unwrap().unwrap_err().into()));
    });
}

#[test]
fn a_panic_in_a_task_goes_to_its_handler() {
    on_every_executor(|ctx, executor| {
        let task: otus::Task<()> = executor.spawn(async { panic!("in a task") });
        let result = submitted(&executor, task);
        ctx.run();
        let error = result.try_recv().unwrap().unwrap_err();
        assert_eq!(error.to_string(), "the task panicked: in a task");
    });
}

#[test]
fn a_waiting_task_keeps_the_context_running_although_it_is_detached() {
    on_every_executor(|ctx, executor| {
        let ((sender, receiver), log) = (otus::sync::oneshot(), Log::new());
        let inner = log.clone();
        executor.spawn(async move { inner.push(receiver.await.unwrap()) });
        ctx.poll();
        thread::spawn(move || sender.send(7).unwrap());
        ctx.run();
        assert_eq!(log.take(), [7]);
    });
}

#[test]
fn a_blocked_thread_gets_the_error_of_the_operation() {
    on_every_backend(|backend| {
        let pool = ThreadPool::builder().backend(backend).threads(1).build().unwrap();
        let (stream, peer): (TcpStream, _) = with_peer(&pool);
        let late = pool.spawn(stream.recv().cancel_after(MS)).wait().unwrap().unwrap();
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        let read = pool.spawn(stream.read_exact(Vec::new(), 1));
        drop(peer);
        assert_eq!(read.wait().unwrap().unwrap().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    });
}

#[test]
fn wait_refuses_to_block_a_thread_that_the_task_needs() {
    on_every_executor(|ctx, executor| {
        let wait = move || executor.call(|| ()).wait().map(drop).unwrap_err().kind();
        if let Ctx::Local(_) = ctx {
            assert_eq!(wait.clone()(), ErrorKind::Deadlock);
        }
        assert_eq!(ctx.block_on(ctx.call(wait)).unwrap(), ErrorKind::Deadlock);
    });
}

#[test]
fn wait_ends_when_the_context_is_dropped() {
    once(|| {
        let ctx = IoContext::new().unwrap();
        let task = ctx.spawn(std::future::pending::<()>());
        ctx.poll().unwrap();
        thread::spawn(move || drop(ctx));
        assert!(task.wait().unwrap().unwrap_err().is_cancelled());
    });
}
