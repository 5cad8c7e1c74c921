use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Wake;
use std::thread;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::*;
use crate::{Backend, CancelToken, FutureExt, IoContext, is_cancelled};

const PATIENCE: Duration = Duration::from_secs(60);

fn on_every_backend(test: impl Fn(IoContext)) {
    let contexts =
        Backend::ALL.iter().map(|&backend| IoContext::builder().backend(backend).build());
    assert_ne!(contexts.flatten().map(test).count(), 0);
}

fn start<T: Send>(mut call: Call<T>) -> Call<T> {
    assert!(Call::poll(&mut call, &Context::from_waker(Waker::noop())).is_pending());
    call
}

/// Tells on which thread it was dropped or woken.
#[derive(Debug)]
struct Witness(Sender<ThreadId>);

impl Drop for Witness {
    fn drop(&mut self) {
        _ = self.0.send(thread::current().id());
    }
}

impl Wake for Witness {
    fn wake(self: Arc<Self>) {}
}

/// A call that has begun, and blocks until `gate` is dropped.
struct Stuck {
    call: Call<io::Result<Witness>>,
    gate: Sender<()>,
    result_dropped: Receiver<ThreadId>,
}

fn stuck(ctx: &IoContext, threads: &'static Threads<Pooled>, abandonable: bool) -> Stuck {
    let ((gate, opened), (begin, begun)) = (mpsc::channel(), mpsc::channel());
    let (witness, result_dropped) = mpsc::channel();
    let body = move |go: io::Result<()>| {
        begin.send(()).unwrap();
        _ = opened.recv_timeout(PATIENCE);
        go.map(|()| Witness(witness))
    };
    let abandon = abandonable.then_some(Err as fn(_) -> _);
    let call = start(Call::new(&ctx.core, threads, abandon, Box::new(body)));
    begun.recv_timeout(PATIENCE).unwrap();
    Stuck { call, gate, result_dropped }
}

fn cancelled() -> CancelToken {
    let token = CancelToken::new();
    token.cancel();
    token
}

#[test]
fn calls_that_keep_ending_at_once_starve_no_timer() {
    /// Acts as a queue of writes does, of which each ends before its runner can sleep.
    struct Chain(Arc<Core>, Instant);
    impl Registered for Chain {
        fn close(self: Arc<Self>) {
            self.0.poller.registry.remove(0);
        }

        fn resume(self: Arc<Self>, _: &mut Wakeups) {
            assert!(Instant::now() < self.1, "the timer has not fired");
            self.0.await_call();
            Driver::resume_on_runner(&self.0, 0);
        }
    }

    on_every_backend(|ctx| {
        let chain = Arc::new(Chain(ctx.core.clone(), Instant::now() + PATIENCE));
        assert_eq!(ctx.core.poller.register(chain.clone()).ok(), Some(0));
        let wait = async {
            chain.resume(&mut Wakeups::default());
            crate::time::sleep(&ctx, Duration::from_millis(5)).await
        };
        ctx.block_on(wait).unwrap().unwrap();
    });
}

#[test]
fn a_call_that_hangs_holds_up_no_other_call_no_cancel_and_no_teardown() {
    on_every_backend(|ctx| {
        let [first, second] = [(); 2].map(|()| stuck(&ctx, &ABANDONABLE, true));
        assert_eq!(ctx.wait_for(Call::abandonable(&ctx.core, || Ok(7))).unwrap().unwrap(), 7);
        let error = ctx.block_on(first.call.cancel_after(Duration::from_millis(1))).unwrap();
        assert_eq!(error.unwrap_err().kind(), io::ErrorKind::TimedOut);
        drop(ctx);
        assert!(is_cancelled(&crate::scheduler::park_on(second.call).unwrap_err()));
        drop((first.gate, second.gate));
        first.result_dropped.recv_timeout(PATIENCE).unwrap();
        second.result_dropped.recv_timeout(PATIENCE).unwrap();
    });
}

#[test]
fn a_cancel_withdraws_a_waiting_call_and_lets_a_running_one_report() {
    static ONE: Threads<Pooled> = Threads::new(1, IDLE_TIME, Pooled::run);
    on_every_backend(|ctx| {
        let Stuck { call, gate, .. } = stuck(&ctx, &ONE, false);
        let waiting = start(Call::new(&ctx.core, &ONE, None, Box::new(|go| (go, "buffer"))));
        let waiting = async { io::Result::Ok(waiting.await) }.with_cancel(&cancelled());
        let (go, buffer) = ctx.wait_for(waiting).unwrap().unwrap();
        assert!(is_cancelled(&go.unwrap_err()));
        assert_eq!((buffer, ONE.alive()), ("buffer", 1));

        let mut running = std::pin::pin!(call.with_cancel(&cancelled()));
        assert!(running.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(gate);
        ctx.wait_for(running).unwrap().unwrap();
    });
}

#[test]
fn a_call_is_work_and_its_wake_and_unwanted_result_are_left_to_a_runner() {
    on_every_backend(|ctx| {
        let [mut awaited, dropped] = [(); 2].map(|()| stuck(&ctx, &FILE_THREADS, false));
        let (witness, woken) = mpsc::channel();
        let waker = Waker::from(Arc::new(Witness(witness)));
        assert!(Call::poll(&mut awaited.call, &Context::from_waker(&waker)).is_pending());
        drop((waker, dropped.call));
        ctx.poll().unwrap();
        assert!(!ctx.stopped());
        drop((awaited.gate, dropped.gate));
        ctx.run_for(PATIENCE).unwrap();
        assert!(ctx.stopped());
        assert_eq!(woken.try_recv(), Ok(thread::current().id()));
        assert_eq!(dropped.result_dropped.try_recv(), Ok(thread::current().id()));
    });
}

#[test]
fn a_call_on_a_dropped_context_fails_without_running() {
    let core = IoContext::new().unwrap().core.clone();
    assert!(is_cancelled(&crate::scheduler::park_on(Call::owning(&core, |go| go)).unwrap_err()));
}

#[test]
fn idle_threads_exit_and_new_ones_start() {
    static BRIEF: Threads<Pooled> = Threads::new(4, Duration::from_millis(1), Pooled::run);
    let ctx = IoContext::builder().manual_clock().build().unwrap();
    for _ in 0..3 {
        ctx.wait_for(Call::new(&ctx.core, &BRIEF, None, Box::new(|go| go))).unwrap().unwrap();
        let began = Instant::now();
        while BRIEF.alive() > 0 {
            assert!(began.elapsed() < PATIENCE);
            thread::yield_now();
        }
    }
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn the_threads_block_every_signal_and_their_creator_keeps_its_mask() {
    fn unblocked() -> Vec<i32> {
        // SAFETY: zero bytes are a valid set, which these calls only fill and read.
        unsafe {
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            (1..32).filter(|&signal| libc::sigismember(&mask, signal) == 0).collect()
        }
    }
    static FRESH: Threads<Pooled> = Threads::new(1, IDLE_TIME, Pooled::run);
    let (ctx, before) = (IoContext::new().unwrap(), unblocked());
    let mut inside =
        ctx.wait_for(Call::new(&ctx.core, &FRESH, None, Box::new(|_| unblocked()))).unwrap();
    inside.retain(|&signal| signal != libc::SIGKILL && signal != libc::SIGSTOP);
    assert_eq!(inside, [0; 0]);
    assert_eq!(unblocked(), before);
}

#[test]
fn a_waker_that_panics_after_its_context_has_gone_costs_no_thread() {
    struct Panicking;
    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            panic!("in a waker");
        }
    }
    static ONE: Threads<Pooled> = Threads::new(1, IDLE_TIME, Pooled::run);
    on_every_backend(|ctx| {
        let Stuck { mut call, gate, .. } = stuck(&ctx, &ONE, false);
        drop(ctx);
        let waker = Waker::from(Arc::new(Panicking));
        assert!(Call::poll(&mut call, &Context::from_waker(&waker)).is_pending());
        drop(gate);
        let ctx = IoContext::new().unwrap();
        let next = Call::new(&ctx.core, &ONE, None, Box::new(|go| go));
        ctx.wait_for(next.cancel_after(PATIENCE)).unwrap().unwrap();
    });
}
