use std::cell::RefCell;
use std::future;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::{Arc, Barrier, mpsc};

use otus::{ContextSet, Executor, Handle, Service, ThreadPool, time};

use crate::fixtures::{Log, OnDrop, once, panic_of};
use crate::support::{
    FOREVER, MS, in_child_process, on_every_backend, on_every_context, shared, skip, thread,
};

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

#[test]
fn join_waits_for_the_work_that_handlers_add() {
    fn count_down(pool: Handle, log: Log<u32>, left: u32) {
        pool.clone().submit(time::sleep(&pool, MS / 10), move |_| {
            log.push(left);
            if left > 0 {
                count_down(pool, log, left - 1);
            }
        });
    }
    on_every_backend(|backend| {
        let pool = ThreadPool::builder().backend(backend).threads(3).build().unwrap();
        let log = Log::new();
        assert_eq!((pool.backend(), pool.threads()), (backend, 3));
        count_down(pool.handle(), log.clone(), 3);
        pool.join().unwrap();
        assert_eq!(log.take(), [3, 2, 1, 0]);
        pool.join().unwrap();
    });
}

#[test]
fn on_a_pool_thread_dispatch_nests_and_post_does_not() {
    once(|| {
        let (pool, log) = (ThreadPool::new(1).unwrap(), Log::new());
        let (handle, inner) = (pool.handle(), log.clone());
        pool.post(move || {
            handle.post(inner.writer("posted"));
            handle.dispatch(inner.writer("dispatched"));
            inner.push("returned");
        });
        pool.join().unwrap();
        assert_eq!(log.take(), ["dispatched", "returned", "posted"]);
    });
}

#[test]
fn a_task_awaits_a_closure_on_a_pool() {
    on_every_context(|ctx| {
        let pool = ThreadPool::builder().threads(1).thread_name("worker").build().unwrap();
        let worker = pool.handle();
        let task =
            ctx.spawn(async move { (worker.call(thread_name).await.unwrap(), thread_name()) });
        ctx.run();
        assert_eq!(task.wait().unwrap().unwrap(), ("worker-0".to_owned(), thread_name()));
    });
}

#[test]
fn every_thread_runs_the_hook_before_build_returns() {
    once(|| {
        let (log, all_started) = (Log::new(), Barrier::new(3));
        let inner = log.clone();
        let builder = ThreadPool::builder().threads(3).on_thread_start(move |index| {
            all_started.wait();
            inner.push(format!("{index} {}", thread_name()));
        });
        let _pool = builder.build().unwrap();
        let mut started = log.take();
        started.sort();
        assert_eq!(started, ["0 otus-0", "1 otus-1", "2 otus-2"]);
    });
}

#[test]
fn bad_settings_are_refused_by_name() {
    once(|| {
        let refusals = [
            (ThreadPool::builder().threads(0), "threads is 0"),
            (ThreadPool::builder().thread_name("a\0b"), "zero byte"),
            (
                ThreadPool::builder().threads(3).on_thread_start(|index| assert_ne!(index, 1)),
                "hook",
            ),
        ];
        for (builder, cause) in refusals {
            assert!(builder.build().unwrap_err().to_string().contains(cause), "{cause}");
        }
        let error = ContextSet::builder().ring_entries(0).build().unwrap_err();
        assert!(error.to_string().contains("ring_entries"));
    });
}

#[test]
fn a_panic_costs_no_thread_and_comes_out_of_join() {
    once(|| {
        let pool = ThreadPool::new(1).unwrap();
        pool.post(|| panic!("first"));
        pool.post(|| panic!("second"));
        assert_eq!(pool.call(|| 7).wait().unwrap().unwrap(), 7);
        assert_eq!(panic_of(|| pool.join()), "first");
    });
}

#[test]
fn stop_ends_join_and_leaves_the_queue_to_drop() {
    once(|| {
        let (pool, log) = (ThreadPool::new(1).unwrap(), Log::new());
        let (handle, held, ran) = (pool.handle(), log.on_drop("dropped"), log.writer("ran"));
        pool.post(move || {
            handle.post(move || (ran(), drop(held)).1);
            handle.stop();
        });
        pool.join().unwrap();
        assert!(log.take().is_empty());
        drop(pool);
        assert_eq!(log.take(), ["dropped"]);
    });
}

#[test]
fn an_attached_thread_shares_the_work_and_cannot_join() {
    once(|| {
        let (pool, both) = (Arc::new(ThreadPool::new(1).unwrap()), Arc::new(Barrier::new(2)));
        let tasks = [(); 2].map(|()| {
            let (same, both) = (pool.clone(), both.clone());
            pool.call(move || (both.wait(), same.join().unwrap_err().kind()).1)
        });
        thread::scope(|threads| {
            let attached = threads.spawn(|| pool.attach().unwrap());
            assert_eq!(tasks.map(|task| task.wait().unwrap().unwrap()), [ErrorKind::Deadlock; 2]);
            pool.join().unwrap();
            assert_eq!(attached.join().unwrap(), 1);
        });
    });
}

/// Gives the context a timer that has fired and one that never will. The result hears of teardown.
fn with_timers(handle: &Handle) -> mpsc::Receiver<()> {
    struct Witness(mpsc::Sender<()>);
    impl Service for Witness {
        fn shut_down(&self) {
            self.0.send(()).unwrap();
        }
    }
    let (witness, torn_down) = mpsc::channel();
    handle.add_service(Witness(witness)).unwrap();
    handle.submit(time::sleep(handle, FOREVER), drop);
    handle.wait_for(time::sleep(handle, MS)).unwrap().unwrap();
    torn_down
}

#[test]
fn a_pool_or_a_set_can_be_dropped_by_its_own_handler() {
    on_every_backend(|backend| {
        let pool = ThreadPool::builder().backend(backend).threads(2).build().unwrap();
        let torn_down = with_timers(&pool);
        pool.handle().post(move || drop(pool));
        torn_down.recv().unwrap();

        let set = ContextSet::builder().backend(backend).threads(2).build().unwrap();
        let torn_down: Vec<_> = set.handles().iter().map(with_timers).collect();
        set.next_handle().clone().post(move || drop(set));
        torn_down.iter().for_each(|torn_down| torn_down.recv().unwrap());
    });
}

#[test]
fn a_context_can_be_dropped_on_a_pool() {
    on_every_backend(|backend| {
        let (ctx, pool) = (shared(backend), ThreadPool::new(1).unwrap());
        let torn_down = with_timers(&ctx);
        pool.call(move || drop(ctx)).wait().unwrap().unwrap();
        torn_down.try_recv().unwrap();
    });
}

#[test]
fn contexts_and_pools_can_be_dropped_by_a_thread_local_destructor() {
    thread_local!(static KEPT: RefCell<Vec<Box<dyn std::any::Any>>> = RefCell::default());
    on_every_backend(|backend| {
        let owner = thread::spawn(move || {
            // First, so that the thread-locals that the contexts touch are destroyed before it.
            KEPT.with_borrow_mut(Vec::clear);
            let ctx = shared(backend);
            let local = otus::LocalContext::builder().backend(backend).build().unwrap();
            let pool = ThreadPool::builder().backend(backend).threads(2).build().unwrap();
            let torn_down = [with_timers(&ctx), with_timers(&local), with_timers(&pool)];
            KEPT.with_borrow_mut(|kept| kept.push(Box::new((ctx, local, pool))));
            torn_down
        });
        owner.join().unwrap().iter().for_each(|torn_down| torn_down.recv().unwrap());
    });
}

#[test]
fn the_system_pool_starts_once() {
    in_child_process(|| {
        let system = otus::system().unwrap();
        assert_eq!(system, otus::system().unwrap());
        assert!(system.call(thread_name).wait().unwrap().unwrap().starts_with("otus-system-"));
        let late = otus::set_system(ThreadPool::new(1).unwrap());
        assert_eq!(late.unwrap_err().kind(), ErrorKind::AlreadyExists);
    });
}

#[test]
fn the_system_pool_can_be_replaced_before_its_first_use() {
    in_child_process(|| {
        let pool = ThreadPool::builder().threads(1).thread_name("mine").build().unwrap();
        otus::set_system(pool).unwrap();
        assert_eq!(otus::system().unwrap().call(thread_name).wait().unwrap().unwrap(), "mine-0");
    });
}

#[test]
fn a_set_runs_local_work_on_a_context_for_each_thread() {
    on_every_backend(|backend| {
        let set = ContextSet::builder().backend(backend).threads(2).build().unwrap();
        let turns = [(); 3].map(|()| set.next_handle().clone());
        assert!(turns[0] != turns[1] && turns[0] == turns[2]);
        let tasks = set.spawn_on_each(|index, local| async move {
            let index = Rc::new(index);
            time::sleep(&local, MS).await.unwrap();
            format!("{index} {} {}", thread_name(), local.backend())
        });
        set.join().unwrap();
        let results: Vec<_> = tasks.into_iter().map(|task| task.wait().unwrap().unwrap()).collect();
        assert_eq!(results, [format!("0 otus-0 {backend}"), format!("1 otus-1 {backend}")]);
    });
}

#[test]
fn the_tasks_of_a_set_pass_on_panics_and_cancels() {
    once(|| {
        let set = ContextSet::builder().threads(2).build().unwrap();
        let (events, heard) = mpsc::channel();
        let mut tasks = set.spawn_on_each(move |index, _| async move {
            assert_ne!(index, 0, "the first");
            events.send("started").unwrap();
            let _held = OnDrop::new(move || events.send("dropped").unwrap());
            future::pending::<()>().await;
        });
        assert!(tasks.remove(0).wait().unwrap().unwrap_err().to_string().contains("the first"));
        assert_eq!(heard.recv(), Ok("started"));
        tasks[0].cancel();
        assert_eq!(heard.recv(), Ok("dropped"));
    });
}

#[test]
fn a_pinned_thread_has_one_core() {
    if !cfg!(target_os = "linux") {
        return skip("only Linux reports a thread's cores");
    }
    once(|| {
        let set = ContextSet::builder().threads(3).pinned().build().unwrap();
        for task in set.spawn_on_each(|_, _| async { thread::available_parallelism().unwrap() }) {
            assert_eq!(task.wait().unwrap().unwrap().get(), 1);
        }
    });
}

#[test]
#[cfg(unix)]
fn a_pool_that_is_short_of_descriptors_either_works_or_fails_to_build() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    in_child_process(|| {
        let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        on_every_backend(|backend| {
            let mut hoard: Vec<_> =
                std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
            let pool = loop {
                match ThreadPool::builder().backend(backend).threads(3).build() {
                    Ok(pool) => break pool,
                    Err(error) => assert!(hoard.pop().is_some(), "{error}"),
                }
            };
            let (all_running, log) = (Arc::new(Barrier::new(3)), Log::new());
            for _ in 0..3 {
                let (all_running, log) = (all_running.clone(), log.clone());
                pool.post(move || log.push(all_running.wait().is_leader()));
            }
            pool.join().unwrap();
            assert_eq!(log.take().len(), 3);
        });
    });
}
