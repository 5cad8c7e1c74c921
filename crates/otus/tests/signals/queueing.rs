//! Which wait gets which signal.

use std::io::ErrorKind;
use std::iter;
use std::task::Poll;

use otus::is_cancelled;
use otus::signal::{Flags, Signal, SignalSet};

use crate::raise;
use crate::support::*;

const BOTH: [Signal; 2] = [Signal::USER1, Signal::USER2];

fn alone(test: fn(Ctx)) {
    in_child_process(move || on_every_context(test));
}

fn queued(set: &SignalSet) -> Vec<Signal> {
    let next = || match poll_once(&mut set.wait()) {
        Poll::Ready(signal) => Some(signal.unwrap()),
        Poll::Pending => None,
    };
    iter::from_fn(next).collect()
}

#[test]
fn signals_queue_and_come_out_lowest_first() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        [Signal::USER2, Signal::USER1, Signal::USER2].into_iter().for_each(raise);
        assert_eq!(queued(&set), [Signal::USER1, Signal::USER2, Signal::USER2]);
    });
}

#[test]
fn more_signals_than_a_socket_holds_are_all_counted() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        (0..2000).for_each(|_| raise(Signal::USER1));
        assert_eq!(queued(&set).len(), 2000);
        let result = submitted(&*ctx, set.wait());
        raise(Signal::USER2);
        ctx.run();
        assert_eq!(result.try_recv().unwrap().unwrap(), Signal::USER2);
    });
}

#[test]
fn each_signal_completes_one_wait_in_order() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        let results = [(); 3].map(|()| submitted(&*ctx, set.wait()));
        BOTH.into_iter().for_each(raise);
        for (result, signal) in results.iter().zip(BOTH) {
            let first = iter::repeat_with(|| ctx.run_one()).find_map(|_| result.try_recv().ok());
            assert_eq!(first.unwrap().unwrap(), signal);
        }
        ctx.poll();
        set.cancel();
        ctx.run();
        assert!(is_cancelled(&results[2].try_recv().unwrap().unwrap_err()));
    });
}

#[test]
fn removing_a_signal_discards_its_queue() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        BOTH.into_iter().for_each(raise);
        assert!(set.remove(Signal::USER1) && !set.remove(Signal::USER1));
        BOTH.into_iter().for_each(|signal| set.add(signal).unwrap());
        assert_eq!(queued(&set), [Signal::USER2]);
    });
}

#[test]
fn a_signal_wakes_one_wait_in_each_set_that_has_it() {
    alone(|ctx| {
        let other = ctx.sibling();
        let sets = [&ctx, &ctx, &other].map(|ctx| SignalSet::new(ctx, [Signal::USER1]).unwrap());
        let bystander = SignalSet::new(&ctx, [Signal::USER2]).unwrap();
        let results = sets.each_ref().map(|set| submitted(&set.handle(), set.wait()));
        raise(Signal::USER1);
        assert_eq!((ctx.run(), other.run()), (2, 1));
        for (set, result) in sets.iter().zip(results) {
            assert_eq!(result.try_recv().unwrap().unwrap(), Signal::USER1);
            assert_eq!(queued(set), []);
        }
        assert_eq!(queued(&bystander), []);
    });
}

#[test]
fn a_dropped_or_cancelled_wait_loses_no_signal() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        let (dropped, heir) = (started(set.wait()), started(set.wait()));
        raise(Signal::USER1);
        ctx.poll();
        drop(dropped);
        assert_eq!(ctx.block_on(heir).unwrap(), Signal::USER1);

        let cancelled = started(set.wait());
        raise(Signal::USER2);
        set.cancel();
        let mut signals: Vec<_> = ctx.block_on(cancelled).into_iter().collect();
        signals.extend(queued(&set));
        assert_eq!(signals, [Signal::USER2]);
    });
}

#[test]
fn a_wait_whose_signal_was_found_is_past_cancelling() {
    alone(|ctx| {
        let set = SignalSet::new(&ctx, BOTH).unwrap();
        let wait = started(set.wait());
        raise(Signal::USER1);
        // The wait is the only work, and stops being work when it is woken.
        ctx.run();
        set.cancel();
        assert_eq!(ctx.block_on(wait).unwrap(), Signal::USER1);
    });
}

#[test]
fn conflicting_flags_are_refused_until_their_set_lets_go() {
    alone(|ctx| {
        let restarts = || crate::process::action(Signal::USER1).sa_flags & libc::SA_RESTART != 0;
        let interrupting = Flags::new().restart(false);
        let [easy, strict, rival] = [(); 3].map(|()| SignalSet::new(&ctx, []).unwrap());
        easy.add(Signal::USER1).unwrap();
        assert!(restarts());
        strict.add_with(Signal::USER1, interrupting).unwrap();
        for set in [&easy, &strict, &rival] {
            let error = set.add_with(Signal::USER1, Flags::new()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
        raise(Signal::USER1);
        assert_eq!([&easy, &strict, &rival].map(|set| queued(set).len()), [1, 1, 0]);
        rival.add(Signal::USER1).unwrap();
        assert!(!restarts());
        drop(strict);
        assert!(restarts());
        rival.add_with(Signal::USER1, Flags::new()).unwrap();
    });
}
