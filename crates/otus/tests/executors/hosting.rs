//! A local context inside someone else's loop.

use std::io::Write;

use otus::{Backend, Executor, LocalContext, Task, time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::{FOREVER, MS, on_every_backend, thread, with_peer};

fn on_every_host(test: fn(&LocalContext)) {
    on_every_backend(move |backend| {
        let ctx = LocalContext::builder().backend(backend).build().unwrap();
        assert_eq!(ctx.host_descriptor().is_err(), backend == Backend::Poll);
        if backend != Backend::Poll {
            let _work = ctx.work_guard();
            test(&ctx);
        }
    });
}

fn turns_readable(ctx: &LocalContext, seconds: i64) -> bool {
    let mut watched = [PollFd::from_borrowed_fd(ctx.host_descriptor().unwrap(), PollFlags::IN)];
    let timeout = Timespec { tv_sec: seconds, tv_nsec: 0 };
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout))).unwrap() == 1
}

/// Polls only when the descriptor says so, as a host does.
fn host<T>(ctx: &LocalContext, task: Task<T>) -> T {
    while !task.is_finished() {
        assert!(turns_readable(ctx, 20), "the host was not woken");
        ctx.poll().unwrap();
    }
    task.wait().unwrap().unwrap()
}

/// Polls until the descriptor is quiet, which it must soon be.
fn settle(ctx: &LocalContext) {
    assert!((0..10).any(|_| (ctx.poll().unwrap(), !turns_readable(ctx, 0)).1), "the host spins");
}

#[test]
fn the_host_is_woken_for_posts_from_any_thread() {
    on_every_host(|ctx| {
        for round in 0..50 {
            settle(ctx);
            assert_eq!(host(ctx, ctx.call(move || round)), round);
            let ((sender, receiver), handle) = (otus::sync::oneshot(), ctx.handle());
            let task = ctx.spawn(receiver);
            settle(ctx);
            thread::spawn(move || handle.post(move || sender.send(round).unwrap()));
            assert_eq!(host(ctx, task).unwrap(), round);
        }
    });
}

#[test]
fn the_host_is_woken_for_timers_set_inside_and_outside_the_loop() {
    on_every_host(|ctx| {
        ctx.submit(time::sleep(ctx, FOREVER), drop);
        host(ctx, ctx.spawn(time::sleep(ctx, 3 * MS))).unwrap();
        let (sender, receiver) = otus::sync::oneshot();
        let task = ctx.spawn(receiver);
        settle(ctx);
        ctx.submit(time::sleep(ctx, 3 * MS), move |slept| sender.send(slept).unwrap());
        host(ctx, task).unwrap().unwrap();
        settle(ctx);
    });
}

#[test]
fn the_host_is_woken_for_input() {
    on_every_host(|ctx| {
        let (stream, mut peer) = with_peer(ctx);
        for byte in 0..20 {
            let task = ctx.spawn(stream.recv());
            settle(ctx);
            peer.write_all(&[byte]).unwrap();
            assert_eq!(*host(ctx, task).unwrap().unwrap(), [byte]);
        }
        settle(ctx);
    });
}

#[test]
fn reads_that_began_before_the_context_was_hosted_wake_the_host_at_once() {
    on_every_backend(|backend| {
        let ctx = LocalContext::builder().backend(backend).build().unwrap();
        let (_work, (stream, mut peer)) = (ctx.work_guard(), with_peer(&ctx));
        let mut read = ctx.spawn(stream.recv());
        ctx.poll().unwrap();
        for _ in (0..20).filter(|_| ctx.host_descriptor().is_ok()) {
            settle(&ctx);
            peer.write_all(b"x").unwrap();
            // Linux delivers on loopback within the call, so any wait would be Otus's delay.
            assert!(turns_readable(&ctx, if cfg!(target_os = "linux") { 0 } else { 20 }));
            let next = ctx.spawn(stream.recv());
            assert_eq!(&*host(&ctx, std::mem::replace(&mut read, next)).unwrap().unwrap(), b"x");
        }
    });
}
