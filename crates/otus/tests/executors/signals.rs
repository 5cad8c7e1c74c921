//! The event and the semaphore.

use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use otus::sync::{Event, Semaphore};
use otus::{Executor, FutureExt, ThreadPool, time};

use crate::fixtures::{Custom, once, panic_of};
use crate::support::{MS, on_every_context, poll_once, started, submitted};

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
fn a_pulse_ends_the_earlier_waits_and_no_later_one() {
    let event = Event::new();
    for was_set in [false, true] {
        let mut earlier = event.wait();
        was_set.then(|| event.set());
        event.pulse();
        assert!(!event.is_set());
        assert!(matches!(poll_once(&mut earlier), Poll::Ready(Ok(()))));
        assert!(poll_once(&mut event.wait()).is_pending());
    }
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

#[test]
fn a_wait_ends_on_an_executor_that_runs_or_drops_the_task_inside_its_wake() {
    once(|| {
        for runs_woken_tasks in [true, false] {
            let jobs = AtomicUsize::new(0);
            let executor = Custom::new(false, move |job| {
                if jobs.fetch_add(1, SeqCst) < 4 || runs_woken_tasks {
                    job.run();
                }
            });
            let (event, semaphore) = (Event::new(), Semaphore::new(0));
            let (sender, receiver) = otus::sync::channel(0);
            let (set, acquire) =
                (executor.spawn(event.wait()), executor.spawn(semaphore.acquire()));
            let [message, end] = [(); 2].map(|()| executor.spawn(receiver.recv()));
            event.set();
            semaphore.add_permits(1);
            sender.try_send(7).unwrap();
            drop(sender);
            assert_eq!(set.wait().unwrap().is_ok(), runs_woken_tasks);
            assert_eq!(acquire.wait().unwrap().is_ok(), runs_woken_tasks);
            let received = [message, end].map(|task| task.wait().unwrap().ok().map(Result::unwrap));
            if runs_woken_tasks {
                assert_eq!(received, [Some(Some(7)), Some(None)]);
            } else {
                assert_eq!((received, receiver.try_recv().unwrap()), ([None, None], Some(7)));
            }
        }
    });
}

#[test]
fn a_waker_that_panics_keeps_no_other_wait_from_its_wake() {
    struct Panicking(AtomicUsize);
    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
            panic!("in a waker");
        }
    }
    let wakes = Arc::new(Panicking(AtomicUsize::new(0)));
    let waker = Waker::from(wakes.clone());
    let mut cx = Context::from_waker(&waker);
    let (event, (sender, _receiver)) = (Event::new(), otus::sync::channel(0));
    let mut waits = [(); 2].map(|()| (event.wait(), sender.send(())));
    for (wait, send) in &mut waits {
        assert!(Pin::new(wait).poll(&mut cx).is_pending());
        assert!(Pin::new(send).poll(&mut cx).is_pending());
    }
    assert_eq!([panic_of(|| event.set()), panic_of(|| sender.close())], ["in a waker"; 2]);
    assert_eq!(wakes.0.load(SeqCst), 4);
}
