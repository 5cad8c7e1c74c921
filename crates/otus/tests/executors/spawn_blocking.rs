//! Blocking functions, on threads that come and go.

use std::cell::RefCell;
use std::panic;
use std::sync::{Arc, Barrier, RwLock, mpsc};

use otus::{IoContext, time};

use crate::support::*;

#[test]
fn blocking_functions_run_side_by_side_while_the_context_goes_on() {
    on_every_context(|ctx| {
        let barrier = Arc::new(Barrier::new(9));
        let start = |index| {
            let barrier = barrier.clone();
            ctx.spawn_blocking(move || (barrier.wait(), index).1)
        };
        let tasks: Vec<_> = (0..8).map(start).collect();
        ctx.block_on(time::sleep(&ctx, MS)).unwrap();
        barrier.wait();
        for (index, task) in tasks.into_iter().enumerate() {
            assert_eq!(ctx.block_on(task).unwrap(), index);
        }
    });
}

#[test]
fn a_blocking_function_is_work_but_needs_no_running_thread() {
    on_every_context(|ctx| {
        assert!(ctx.spawn_blocking(|| panic!("on purpose")).wait().unwrap().is_err());
        let task = ctx.spawn_blocking(|| thread::sleep(10 * MS));
        ctx.run();
        assert!(task.is_finished());
    });
}

#[test]
fn a_function_that_is_waiting_for_a_thread_is_cancelled_by_its_task_or_its_context() {
    watched("the default".to_owned(), || {
        let (ctx, gate) = (IoContext::new().unwrap(), Arc::new(RwLock::new(())));
        let (handle, (started, starts)) = (ctx.handle(), mpsc::channel());
        let fill = || {
            let closed = gate.write().unwrap();
            for (gate, started) in vec![(gate.clone(), started.clone()); 512] {
                handle.spawn_blocking(move || (started.send(()), drop(gate.read())));
            }
            assert_eq!(starts.iter().take(512).count(), 512);
            closed
        };
        let closed = fill();
        let (cancelled, kept) = (ctx.spawn_blocking(|| 1), ctx.spawn_blocking(|| 2));
        cancelled.cancel();
        drop(closed);
        assert!(cancelled.wait().unwrap().unwrap_err().is_cancelled());
        assert_eq!(kept.wait().unwrap().unwrap(), 2);

        ctx.run().unwrap();
        let _closed = fill();
        let waiting = ctx.spawn_blocking(|| 3);
        drop(ctx);
        for task in [waiting, handle.spawn_blocking(|| 4)] {
            assert!(task.wait().unwrap().unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn the_threads_of_a_burst_leave_although_a_trickle_of_work_goes_on() {
    thread_local!(static ALIVE: RefCell<Option<Arc<Barrier>>> = const { RefCell::new(None) });

    watched("the default".to_owned(), || {
        let (ctx, barrier) = (IoContext::new().unwrap(), Arc::new(Barrier::new(16)));
        for barrier in vec![barrier.clone(); 16] {
            ctx.spawn_blocking(move || (barrier.wait(), ALIVE.set(Some(barrier))));
        }
        while Arc::strong_count(&barrier) > 4 {
            ctx.spawn_blocking(|| ()).wait().unwrap().unwrap();
            thread::sleep(20 * MS);
        }
    });
}
