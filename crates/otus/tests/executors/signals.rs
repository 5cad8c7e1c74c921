//! The event and the semaphore.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use otus::sync::{Event, Semaphore};
use otus::{Executor, FutureExt, ThreadPool, time};

use crate::fixtures::once;
use crate::support::{MS, on_every_context, started, submitted};

#[test]
fn an_event_ends_every_earlier_wait_however_soon_it_is_reset() {
    on_every_context(|ctx| {
        let event = Event::new();
        let (waits, unpolled) = ([(); 3].map(|()| submitted(&*ctx, event.wait())), event.wait());
        ctx.poll();
        assert!(waits[0].try_recv().is_err());
        event.set();
        assert!(event.is_set());
        event.reset();
        assert!(!event.is_set());
        ctx.run();
        assert!(waits.iter().all(|wait| wait.try_recv().unwrap().is_ok()));
        ctx.block_on(unpolled).unwrap();
        let late = ctx.block_on(event.wait().cancel_after(MS));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_dropped_or_cancelled_acquire_leaves_its_permit_to_the_next() {
    on_every_context(|ctx| {
        let semaphore = Semaphore::new(0);
        let late = ctx.block_on(semaphore.acquire().cancel_after(MS));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        let dropped = started(semaphore.acquire());
        let next = [(); 2].map(|()| submitted(&*ctx, semaphore.acquire()));
        semaphore.add_permits(1);
        semaphore.add_permits(1);
        drop(dropped);
        ctx.run();
        let [kept, used_up] = next.map(|acquire| acquire.try_recv().unwrap().unwrap());
        assert!(semaphore.try_acquire().is_none());
        used_up.forget();
        drop(kept);
        assert_eq!(semaphore.available(), 1);
        semaphore.add_permits(usize::MAX);
        assert_eq!(semaphore.available(), usize::MAX);
    });
}

#[test]
fn a_semaphore_admits_no_more_than_its_permits() {
    once(|| {
        let (pool, semaphore) = (ThreadPool::new(4).unwrap(), Semaphore::new(3));
        let inside = Arc::new(AtomicUsize::new(0));
        let tasks = [(); 12].map(|()| {
            let (semaphore, inside, handle) = (semaphore.clone(), inside.clone(), pool.handle());
            pool.spawn(async move {
                for _ in 0..100 {
                    let _permit = semaphore.acquire().await.unwrap();
                    assert!(inside.fetch_add(1, SeqCst) < 3);
                    time::sleep(&handle, Duration::ZERO).await.unwrap();
                    inside.fetch_sub(1, SeqCst);
                }
            })
        });
        tasks.into_iter().for_each(|task| task.wait().unwrap().unwrap());
        assert_eq!(semaphore.available(), 3);
    });
}
