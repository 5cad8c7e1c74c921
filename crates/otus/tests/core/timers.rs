use std::io::ErrorKind;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use otus::time::{self, Interval, Timer};
use otus::{Executor, is_cancelled};

use crate::support::*;

#[test]
fn no_wait_ends_early() {
    on_every_context(|ctx| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let deadline = simulator::now() + Duration::from_micros(random.u64(0..20_000));
            ctx.submit(time::sleep_until(&ctx, deadline), move |result| {
                assert!(result.is_ok() && simulator::now() >= deadline);
            });
        }
        assert_eq!(ctx.run(), 1000);
        let started = simulator::now();
        ctx.wait_for(Timer::after(&ctx, 3 * MS).wait()).unwrap().unwrap();
        assert!(simulator::now() - started >= 3 * MS);
        let expiry = simulator::now() + 3 * MS;
        ctx.wait_for(Timer::at(&ctx, expiry).wait()).unwrap().unwrap();
        assert!(simulator::now() >= expiry);
    });
}

#[test]
fn a_handler_can_rearm_its_timer_from_the_old_expiry() {
    fn again(handle: otus::Handle, timer: Timer, left: u32) {
        if left > 0 {
            assert_eq!(timer.expire_at(timer.expiry() + 2 * MS), 0);
            handle.clone().submit(timer.wait(), move |result| {
                result.unwrap();
                again(handle, timer, left - 1);
            });
        }
    }
    on_every_context(|ctx| {
        let started = simulator::now();
        again(ctx.handle(), Timer::at(&ctx, started), 5);
        assert_eq!(ctx.run(), 5);
        assert!(simulator::now() - started >= 10 * MS);
    });
}

#[test]
fn cancel_counts_the_waits_it_ends_and_keeps_the_expiry() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let timer = Timer::after(&ctx, FOREVER);
        let (polled, unpolled) = (started(timer.wait()), timer.wait());
        drop(timer.wait());
        assert_eq!((timer.cancel(), timer.cancel()), (2, 0));
        assert!(is_cancelled(&ctx.block_on(polled).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));

        let later = submitted(&*ctx, timer.wait());
        time::advance(&ctx, FOREVER - Duration::from_nanos(1)).unwrap();
        assert_eq!(ctx.poll(), 0);
        assert!(!ctx.stopped());
        time::advance(&ctx, Duration::from_nanos(1)).unwrap();
        assert_eq!(ctx.poll(), 1);
        later.recv().unwrap().unwrap();
    });
}

#[test]
fn cancel_one_ends_the_oldest_wait_and_a_new_expiry_ends_the_rest() {
    on_every_context(|ctx| {
        let timer = Timer::after(&ctx, MS);
        let [first, second] = [(); 2].map(|()| submitted(&*ctx, timer.wait()));
        assert_eq!(timer.cancel_one(), 1);
        ctx.run();
        assert!(first.recv().unwrap().is_err() && second.recv().unwrap().is_ok());
        assert_eq!(timer.cancel_one(), 0);
        let waits = [timer.wait(), timer.wait()];
        assert_eq!(timer.expire_after(FOREVER), 2);
        assert!(waits.into_iter().all(|wait| ctx.block_on(wait).is_err()));
    });
}

#[test]
fn a_wait_that_cancel_one_spares_ends_at_the_expiry() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let timer = Timer::after(&ctx, FOREVER);
        let [_first, spared] = [(); 2].map(|()| submitted(&*ctx, timer.wait()));
        timer.cancel_one();
        time::advance(&ctx, FOREVER - MS).unwrap();
        assert_eq!(ctx.poll(), 1);
        assert!(spared.try_recv().is_err());
        time::advance(&ctx, MS).unwrap();
        assert_eq!(ctx.run(), 1);
        spared.recv().unwrap().unwrap();
    });
}

#[test]
fn timers_at_the_ends_of_time_fire_or_cancel_one_by_one() {
    on_every_context(|ctx| {
        let long_ago = Instant::now().checked_sub(Duration::from_secs(1)).unwrap();
        let never: Vec<_> = (0..50).map(|_| Timer::after(&ctx, Duration::MAX)).collect();
        for timer in &never {
            assert!(timer.expiry() > Instant::now() + FOREVER);
            ctx.submit(timer.wait(), |result| assert!(result.is_err()));
            ctx.submit(Timer::at(&ctx, long_ago).wait(), |result| result.unwrap());
        }
        (0..50).for_each(|_| assert_eq!(ctx.run_one(), 1));
        assert_eq!(ctx.run_for(MS), 0);
        assert!(never.iter().all(|timer| timer.cancel() == 1));
        assert_eq!(ctx.run(), 50);
    });
}

#[test]
fn a_cancel_after_the_expiry_agrees_with_the_result() {
    on_every_context(|ctx| {
        let deadline = Instant::now() + MS;
        let (first, second) = (Timer::at(&ctx, deadline), Timer::at(&ctx, deadline));
        let (sender, cancelled) = mpsc::channel();
        let victim = second.clone();
        ctx.submit(first.wait(), move |_| sender.send(victim.cancel()).unwrap());
        let result = submitted(&*ctx, second.wait());
        ctx.run();
        assert_eq!(cancelled.recv().unwrap() == 1, result.recv().unwrap().is_err());
    });
}

#[test]
fn a_timer_armed_from_another_thread_wakes_a_sleeping_run() {
    on_every_context(|ctx| {
        let (handle, guard) = (ctx.handle(), ctx.work_guard());
        let _far = started(time::sleep(&ctx, FOREVER));
        let arming = thread::spawn(move || {
            for _ in 0..20 {
                submitted(&handle, time::sleep(&handle, MS)).recv().unwrap().unwrap();
            }
            handle.stop();
            drop(guard);
        });
        assert_eq!(ctx.run(), 20);
        arming.join().unwrap();
    });
}

#[test]
fn a_timer_that_a_handler_overran_fires_without_a_further_wait() {
    on_every_context(|ctx| {
        let deadline = Instant::now() + 2 * MS;
        ctx.submit(time::sleep_until(&ctx, deadline), drop);
        ctx.post(move || while Instant::now() < deadline {});
        assert_eq!(ctx.poll(), 2);
    });
}

#[test]
fn timeout_gives_the_output_or_drops_the_future() {
    on_every_context(|ctx| {
        assert_eq!(ctx.block_on(time::timeout(&ctx, Duration::ZERO, async { 1 })), Ok(1));
        let error = ctx.block_on(time::timeout(&ctx, MS, time::sleep(&ctx, FOREVER))).unwrap_err();
        assert_eq!(std::io::Error::from(error).kind(), ErrorKind::TimedOut);
        assert_eq!(ctx.run(), 0);
    });
}

#[test]
fn an_interval_keeps_its_phase_and_skips_missed_ticks() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let start = time::now(&ctx);
        let interval = Interval::every(&ctx, 10 * MS);
        drop(started(interval.tick()));
        for (step, due) in [(12, 10), (35, 20), (3, 50)] {
            let tick = submitted(&*ctx, interval.tick());
            assert_eq!(ctx.poll(), 0);
            time::advance(&ctx, step * MS).unwrap();
            ctx.run();
            assert_eq!(tick.recv().unwrap().unwrap(), start + due * MS);
            ctx.restart();
        }
    });
}

#[test]
fn a_reset_puts_off_the_ticks_of_an_interval_that_are_waited_for_or_due() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (start, interval) = (time::now(&ctx), Interval::every(&ctx, 10 * MS));
        let pass = |step: u32| {
            time::advance(&ctx, step * MS).unwrap();
            ctx.restart();
            ctx.poll();
        };
        let waiting = submitted(&*ctx, interval.tick());
        pass(7);
        interval.reset();
        pass(9);
        assert!(waiting.try_recv().is_err());
        pass(1);
        assert_eq!(waiting.try_recv().unwrap().unwrap(), start + 17 * MS);
        pass(25);
        interval.reset();
        let next = submitted(&*ctx, interval.tick());
        pass(10);
        assert_eq!(next.try_recv().unwrap().unwrap(), start + 52 * MS);
    });
}

#[test]
fn only_a_manual_clock_can_be_advanced() {
    on_every_context(|ctx| {
        assert_eq!(time::advance(&ctx, MS).unwrap_err().kind(), ErrorKind::Unsupported)
    });
}

#[test]
fn a_wait_outlives_the_move_and_the_replacement_of_its_timer() {
    on_every_context(|ctx| {
        let other = ctx.sibling();
        let timer = Timer::after(&ctx, MS);
        let waited = submitted(&*ctx, timer.wait());
        let mut moved = Box::new(timer);
        *moved = Timer::after(&other, FOREVER);
        assert_eq!((moved.cancel(), other.run(), ctx.run()), (0, 0, 1));
        assert!(matches!(Vec::from_iter(waited)[..], [Ok(())]));
    });
}
