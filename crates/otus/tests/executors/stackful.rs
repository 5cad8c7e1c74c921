use std::future::{self, ready};
use std::hint::black_box;
use std::io::{ErrorKind, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use otus::stackful::{Coroutine, Yield};
use otus::{
    CancelToken, Executor, FutureExt, Handle, IoContext, LocalContext, Strand, ThreadPool, time,
};

use crate::fixtures::{Log, once, panic_of};
use crate::support::{
    FOREVER, MS, child_command, is_child, on_every_backend, on_every_context, poll_once, started,
    with_peer,
};

#[test]
fn plain_functions_wait_at_any_depth_and_interleave() {
    fn descend(co: &Yield, io: &Handle, log: &Log<u8>, depth: u8) {
        if depth > 0 {
            descend(co, io, log, depth - 1);
        }
        log.push(depth);
        co.wait(io.call(|| ())).unwrap();
    }
    on_every_backend(|backend| {
        let (ctx, log) = (LocalContext::builder().backend(backend).build().unwrap(), Log::new());
        let tasks = [1, 2].map(|number| {
            let (io, log, number) = (ctx.handle(), log.clone(), Rc::new(number));
            ctx.spawn_local(
                Coroutine::new(move |co| (descend(co, &io, &log, 2), *number).1).unwrap(),
            )
        });
        assert_eq!(tasks.map(|task| ctx.block_on(task).unwrap().unwrap()), [1, 2]);
        assert_eq!(log.take(), [0, 0, 1, 1, 2, 2]);
    });
}

#[test]
fn an_operation_gives_its_own_error_at_the_point_of_waiting() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let coroutine = Coroutine::new(move |co| {
            let late = co.wait(stream.recv().cancel_after(MS)).unwrap_err();
            peer.write_all(b"ab").unwrap();
            drop(peer);
            let short = co.wait(stream.read_exact(Vec::new(), 3)).unwrap_err();
            (late.kind(), short.kind(), short.into_buffer())
        });
        let expected = (ErrorKind::TimedOut, ErrorKind::UnexpectedEof, b"ab".to_vec());
        assert_eq!(ctx.block_on(coroutine.unwrap()), expected);
    });
}

#[test]
fn a_scope_around_a_coroutine_reaches_its_waits_and_nothing_else() {
    on_every_context(|ctx| {
        let io = ctx.handle();
        let coroutine = Coroutine::new(move |co| {
            let late = co.wait(time::sleep(&io, FOREVER)).unwrap_err();
            co.wait(time::sleep(&io, MS).shield()).map(|()| late.kind())
        });
        let scoped = coroutine.unwrap().cancel_after(MS);
        let (kind, bystander) =
            ctx.block_on(otus::group::all((scoped, time::sleep(&ctx, 3 * MS)))).into_results();
        assert_eq!((kind.unwrap(), bystander.unwrap()), (ErrorKind::TimedOut, ()));
    });
}

#[test]
fn a_cancel_and_teardown_unwind_the_stack() {
    on_every_backend(|backend| {
        let (ctx, log) = (LocalContext::builder().backend(backend).build().unwrap(), Log::new());
        let spawn = |name| {
            let (held, log) = (log.on_drop(name), log.clone());
            let body = move |co: &Yield| {
                let (_held, _local) = (held, log.on_drop("local"));
                co.wait(future::pending::<()>());
                log.push("resumed");
            };
            ctx.spawn_local(Coroutine::with_stack_size(32 * 1024, body).unwrap())
        };
        let (cancelled, _left) = (spawn("cancelled"), spawn("torn down"));
        ctx.poll().unwrap();
        cancelled.cancel();
        assert!(ctx.block_on(cancelled).unwrap().unwrap_err().is_cancelled());
        assert_eq!(log.take(), ["local", "cancelled"]);
        spawn("never started");
        drop(ctx);
        assert_eq!(log.take(), ["local", "torn down", "never started"]);
    });
}

#[test]
fn a_panic_in_an_awaited_future_unwinds_the_coroutine_into_its_task() {
    once(|| {
        let (ctx, log) = (LocalContext::new().unwrap(), Log::new());
        let inner = log.clone();
        let coroutine = Coroutine::new(move |co| {
            inner.push(panic_of(|| co.wait(async { panic!("caught") })));
            co.wait(async { panic!("uncaught") })
        });
        let result: Result<(), _> = ctx.block_on(ctx.spawn_local(coroutine.unwrap())).unwrap();
        assert!(result.unwrap_err().to_string().contains("uncaught"));
        assert_eq!(log.take(), ["caught"]);
    });
}

#[test]
fn waiting_is_refused_wherever_it_would_leave_a_frame_behind() {
    once(|| {
        let ctx = Arc::new(IoContext::new().unwrap());
        let (strand, nested) = (Strand::new(ctx.handle()), ctx.clone());
        let guarded = strand.guard(());
        let body = move |co: &Yield| {
            let (wait, token) = (|| co.wait(ready(())), CancelToken::new());
            let refusals = [
                panic_of(|| guarded.with(|()| wait())),
                panic_of(|| nested.block_on(async { wait() })),
                panic_of(|| nested.wait_for(async { wait() })),
                panic_of(|| co.wait(async { wait() })),
                panic_of(|| {
                    let scoped = async {
                        wait();
                        std::io::Result::Ok(())
                    };
                    poll_once(&mut Box::pin(scoped.with_cancel(&token)))
                }),
            ];
            wait();
            refusals.iter().filter(|message| message.contains("cannot wait")).count()
        };
        let task = strand.call(move || poll_once(&mut Coroutine::new(body).unwrap()));
        assert_eq!(ctx.block_on(task).unwrap().unwrap(), std::task::Poll::Ready(5));
    });
}

#[test]
#[allow(unsafe_code)]
fn a_movable_coroutine_stays_on_its_strand() {
    #[inline(never)]
    fn count(steps: &otus::Guarded<u32>) {
        steps.with(|steps| *steps += 1);
    }
    once(|| {
        let pool = ThreadPool::new(4).unwrap();
        let steps = Strand::new(pool.handle()).guard(0);
        let tasks = [(); 4].map(|()| {
            let (io, counted) = (pool.handle(), steps.clone());
            let nap = move || {
                let io = io.clone();
                async move { time::sleep(&io, Duration::ZERO).await }
            };
            let coroutine = Coroutine::new(move |co| {
                for _ in 0..500 {
                    co.wait(nap()).unwrap();
                    count(&counted);
                }
            });
            // SAFETY: the body holds only what is `Send`, and `count` is never inlined into it.
            steps.strand().spawn(unsafe { coroutine.unwrap().into_movable() })
        });
        tasks.into_iter().for_each(|task| task.wait().unwrap().unwrap());
        assert_eq!(steps.call(|steps| *steps).wait().unwrap().unwrap(), 2000);
    });
}

#[test]
fn an_impossible_stack_size_is_refused() {
    for bytes in [0, usize::MAX] {
        let error = Coroutine::with_stack_size(bytes, |_| ()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains("stack size")
        );
    }
}

#[test]
fn an_overflow_hits_the_guard_page() {
    /// Takes more than a kibibyte a level.
    fn descend(levels: usize) -> u8 {
        let frame = black_box([1; 1024]);
        if levels == 0 { 0 } else { descend(levels - 1) ^ black_box(frame)[0] }
    }
    if is_child() {
        #[cfg(unix)]
        rustix::process::setrlimit(
            rustix::process::Resource::Core,
            rustix::process::Rlimit { current: Some(0), maximum: Some(0) },
        )
        .unwrap();
        for (kibibytes, message) in [(2048, "fitted"), (32, "overran")] {
            let mut deep = Coroutine::with_stack_size(kibibytes * 1024, |_| descend(64)).unwrap();
            assert!(poll_once(&mut deep).is_ready());
            println!("{message}");
        }
        return;
    }
    let output = child_command().output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("fitted") && !stdout.contains("overran") && !output.status.success());
}

#[test]
fn dropping_a_coroutine_leaves_the_scopes_of_the_dropper_in_force() {
    once(|| {
        let (ctx, token) = (IoContext::new().unwrap(), CancelToken::new());
        let suspended = Coroutine::new(|co| {
            _ = poll_once(&mut Box::pin(async { co.wait(future::pending::<()>()) }.shield()));
        });
        let suspended = started(suspended.unwrap());
        token.cancel();
        let dropper = async {
            drop(suspended);
            time::sleep(&ctx, Duration::ZERO).await
        };
        assert!(otus::is_cancelled(
            &ctx.block_on(dropper.with_cancel(&token)).unwrap().unwrap_err()
        ));
    });
}

#[test]
fn a_coroutine_never_outlives_a_thread_local_that_it_borrows() {
    use std::cell::{Cell, RefCell};
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    static LATE_USES: AtomicUsize = AtomicUsize::new(0);
    struct Borrowed;
    impl Drop for Borrowed {
        fn drop(&mut self) {
            IS_DESTROYED.set(true);
        }
    }
    struct Borrower;
    impl Drop for Borrower {
        fn drop(&mut self) {
            LATE_USES.fetch_add(IS_DESTROYED.get().into(), SeqCst);
        }
    }
    /// Drops its context, and may first let the coroutine go on.
    struct Owner(LocalContext, bool);
    impl Drop for Owner {
        fn drop(&mut self) {
            if self.1 {
                MAY_END.set(true);
                self.0.poll().unwrap();
            }
        }
    }
    thread_local! {
        static IS_DESTROYED: Cell<bool> = const { Cell::new(false) };
        static MAY_END: Cell<bool> = const { Cell::new(false) };
        static BORROWED: Borrowed = const { Borrowed };
        static OWNER: RefCell<Option<Owner>> = const { RefCell::new(None) };
    }
    fn borrow(co: &Yield) {
        BORROWED.with(|_| {
            let _borrower = Borrower;
            co.wait(future::poll_fn(|cx| {
                cx.waker().wake_by_ref();
                if MAY_END.get() { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
            }));
        });
    }

    on_every_backend(|backend| {
        for case in 0..8 {
            let [borrowed_first, is_second_coroutine, goes_on] =
                [1, 2, 4].map(|bit| case & bit != 0);
            let thread = std::thread::spawn(move || {
                if is_second_coroutine {
                    drop(started(Coroutine::new(|co| co.wait(future::pending::<()>())).unwrap()));
                }
                if borrowed_first {
                    BORROWED.with(|_| ());
                }
                OWNER.with_borrow_mut(|owner| {
                    let ctx = LocalContext::builder().backend(backend).build().unwrap();
                    drop(ctx.spawn_local(Coroutine::new(borrow).unwrap()));
                    ctx.poll_one().unwrap();
                    *owner = Some(Owner(ctx, goes_on));
                });
            });
            thread.join().unwrap();
            assert_eq!(LATE_USES.load(SeqCst), 0, "in case {case}");
        }
    });
}
