//! Waiting for priority events. TCP's urgent data raises them as a GPIO line's edge does.

use std::io::{ErrorKind, Write};
use std::mem::MaybeUninit;

use otus::pipe::Watcher;
use otus::{FutureExt, is_cancelled};
use socket2::SockRef;

use crate::process::assert_sleeps;
use crate::support::*;

#[test]
fn a_priority_wait_sleeps_through_ordinary_input_and_completes_until_the_event_is_taken() {
    on_every_context(|ctx| {
        let (near, mut far) = std_pair();
        let watcher = Watcher::new(&ctx, &near).unwrap();
        far.write_all(b"ordinary").unwrap();
        for _ in 0..2 {
            let wait = submitted(&*ctx, watcher.priority_event());
            assert_sleeps(&ctx);
            assert!(wait.try_recv().is_err());
            SockRef::from(&far).send_out_of_band(b"!").unwrap();
            ctx.run();
            wait.try_recv().unwrap().unwrap();
            ctx.block_on(watcher.priority_event()).unwrap();
            SockRef::from(&near).recv_out_of_band(&mut [MaybeUninit::uninit()]).unwrap();
            ctx.restart();
        }
    });
}

#[test]
fn a_priority_wait_is_cancelled_dropped_and_closed_as_the_others_are() {
    on_every_context(|ctx| {
        let (near, far) = std_pair();
        let watcher = Watcher::new(&ctx, &near).unwrap();
        let waits = [started(watcher.priority_event()), watcher.priority_event()];
        watcher.clone().cancel();
        for wait in waits {
            assert!(is_cancelled(&ctx.block_on(wait).unwrap_err()));
        }
        let late = ctx.block_on(watcher.priority_event().cancel_after(MS)).unwrap_err();
        assert_eq!(late.kind(), ErrorKind::TimedOut);
        let dropped = started(watcher.priority_event());
        SockRef::from(&far).send_out_of_band(b"!").unwrap();
        ctx.poll();
        drop(dropped);
        ctx.block_on(watcher.priority_event()).unwrap();

        let watcher = Watcher::new(&ctx, &far).unwrap();
        let wait = started(watcher.priority_event());
        watcher.close();
        for wait in [wait, watcher.priority_event()] {
            assert!(is_cancelled(&ctx.block_on(wait).unwrap_err()));
        }
    });
}

#[test]
fn a_regular_file_has_no_priority_events() {
    on_every_context(|ctx| {
        let watcher = Watcher::new(&ctx, tempfile::tempfile().unwrap()).unwrap();
        let error = ctx.block_on(watcher.priority_event()).unwrap_err();
        assert!(error.to_string().contains("no events"), "{error}");
    });
}
