//! Jobs that use tokio.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use otus::{Backend, ContextSet, Executor, IoContext, LocalContext, Strand, ThreadPool, time};
use tokio::runtime;

use crate::support::*;

/// Uses tokio's timers, sockets and threads, and more than one budget.
pub(crate) async fn use_tokio() {
    tokio::time::sleep(MS).await;
    let listener = tokio::net::TcpListener::bind(loopback()).await.unwrap();
    let connect = tokio::spawn(tokio::net::TcpStream::connect(listener.local_addr().unwrap()));
    listener.accept().await.unwrap();
    connect.await.unwrap().unwrap();
    tokio::task::spawn_blocking(|| ()).await.unwrap();
    for _ in 0..1000 {
        tokio::task::consume_budget().await;
    }
}

fn bridged(backend: Backend) -> IoContext {
    IoContext::builder().backend(backend).with_tokio().build().unwrap()
}

fn pool(backend: Backend) -> ThreadPool {
    ThreadPool::builder().backend(backend).threads(2).with_tokio().build().unwrap()
}

#[test]
fn every_way_of_running_a_job_can_use_tokio() {
    on_every_backend(|backend| {
        let ctx = bridged(backend);
        ctx.block_on(use_tokio()).unwrap();
        ctx.wait_for(use_tokio()).unwrap();
        let tasks = [ctx.spawn(use_tokio()), Strand::new(ctx.handle()).spawn(use_tokio())];
        thread::scope(|threads| threads.spawn(|| ctx.run()).join()).unwrap().unwrap();
        tasks.into_iter().for_each(|task| task.wait().unwrap().unwrap());
        ctx.restart();
        let polled = ctx.spawn(use_tokio());
        while !polled.is_finished() {
            ctx.poll_one().unwrap();
        }
        polled.wait().unwrap().unwrap();
        let blocking = ctx.spawn_blocking(|| runtime::Handle::current().block_on(use_tokio()));
        blocking.wait().unwrap().unwrap();
        assert!(runtime::Handle::try_current().is_err());

        let local = LocalContext::builder().backend(backend).with_tokio().build().unwrap();
        local.block_on(local.spawn_local(use_tokio())).unwrap().unwrap();
        let pool = pool(backend);
        pool.spawn(use_tokio()).wait().unwrap().unwrap();
    });
}

#[test]
fn the_contexts_of_a_set_share_one_runtime() {
    on_every_backend(|backend| {
        let set = ContextSet::builder().backend(backend).threads(2).with_tokio().build().unwrap();
        let tasks = set.spawn_on_each(|_, _| async {
            use_tokio().await;
            runtime::Handle::current().id()
        });
        let ids: Vec<_> = tasks.into_iter().map(|task| task.wait().unwrap().unwrap()).collect();
        assert_eq!(ids[0], ids[1]);
    });
}

#[test]
fn a_lent_runtime_is_used_and_outlives_the_context() {
    on_every_backend(|backend| {
        let lent = runtime::Runtime::new().unwrap();
        let builder = IoContext::builder().backend(backend);
        let ctx = builder.with_tokio_handle(lent.handle().clone()).build().unwrap();
        let id = ctx.block_on(async { runtime::Handle::current().id() }).unwrap();
        assert_eq!(id, lent.handle().id());
        drop(ctx);
        lent.block_on(use_tokio());
    });
}

#[test]
fn a_context_without_the_bridge_has_no_runtime() {
    on_every_context(|ctx| {
        assert!(ctx.block_on(async { runtime::Handle::try_current().is_err() }))
    });
}

#[test]
fn a_busy_tokio_channel_gives_way_and_leaves_the_next_job_a_budget() {
    on_every_backend(|backend| {
        let ctx = bridged(backend);
        let busy = async || {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
            while sender.send(()).await.is_ok() && receiver.recv().await.is_some() {}
        };
        let strand = Strand::new(ctx.handle());
        ctx.spawn(busy());
        strand.spawn(busy());
        let beside = async {
            time::sleep(&ctx, MS).await.unwrap();
            ctx.spawn(use_tokio()).await.unwrap();
            strand.spawn(use_tokio()).await.unwrap();
        };
        ctx.block_on(futures_util::future::select(Box::pin(busy()), Box::pin(beside))).unwrap();
    });
}

#[test]
fn busy_otus_operations_give_way_in_a_tokio_task() {
    on_every_backend(|backend| {
        let (pool, is_over) = (pool(backend), Arc::new(AtomicBool::new(false)));
        let tokio = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (socket, over) =
            (otus::net::UdpSocket::bind(&pool, loopback()).unwrap(), is_over.clone());
        tokio.spawn(async move {
            while !over.load(Relaxed) {
                _ = socket.send_to("x", socket.local_addr().unwrap()).await;
            }
        });
        tokio.spawn(async {
            let (sender, receiver) = otus::sync::channel(1);
            while sender.send(()).await.is_ok() && receiver.recv().await.is_ok() {}
        });
        tokio.block_on(async { tokio::time::sleep(MS).await });
        is_over.store(true, Relaxed);
    });
}

#[test]
fn otus_operations_go_on_in_a_tokio_task_that_never_gives_way() {
    watched("tokio".to_owned(), || {
        let (sender, _receiver) = otus::sync::channel(1000);
        runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for _ in 0..1000 {
                let mut send = Box::pin(sender.send(()));
                while poll_once(&mut send).is_pending() {}
            }
        });
    });
}

/// Gives the context's runtime a task. The channel disconnects when that is dropped.
fn tokio_task(ctx: &otus::Handle) -> mpsc::Receiver<()> {
    let (alive, dropped) = mpsc::channel();
    let task = async move { (pending::<()>().await, alive) };
    ctx.wait_for(async { drop(tokio::spawn(task)) }).unwrap();
    dropped
}

#[test]
fn the_runtime_is_shut_down_with_its_context_on_any_thread() {
    let ways: [fn(ThreadPool); 5] = [
        drop,
        |pool| runtime::Runtime::new().unwrap().block_on(async { drop(pool) }),
        |pool| pool.handle().post(|| drop(pool)),
        |pool| pool.handle().post(|| drop(tokio::spawn(async { drop(pool) }))),
        |pool| drop(pool.handle().spawn_blocking(|| drop(pool))),
    ];
    on_every_backend(move |backend| {
        for drop_pool in ways {
            let pool = pool(backend);
            let dropped = tokio_task(&pool);
            drop_pool(pool);
            assert!(dropped.recv().is_err());
        }
    });
}

#[test]
fn a_task_that_is_dropped_with_its_context_can_still_use_tokio() {
    struct SpawnOnDrop(mpsc::Sender<()>);
    impl Drop for SpawnOnDrop {
        fn drop(&mut self) {
            tokio::spawn(async {});
            self.0.send(()).unwrap();
        }
    }

    on_every_backend(|backend| {
        let (ctx, (spawned, has_spawned)) = (bridged(backend), mpsc::channel());
        let guard = SpawnOnDrop(spawned);
        ctx.spawn(async move { (pending::<()>().await, guard) });
        ctx.poll().unwrap();
        drop(ctx);
        has_spawned.try_recv().unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn tokios_tasks_and_what_they_start_keep_the_programs_scheduling_policy() {
    // It is the 41st field, and the name before the third may have spaces.
    fn policy_in(stat: &[u8]) -> String {
        let after_name = str::from_utf8(stat).unwrap().rsplit(')').next().unwrap();
        after_name.split_whitespace().nth(38).unwrap().to_owned()
    }
    let own_policy = || policy_in(&std::fs::read("/proc/thread-self/stat").unwrap());
    on_every_backend(move |backend| {
        let started = async move {
            // Its thread waits here, which is when it has another policy.
            tokio::time::sleep(MS).await;
            let child = std::process::Command::new("cat").arg("/proc/self/stat").output().unwrap();
            [own_policy(), policy_in(&child.stdout)]
        };
        let policies = bridged(backend).block_on(async { tokio::spawn(started).await });
        assert_eq!(policies.unwrap().unwrap(), [own_policy(), own_policy()]);
    });
}
