//! Signals among the threads, handlers and children of a process.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc;
use std::time::Instant;
use std::{mem, ptr, thread};

use otus::signal::{Signal, SignalSet};
use otus::{IoContext, time};

use crate::raise;
use crate::support::*;

pub(crate) fn action(signal: Signal) -> libc::sigaction {
    // SAFETY: zero bytes are a valid action, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        assert_eq!(libc::sigaction(signal.as_raw(), ptr::null(), &mut action), 0);
        action
    }
}

fn set_handler(signal: Signal, handler: libc::sighandler_t) {
    // SAFETY: the handlers here only count.
    assert_ne!(unsafe { libc::signal(signal.as_raw(), handler) }, libc::SIG_ERR);
}

/// The thread must not have been joined.
fn send_to_thread(thread: RawPthread, signal: Signal) {
    // SAFETY: as the caller promises.
    assert_eq!(unsafe { libc::pthread_kill(thread as _, signal.as_raw()) }, 0);
}

fn this_thread() -> RawPthread {
    // SAFETY: it cannot fail.
    unsafe { libc::pthread_self() as _ }
}

#[test]
fn a_second_interrupt_kills_once_the_set_is_dropped() {
    if !is_child() {
        let output = child_command().output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("took SIGINT"));
        return assert_eq!(output.status.signal(), Some(libc::SIGINT));
    }
    // A shell's background jobs start with it ignored.
    set_handler(Signal::INTERRUPT, libc::SIG_DFL);
    let ctx = IoContext::new().unwrap();
    let set = SignalSet::termination(&ctx).unwrap();
    raise(Signal::INTERRUPT);
    println!("took {}", ctx.wait_for(set.wait()).unwrap().unwrap());
    drop(set);
    raise(Signal::INTERRUPT);
}

#[test]
fn the_earlier_handler_is_called_meanwhile_and_comes_back_with_the_last_set() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: c_int) {
        CALLS.fetch_add(1, SeqCst);
    }
    in_child_process(|| {
        let earlier = count as extern "C" fn(c_int) as _;
        set_handler(Signal::TERMINATE, earlier);
        let ctx = IoContext::new().unwrap();
        ctx.poll().unwrap();
        let descriptors = open_descriptors();
        let [first, second] = [(); 2].map(|()| SignalSet::termination(&ctx).unwrap());
        drop(first);
        raise(Signal::TERMINATE);
        assert_eq!(CALLS.load(SeqCst), 1);
        second.close();
        assert_eq!(action(Signal::TERMINATE).sa_sigaction, earlier);
        raise(Signal::TERMINATE);
        assert_eq!(CALLS.load(SeqCst), 2);
        drop(second);
        assert_eq!(open_descriptors(), descriptors);
    });
}

#[test]
fn a_signal_to_any_thread_wakes_a_sleeping_context() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let (_alive, end) = mpsc::channel::<()>();
            let older = thread::spawn(move || end.recv());
            let set = SignalSet::new(&ctx, [Signal::USER1]).unwrap();
            for target in [Some(older.as_pthread_t()), Some(this_thread()), None] {
                let sender = thread::spawn(move || {
                    // Makes it likely that the context is asleep; the test holds either way.
                    thread::sleep(5 * MS);
                    send_to_thread(target.unwrap_or_else(this_thread), Signal::USER1);
                });
                assert_eq!(ctx.block_on(set.wait()).unwrap(), Signal::USER1);
                sender.join().unwrap();
            }
        });
    });
}

#[test]
fn a_hail_of_signals_disturbs_neither_timers_nor_transfers() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let set = SignalSet::new(&ctx, []).unwrap();
            set.add_with(Signal::USER1, otus::signal::Flags::new().restart(false)).unwrap();
            let ((near, far), bytes) = (tcp_pair(&ctx), pattern(1 << 20));
            let (runner, is_over, start) = (this_thread(), AtomicBool::new(false), Instant::now());
            let slept = submitted(&*ctx, time::sleep(&ctx, 50 * MS));
            let written = submitted(&*ctx, near.write_all(bytes.clone()));
            let read = submitted(&*ctx, far.read_exact(Vec::new(), bytes.len()));
            thread::scope(|threads| {
                threads.spawn(|| {
                    // Outlasts the timer by far, so that one which starts afresh would show.
                    while !is_over.load(SeqCst) {
                        send_to_thread(runner, Signal::USER1);
                        thread::sleep(MS);
                    }
                });
                ctx.run();
                is_over.store(true, SeqCst);
            });
            assert!(start.elapsed() >= 50 * MS);
            slept.try_recv().unwrap().unwrap();
            written.try_recv().unwrap().unwrap();
            assert!(read.try_recv().unwrap().unwrap().1 == bytes);
        });
    });
}

#[test]
fn a_forked_child_dies_of_its_own_signal_and_the_parent_never_hears() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let set = SignalSet::termination(&ctx).unwrap();
            let (stream, mut peer) = with_peer(&ctx);
            let mut wait = started(set.wait());
            for _ in 0..rounds(50, 1000) {
                let mut status = 0;
                // SAFETY: the child makes only async-signal-safe calls, and ends within the minute.
                unsafe {
                    let child = libc::fork();
                    if child == 0 {
                        libc::sleep(60);
                        libc::_exit(0);
                    }
                    assert!(child > 0);
                    libc::kill(child, libc::SIGTERM);
                    assert_eq!(libc::waitpid(child, &mut status, 0), child);
                }
                assert_eq!(
                    std::process::ExitStatus::from_raw(status).signal(),
                    Some(libc::SIGTERM)
                );
            }
            peer.write_all(b"ping").unwrap();
            ctx.block_on(stream.write_all(ctx.block_on(stream.recv()).unwrap().unwrap())).unwrap();
            peer.read_exact(&mut [0; 4]).unwrap();
            assert!(poll_once(&mut wait).is_pending());
            raise(Signal::TERMINATE);
            assert_eq!(ctx.block_on(wait).unwrap(), Signal::TERMINATE);
        });
    });
}

#[test]
fn sets_come_and_go_while_handlers_run() {
    in_child_process(|| {
        let ctx = IoContext::new().unwrap();
        let steady = SignalSet::new(&ctx, [Signal::USER1]).unwrap();
        thread::scope(|threads| {
            let sender = threads.spawn(|| (0..5000).for_each(|_| raise(Signal::USER1)));
            while !sender.is_finished() {
                drop(SignalSet::new(&ctx, [Signal::USER1]).unwrap());
            }
        });
        assert!((0..5000).all(|_| poll_once(&mut steady.wait()).is_ready()));
        assert!(poll_once(&mut steady.wait()).is_pending());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn waiting_for_a_signal_starts_no_thread() {
    in_child_process(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let ctx = IoContext::new().unwrap();
        let wait = started(SignalSet::termination(&ctx).unwrap().wait());
        raise(Signal::TERMINATE);
        assert_eq!(ctx.block_on(wait).unwrap().unwrap(), Signal::TERMINATE);
        assert_eq!(threads(), before);
    });
}

/// The handler wakes the set's thread, which takes the processor before the handler has returned.
#[cfg(target_os = "linux")]
#[test]
fn a_real_time_thread_can_drop_a_set_whose_handler_it_has_preempted() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    fn run_in_real_time(priority: c_int) -> bool {
        // SAFETY: zero bytes are a valid parameter, and the call only reads it.
        unsafe {
            let mut parameter: libc::sched_param = mem::zeroed();
            parameter.sched_priority = priority;
            libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameter) == 0
        }
    }

    if !thread::spawn(|| run_in_real_time(2)).join().unwrap() {
        return skip("real-time scheduling is not allowed");
    }
    in_child_process(|| {
        // The system ends the process if a real-time thread spins for this many microseconds.
        setrlimit(Resource::Rttime, Rlimit { current: Some(500_000), maximum: Some(500_000) })
            .unwrap();
        let mut processor = CpuSet::new();
        processor.set(sched_getcpu());
        sched_setaffinity(None, &processor).unwrap();
        assert!(run_in_real_time(1));
        for &backend in backends() {
            let (listening, is_listening) = mpsc::channel();
            let waiter = thread::spawn(move || {
                assert!(run_in_real_time(2));
                let ctx = shared(backend);
                let set = SignalSet::termination(&ctx).unwrap();
                listening.send(()).unwrap();
                assert_eq!(ctx.block_on(set.wait()).unwrap().unwrap(), Signal::TERMINATE);
            });
            is_listening.recv().unwrap();
            raise(Signal::TERMINATE);
            waiter.join().unwrap();
        }
    });
}
