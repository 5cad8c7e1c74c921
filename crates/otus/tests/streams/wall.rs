use std::io::ErrorKind;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use otus::time::{self, WallClock, WallTimer};
use otus::{FutureExt, is_cancelled};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// A wall clock that keeps pace with a manual one.
struct Dial {
    clock: WallClock,
    origin: Arc<Mutex<SystemTime>>,
    readings: Arc<AtomicUsize>,
}

impl Dial {
    fn new(ctx: &Ctx) -> Self {
        let origin = Arc::new(Mutex::new(UNIX_EPOCH));
        let readings = Arc::new(AtomicUsize::new(0));
        let (handle, start, set, count) =
            (ctx.handle(), time::now(ctx), origin.clone(), readings.clone());
        let clock = WallClock::with_source(ctx, move || {
            count.fetch_add(1, Relaxed);
            *set.lock().unwrap() + (time::now(&handle) - start)
        });
        Self { clock, origin, readings }
    }
}

fn pass(ctx: &Ctx, time: Duration) -> usize {
    time::advance(ctx, time).unwrap();
    ctx.restart();
    ctx.poll()
}

#[test]
fn a_timer_on_the_systems_clock_is_work_and_is_never_early() {
    on_every_context(|ctx| {
        let clock = WallClock::new(&ctx);
        for expiry in [SystemTime::now() + 3 * MS, UNIX_EPOCH] {
            let result = submitted(&*ctx, WallTimer::at(&clock, expiry).wait());
            ctx.restart();
            ctx.run();
            result.try_recv().unwrap().unwrap();
            assert!(SystemTime::now() >= expiry);
        }
    });
}

#[test]
fn a_timer_waits_longer_when_the_clock_is_set_back() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let dial = Dial::new(&ctx);
        let result = submitted(&*ctx, WallTimer::at(&dial.clock, UNIX_EPOCH + SECOND).wait());
        *dial.origin.lock().unwrap() -= FOREVER;
        pass(&ctx, SECOND);
        pass(&ctx, FOREVER - MS);
        assert!(result.try_recv().is_err());
        pass(&ctx, MS);
        result.try_recv().unwrap().unwrap();
    });
}

#[test]
fn timers_follow_within_a_second_when_the_clock_is_set_forward() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let dial = Dial::new(&ctx);
        let wait = |after| submitted(&*ctx, WallTimer::at(&dial.clock, UNIX_EPOCH + after).wait());
        let (passed, nearer) = (wait(FOREVER), wait(FOREVER + 1500 * MS));
        pass(&ctx, 5 * SECOND);
        *dial.origin.lock().unwrap() += FOREVER - 5 * SECOND;
        pass(&ctx, SECOND);
        passed.try_recv().unwrap().unwrap();
        pass(&ctx, 499 * MS);
        assert!(nearer.try_recv().is_err());
        pass(&ctx, MS);
        nearer.try_recv().unwrap().unwrap();
    });
}

#[test]
fn a_wait_begun_during_a_brief_change_is_corrected_too() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let dial = Dial::new(&ctx);
        let _earlier = started(WallTimer::at(&dial.clock, UNIX_EPOCH + FOREVER).wait());
        *dial.origin.lock().unwrap() -= FOREVER;
        let result = submitted(&*ctx, WallTimer::at(&dial.clock, UNIX_EPOCH + SECOND).wait());
        *dial.origin.lock().unwrap() += FOREVER;
        pass(&ctx, SECOND);
        result.try_recv().unwrap().unwrap();
    });
}

#[test]
fn the_clock_is_read_once_a_second_for_all_waits_and_not_at_all_for_none() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let dial = Dial::new(&ctx);
        let timer = WallTimer::at(&dial.clock, UNIX_EPOCH + FOREVER);
        let activity = || {
            dial.readings.store(0, Relaxed);
            let jobs: usize = (0..10).map(|_| pass(&ctx, SECOND)).sum();
            (jobs, dial.readings.load(Relaxed))
        };
        assert_eq!(activity(), (0, 0));
        let _results: Vec<_> = (0..100).map(|_| submitted(&*ctx, timer.wait())).collect();
        assert_eq!(activity(), (0, 10));
        assert_eq!((timer.cancel(), ctx.run()), (100, 100));
        assert_eq!(activity(), (0, 0));
    });
}

#[test]
fn waits_end_by_a_cancel_a_new_expiry_a_scope_or_the_contexts_drop() {
    on_every_context(|ctx| {
        let later = SystemTime::now() + FOREVER;
        let timer = WallTimer::at(&WallClock::new(&ctx), later);
        let (oldest, unpolled) = (started(timer.wait()), timer.wait());
        assert_eq!(timer.cancel_one(), 1);
        assert!(is_cancelled(&ctx.block_on(oldest).unwrap_err()));
        let error = ctx.block_on(timer.wait().cancel_after(MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);

        assert_eq!((timer.expire_at(UNIX_EPOCH), timer.expiry()), (1, UNIX_EPOCH));
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));
        let (mut finished, counted) = (timer.wait(), started(timer.wait()));
        ctx.block_on(&mut finished).unwrap();
        assert_eq!(timer.expire_at(later), 1);
        assert!(is_cancelled(&ctx.block_on(counted).unwrap_err()));

        let mut last = started(timer.wait());
        drop(ctx);
        assert!(matches!(poll_once(&mut last), Poll::Ready(Err(error)) if is_cancelled(&error)));
    });
}
