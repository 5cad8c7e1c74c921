//! A busy future starves nothing that waits beside it.

use std::cell::Cell;
use std::task::Poll;

use otus::sync::{self, Event, Semaphore};
use otus::{Executor, group, time};

use crate::support::*;

#[test]
fn a_busy_member_starves_no_other() {
    on_every_context(|ctx| {
        let always = Event::new();
        always.set();
        for count in [2, 20] {
            let naps = Cell::new(0);
            let member = async |is_busy| {
                while naps.get() < 3 {
                    if is_busy {
                        always.wait().await.unwrap();
                    } else {
                        time::sleep(&ctx, MS).await.unwrap();
                        naps.set(naps.get() + 1);
                    }
                }
            };
            let members = || Vec::from_iter((1..=count).map(|place| member(place < count)));
            assert_eq!(ctx.block_on(group::all(members())).order().len(), count);
            naps.set(0);
            assert_eq!(ctx.block_on(group::race(members())), Some((count - 1, ())));
        }
    });
}

#[test]
fn a_permit_goes_to_the_oldest_wait_and_not_to_a_newcomer() {
    let semaphore = Semaphore::new(1);
    let held = semaphore.try_acquire().unwrap();
    let [mut oldest, mut next] = [(); 2].map(|()| started(semaphore.acquire()));
    drop(held);
    assert!(semaphore.try_acquire().is_none());
    let mut newcomer = started(semaphore.acquire());
    assert!(poll_once(&mut next).is_pending());
    for wait in [&mut oldest, &mut next, &mut newcomer] {
        assert!(matches!(poll_once(wait), Poll::Ready(Ok(_))));
    }
    assert_eq!(semaphore.available(), 1);
}

#[test]
fn a_channel_that_is_used_as_a_pool_serves_the_receive_that_waits() {
    on_every_context(|ctx| {
        let (put_back, pool) = sync::channel(1);
        let waiting = ctx.spawn(pool.recv());
        ctx.poll();
        put_back.try_send(7).unwrap();
        drop(started(pool.recv()));
        assert_eq!(ctx.block_on(waiting).unwrap().unwrap(), Some(7));

        // A receive that was put aside holds no message up.
        let _put_aside = started(pool.recv());
        put_back.try_send(8).unwrap();
        assert_eq!(ctx.block_on(pool.recv()).unwrap(), Some(8));
    });
}
