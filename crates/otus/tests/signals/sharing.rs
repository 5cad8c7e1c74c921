//! Sharing a signal with another library's handler, and doing without a default action.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use otus::IoContext;
use otus::signal::{Signal, SignalSet};

use crate::raise;
use crate::support::*;

static HEARD: AtomicUsize = AtomicUsize::new(0);

/// Listens in the way that `tokio::signal` does.
fn listen_elsewhere() {
    // SAFETY: the action only counts.
    unsafe { signal_hook_registry::register(libc::SIGTERM, || _ = HEARD.fetch_add(1, SeqCst)) }
        .unwrap();
}

/// Checks that both `set` and the other listener hear a signal once, and then the listener alone.
fn assert_shared_until_dropped(set: SignalSet) {
    raise(Signal::TERMINATE);
    assert_eq!(HEARD.swap(0, SeqCst), 1);
    assert!(poll_once(&mut set.wait()).is_ready() && poll_once(&mut set.wait()).is_pending());
    drop(set);
    raise(Signal::TERMINATE);
    assert_eq!(HEARD.swap(0, SeqCst), 1);
}

#[test]
fn a_listener_that_was_there_first_goes_on_hearing() {
    in_child_process(|| {
        listen_elsewhere();
        let ctx = IoContext::new().unwrap();
        for _ in 0..2 {
            assert_shared_until_dropped(SignalSet::termination(&ctx).unwrap());
        }
    });
}

#[test]
fn a_listener_that_came_later_outlives_the_set_and_shares_with_the_next() {
    in_child_process(|| {
        let ctx = IoContext::new().unwrap();
        let set = SignalSet::termination(&ctx).unwrap();
        listen_elsewhere();
        assert_shared_until_dropped(set);
        assert_shared_until_dropped(SignalSet::termination(&ctx).unwrap());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_second_request_to_stop_ends_process_1() {
    use std::os::unix::process::CommandExt;

    if is_child() {
        assert_eq!(std::process::id(), 1);
        let ctx = IoContext::new().unwrap();
        let wait = SignalSet::termination(&ctx).unwrap().wait();
        raise(Signal::TERMINATE);
        println!("took {}", ctx.wait_for(wait).unwrap().unwrap());
        return raise(Signal::TERMINATE);
    }
    let mut command = child_command();
    // SAFETY: the hook does nothing. It makes `std` fork, which a thread can do after `unshare`.
    unsafe { command.pre_exec(|| Ok(())) };
    watched("a namespace of its own".to_owned(), move || {
        // SAFETY: it takes no pointer, and affects only the children of this thread.
        if unsafe { libc::unshare(libc::CLONE_NEWPID) } != 0 {
            return skip("a process namespace cannot be made");
        }
        let output = command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("took SIGTERM"));
        assert_eq!(output.status.code(), Some(128 + libc::SIGTERM));
    });
}
