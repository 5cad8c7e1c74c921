//! The waits of `tokio::sync` on Otus, with no tokio runtime, under each kind of deadline.

use std::io::{self, ErrorKind};

use otus::{FutureExt, group, time};
use tokio::sync::{Mutex, broadcast, watch};

use crate::support::*;

/// Has `wait` given up on in every way, and then checks that it still ends after `release`.
fn give_up_and_then_succeed<T>(ctx: &Ctx, wait: impl AsyncFn() -> T, release: impl FnOnce()) -> T {
    let fallible = async || io::Result::Ok(wait().await);
    assert!(ctx.block_on(time::timeout(ctx, MS, wait())).is_err());
    let late = ctx.block_on(fallible().cancel_after(MS));
    assert_eq!(late.err().unwrap().kind(), ErrorKind::TimedOut);
    let (lost, _) = ctx.block_on(group::first((fallible(), time::sleep(ctx, MS)))).into_results();
    assert!(otus::is_cancelled(&lost.err().unwrap()));

    let releasing = async {
        time::sleep(ctx, MS).await.unwrap();
        release();
    };
    ctx.block_on(group::all((fallible().cancel_after(FOREVER), releasing)))
        .into_results()
        .0
        .unwrap()
}

#[test]
fn a_mutex_is_still_usable_after_a_deadline() {
    on_every_context(|ctx| {
        let mutex = Mutex::new(7);
        let held = mutex.try_lock().unwrap();
        assert_eq!(give_up_and_then_succeed(&ctx, async || *mutex.lock().await, || drop(held)), 7);
    });
}

#[test]
fn a_watch_is_still_usable_after_a_deadline() {
    on_every_context(|ctx| {
        let (sender, receiver) = watch::channel(0);
        let changed = async || *receiver.clone().wait_for(|value| *value > 0).await.unwrap();
        assert_eq!(give_up_and_then_succeed(&ctx, changed, || sender.send(7).unwrap()), 7);
    });
}

#[test]
fn a_broadcast_is_still_usable_after_a_deadline() {
    on_every_context(|ctx| {
        let (sender, receiver) = broadcast::channel(1);
        let receiver = Mutex::new(receiver);
        let next = async || receiver.lock().await.recv().await.unwrap();
        assert_eq!(give_up_and_then_succeed(&ctx, next, || _ = sender.send(7).unwrap()), 7);
    });
}
