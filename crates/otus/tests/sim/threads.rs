//! Pools, strands and blocking calls, on simulated threads.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use otus::fs::File;
use otus::sim::Sim;
use otus::{ContextSet, Executor, Handle, IoContext, Strand, ThreadPool, time};

use crate::rig::*;

#[test]
fn the_seed_chooses_the_order_of_a_pools_jobs_and_a_strand_keeps_its_own() {
    let (log, seen) = Log::new();
    on_seeds(500, |sim| {
        let log = log.clone();
        sim.client("host", |_| async move {
            let pool = ThreadPool::new(3)?;
            let (strand, orders) =
                (Strand::new(pool.handle()), Arc::new(Mutex::new([vec![], vec![]])));
            for number in 0..3 {
                let (free, bound) = (orders.clone(), orders.clone());
                pool.post(move || free.lock().unwrap()[0].push(number));
                strand.post(move || bound.lock().unwrap()[1].push(number));
            }
            pool.join()?;
            let [free, bound] = orders.lock().unwrap().clone();
            assert_eq!(bound, [0, 1, 2]);
            log.push(free);
            Ok(())
        });
        sim.run()
    });
    let orders = BTreeSet::from_iter(seen.take());
    let place = |order: &Vec<i32>, job| order.iter().position(|&other| other == job);
    for (earlier, later) in [(0, 1), (0, 2), (1, 2)] {
        assert!(orders.iter().any(|it| place(it, later) < place(it, earlier)), "{orders:?}");
    }
}

#[test]
fn no_kind_of_pool_starts_a_real_thread() {
    on_seeds(5, |sim| {
        let real = thread::current().id();
        sim.client("host", move |io| async move {
            let here = || thread::current().id();
            assert_eq!(io.spawn_blocking(here).await?, real);
            assert_eq!(otus::system()?.call(here).wait()??, real);
            let set = ContextSet::builder().threads(2).pinned().build()?;
            for task in set.spawn_on_each(move |_, local| async move {
                time::sleep(&local, HOUR).await.map(|()| here())
            }) {
                assert_eq!(task.await??, real);
            }
            assert_eq!(otus::run(async |io| io.call(here).await.map_err(io::Error::from))?, real);
            Ok(())
        });
        sim.run()
    });
}

/// The lock would block the one real thread for good, if the second job ran during the first's call.
#[test]
fn a_blocking_call_on_the_disk_may_be_made_under_a_lock_of_std() {
    on_seeds(20, |sim| {
        sim.client("host", |io| async move {
            let file = Arc::new(Mutex::new(File::create(&io, "file").await?));
            let tasks = [(); 3].map(|()| {
                let (file, handle) = (file.clone(), io.clone());
                io.spawn_blocking(move || {
                    let file = file.try_lock().unwrap();
                    handle.wait_for(file.write_all("x"))??;
                    handle.wait_for(file.sync_data())?
                })
            });
            for task in tasks {
                task.await??;
            }
            let stat = file.lock().unwrap().stat();
            assert_eq!(stat.await?.len(), 3);
            Ok(())
        });
        sim.run()
    });
}

#[test]
fn a_crash_stops_threads_in_the_middle_of_their_blocking_calls() {
    on_seeds(20, |sim| {
        let steps = Arc::new(AtomicU64::new(0));
        let shared = steps.clone();
        sim.host("host", move |io| {
            let steps = shared.clone();
            async move {
                let (pool, file) = (ThreadPool::new(2)?, File::create(&io, "file").await?);
                let handle = io.clone();
                let forever = pool.call(move || {
                    loop {
                        _ = handle.wait_for(file.sync_all());
                        steps.fetch_add(1, Relaxed);
                    }
                });
                forever.wait()?.map_err(io::Error::from)
            }
        });
        sim.run_until(|_| steps.load(Relaxed) > 10)?;
        let before = steps.load(Relaxed);
        sim.crash("host");
        sim.run_for(SECOND)?;
        assert!(before > 0 && steps.load(Relaxed) == before);
        // Only the program's closure and this test still hold it.
        assert_eq!(Arc::strong_count(&steps), 2);
        assert!(!thread::panicking());
        Ok(())
    });
}

#[test]
fn a_crash_ends_a_host_that_is_still_starting_its_pool() {
    on_seeds(200, |sim| {
        let alive = Arc::new(AtomicU64::new(0));
        let shared = alive.clone();
        sim.host("host", move |_| {
            let alive = shared.clone();
            async move {
                alive.store(1, Relaxed);
                let _pool = ThreadPool::new(3)?;
                std::future::pending().await
            }
        });
        sim.run_until(|_| alive.load(Relaxed) > 0)?;
        sim.crash("host");
        assert_eq!(Arc::strong_count(&alive), 2);
        assert!(!thread::panicking());
        Ok(())
    });
}

#[test]
fn a_destructor_that_never_ends_keeps_no_later_host_from_crashing() -> io::Result<()> {
    /// Waits for a task that nobody runs.
    struct Stuck(Handle);
    impl Drop for Stuck {
        fn drop(&mut self) {
            _ = self.0.spawn(async {}).wait();
        }
    }
    let (idle, alive, mut sim) = (IoContext::new()?, Arc::new(()), Sim::new(1));
    for (name, is_stuck) in [("stuck", true), ("later", false)] {
        let (idle, weak) = (idle.handle(), Arc::downgrade(&alive));
        sim.host(name, move |_| {
            let (idle, weak) = (idle.clone(), weak.clone());
            async move {
                let _held = if is_stuck { Err(Stuck(idle.clone())) } else { Ok(weak.upgrade()) };
                Ok(idle.spawn(async {}).wait()??)
            }
        });
        sim.run_for(SECOND)?;
        assert_eq!(Arc::strong_count(&alive), if is_stuck { 1 } else { 2 });
        sim.crash(name);
    }
    assert_eq!(Arc::strong_count(&alive), 1);
    Ok(())
}
