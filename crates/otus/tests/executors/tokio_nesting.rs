//! A context that is entered from inside a tokio runtime.

use std::io::ErrorKind;

use otus::{Backend, Executor, IoContext, ThreadPool};
use tokio::runtime::Builder;

use crate::support::*;
use crate::tokio_bridge::use_tokio;

fn enter_every_way(ctx: &IoContext) {
    ctx.block_on(use_tokio()).unwrap();
    ctx.wait_for(use_tokio()).unwrap();
    let handle = ctx.handle();
    let task = ctx.spawn(async move { handle.wait_for(use_tokio()).unwrap() });
    ctx.run().unwrap();
    task.wait().unwrap().unwrap();
}

fn bridged(backend: Backend) -> IoContext {
    IoContext::builder().backend(backend).with_tokio().build().unwrap()
}

#[test]
fn a_context_runs_inside_a_multi_thread_runtime() {
    on_every_backend(|backend| {
        let tokio = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        for make in [shared, bridged] {
            let nested = move || async move {
                let ctx = make(backend);
                enter_every_way(&ctx);
                ctx.block_on(tokio::task::yield_now()).unwrap();
            };
            tokio.block_on(nested());
            tokio.block_on(tokio.spawn(nested())).unwrap();
        }
    });
}

#[test]
fn a_context_runs_on_the_thread_of_a_current_thread_runtime_or_says_why_not() {
    on_every_backend(|backend| {
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            enter_every_way(&shared(backend));
            let pool = ThreadPool::builder().backend(backend).with_tokio();
            pool.run(async |io| std::io::Result::Ok(io.spawn(use_tokio()).await?)).unwrap();

            let lent = IoContext::builder().with_tokio_handle(tokio::runtime::Handle::current());
            let error = lent.backend(backend).build().unwrap().wait_for(async {}).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Deadlock);

            let ctx = bridged(backend);
            ctx.wait_for(async { ctx.wait_for(use_tokio()).unwrap() }).unwrap();
            let error = ctx.block_on(async {}).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Deadlock);
            assert!(error.to_string().contains("current-thread"), "{error}");
            tokio::task::spawn_blocking(move || enter_every_way(&ctx)).await.unwrap();
        });
    });
}

#[test]
fn a_tokio_task_has_its_own_budget_back_after_an_entry() {
    on_every_backend(|backend| {
        Builder::new_multi_thread().enable_all().build().unwrap().block_on(async {
            while tokio::task::coop::has_budget_remaining() {
                tokio::task::consume_budget().await;
            }
            shared(backend).block_on(use_tokio()).unwrap();
            assert!(!tokio::task::coop::has_budget_remaining());
        });
    });
}
