//! What holds while no signal comes.

use std::io::ErrorKind;

use otus::signal::{Signal, SignalSet};
use otus::{FutureExt, is_cancelled};

use crate::support::*;

#[test]
fn cancel_reaches_every_wait_and_leaves_the_set_usable() {
    on_every_context(|ctx| {
        let set = SignalSet::new(&ctx, []).unwrap();
        let waits = [started(set.wait()), set.wait()];
        set.cancel();
        for wait in waits {
            assert!(is_cancelled(&ctx.block_on(wait).unwrap_err()));
        }
        let error = ctx.block_on(set.wait().cancel_after(MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_wait_is_work_and_a_set_is_not() {
    on_every_context(|ctx| {
        let set = SignalSet::new(&ctx, []).unwrap();
        assert_eq!(ctx.run(), 0);
        ctx.restart();
        let result = submitted(&*ctx, set.wait());
        ctx.poll();
        assert!(!ctx.stopped());
        set.close();
        ctx.run();
        assert!(is_cancelled(&result.try_recv().unwrap().unwrap_err()));
    });
}

#[test]
fn a_set_that_outlives_its_context_returns_errors() {
    on_every_context(|ctx| {
        let (set, other) = (SignalSet::new(&ctx, []).unwrap(), ctx.sibling());
        let wait = started(set.wait());
        drop(ctx);
        assert!(is_cancelled(&other.block_on(wait).unwrap_err()));
        assert!(is_cancelled(&set.add(Signal::INTERRUPT).unwrap_err()));
    });
}

#[test]
fn what_cannot_be_waited_for_is_refused_by_name() {
    let ctx = otus::IoContext::new().unwrap();
    let mut numbers = vec![-1, 129, i32::MAX];
    numbers.extend(cfg_select! {
        unix => [0, libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV],
        windows => [3],
    });
    for number in numbers {
        let error = SignalSet::new(&ctx, [Signal::from_raw(number)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(&format!("signal {number}")), "{error}");
    }
}
