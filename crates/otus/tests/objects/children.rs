//! Child processes.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use futures_util::future::join;
use otus::pipe::PipeWriter;
use otus::process::Child;
use otus::{FutureExt, is_cancelled};

use crate::pipes::all_of;
use crate::support::*;

/// Runs whichever script this system's shell understands, with all three streams piped.
fn shell(ctx: &Ctx, unix: &str, windows: &str) -> Child {
    let [program, flag, script] =
        if cfg!(unix) { ["sh", "-c", unix] } else { ["cmd", "/c", windows] };
    let mut command = Command::new(program);
    command.args([flag, script]).stdin(Stdio::piped());
    Child::spawn(ctx, command.stdout(Stdio::piped()).stderr(Stdio::piped())).unwrap()
}

/// A child that exits with 3 when its input ends, and the pipe that keeps it running.
fn held(ctx: &Ctx) -> (Child, PipeWriter) {
    let child = shell(ctx, "read line; exit 3", "set /p line= & exit 3");
    let input = child.take_stdin().unwrap();
    (child, input)
}

fn exits_and_every_wait_is_told(ctx: &Ctx) {
    let (child, input) = held(ctx);
    let waits = [submitted(&**ctx, child.wait()), submitted(&**ctx, child.clone().wait())];
    ctx.poll();
    assert!(waits[0].try_recv().is_err() && child.try_wait().unwrap().is_none());
    drop(input);
    ctx.run();
    for wait in waits {
        assert_eq!(wait.try_recv().unwrap().unwrap().code(), Some(3));
    }
    assert_eq!(ctx.block_on(child.wait()).unwrap().code(), Some(3));
    assert_eq!(child.try_wait().unwrap().unwrap().code(), Some(3));
}

#[test]
fn every_wait_gives_the_status_and_counts_as_work() {
    on_every_context(|ctx| exits_and_every_wait_is_told(&ctx));
}

#[test]
fn the_three_pipes_are_streams_and_each_is_taken_once() {
    on_every_context(|ctx| {
        let child =
            shell(&ctx, "cat; echo trouble >&2", "set /p said=& set said& echo trouble 1>&2");
        let input = child.take_stdin().unwrap();
        let [output, errors] = [child.take_stdout().unwrap(), child.take_stderr().unwrap()];
        assert!(child.take_stdin().is_none() && child.take_stdout().is_none());
        let text = "some text\r\n".repeat(if cfg!(unix) { 50_000 } else { 1 });
        let feed = join(input.write_all(text.clone()), input.shutdown());
        let (echoed, _) = ctx.block_on(join(all_of(&output), feed));
        let expected = if cfg!(unix) { text } else { format!("said={text}") };
        assert!(echoed == expected.as_bytes());
        assert_eq!(ctx.block_on(all_of(&errors)).trim_ascii(), b"trouble");
        assert!(ctx.block_on(child.wait()).unwrap().success());
    });
}

#[test]
fn a_wait_closes_an_input_that_nobody_took() {
    on_every_context(|ctx| {
        let child = shell(&ctx, "read line; exit 3", "set /p line= & exit 3");
        assert_eq!(ctx.block_on(child.wait()).unwrap().code(), Some(3));
    });
}

#[test]
fn a_cancelled_or_dropped_wait_leaves_the_child_running() {
    on_every_context(|ctx| {
        let (child, input) = held(&ctx);
        let waits = [started(child.wait()), child.wait()];
        child.cancel();
        for wait in waits {
            assert!(is_cancelled(&ctx.block_on(wait).unwrap_err()));
        }
        let late = ctx.block_on(child.wait().cancel_after(MS)).unwrap_err();
        assert_eq!(late.kind(), ErrorKind::TimedOut);
        drop(started(child.wait()));
        ctx.run();
        assert!(child.try_wait().unwrap().is_none());
        drop(input);
        assert_eq!(ctx.block_on(child.wait()).unwrap().code(), Some(3));
        let too_late = child.wait();
        child.cancel();
        assert_eq!(ctx.block_on(too_late).unwrap().code(), Some(3));
    });
}

#[test]
fn a_kill_ends_the_child_and_another_does_nothing() {
    on_every_context(|ctx| {
        let (child, _input) = held(&ctx);
        let wait = started(child.wait());
        child.kill().unwrap();
        let status = ctx.block_on(wait).unwrap();
        assert!(!status.success() && status.code() != Some(3));
        child.kill().unwrap();
        assert_eq!(child.try_wait().unwrap(), Some(status));
    });
}

#[test]
fn a_child_outlives_its_context() {
    on_every_context(|ctx| {
        let other = ctx.sibling();
        let orphan = shell(&other, "exec sleep 60", "ping -n 60 127.0.0.1");
        let wait = started(orphan.wait());
        drop(other);
        assert!(is_cancelled(&ctx.block_on(wait).unwrap_err()));
        assert!(orphan.try_wait().unwrap().is_none());
        orphan.kill().unwrap();
    });
}

#[test]
fn a_program_or_directory_that_is_missing_is_named() {
    on_every_context(|ctx| {
        let error = Child::spawn(&ctx, &mut Command::new("otus-no-such-program")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains("otus-no-such-program"), "{error}");
        let mut command = Command::new(std::env::current_exe().unwrap());
        let error = Child::spawn(&ctx, command.current_dir("otus-no-such-place")).unwrap_err();
        assert!(error.to_string().contains("otus-no-such-place"), "{error}");
    });
}

#[cfg(unix)]
mod unix {
    use std::os::unix::process::ExitStatusExt;

    use otus::signal::{Signal, SignalSet};
    use rustix::process::{Pid, test_kill_process};

    use super::*;
    use crate::process::assert_sleeps;

    /// Runs `test` in a process of its own: as it is, and on Linux again with `pidfd_open` denied.
    fn with_and_without_pidfd(test: fn(&Ctx)) {
        in_child_process(move || {
            on_every_context(move |ctx| test(&ctx));
            #[cfg(target_os = "linux")]
            {
                crate::seccomp::filter(
                    libc::SYS_pidfd_open,
                    libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
                );
                on_every_context(move |ctx| test(&ctx));
            }
        });
    }

    #[test]
    fn a_wait_sleeps_until_the_exit() {
        with_and_without_pidfd(|ctx| {
            exits_and_every_wait_is_told(ctx);
            let (child, _input) = held(ctx);
            let wait = submitted(&**ctx, child.wait());
            assert_sleeps(ctx);
            child.signal(Signal::TERMINATE).unwrap();
            ctx.run();
            assert_eq!(wait.try_recv().unwrap().unwrap().signal(), Some(libc::SIGTERM));
        });
    }

    #[test]
    fn a_dropped_child_runs_on_and_leaves_no_zombie() {
        with_and_without_pidfd(|ctx| {
            let child = shell(ctx, "read line; echo $line", "");
            let (input, output) = (child.take_stdin().unwrap(), child.take_stdout().unwrap());
            let pid = Pid::from_raw(child.id() as i32).unwrap();
            drop((started(child.wait()), child));
            ctx.block_on(input.write_all("alive\n")).unwrap();
            assert_eq!(ctx.block_on(all_of(&output)), b"alive\n");
            // A zombie still has its number, and no event tells when that is given up.
            while test_kill_process(pid).is_ok() {
                std::thread::sleep(MS);
            }
        });
    }

    #[test]
    fn the_program_keeps_its_own_children_and_its_sigchld() {
        with_and_without_pidfd(|ctx| {
            let signals = SignalSet::new(ctx, [Signal::CHILD]).unwrap();
            let mut own = Command::new("sh").args(["-c", "exit 7"]).spawn().unwrap();
            ctx.block_on(signals.wait()).unwrap();
            exits_and_every_wait_is_told(ctx);
            assert_eq!(ctx.block_on(signals.wait()).unwrap(), Signal::CHILD);
            assert_eq!(own.wait().unwrap().code(), Some(7));
        });
    }

    #[test]
    #[allow(unsafe_code)]
    fn a_status_that_the_system_threw_away_is_an_error_that_says_why() {
        with_and_without_pidfd(|ctx| {
            // SAFETY: this action involves no handler.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
            let (child, input) = held(ctx);
            let wait = started(child.wait());
            drop(input);
            assert!(ctx.block_on(wait).unwrap_err().to_string().contains("SIGCHLD"));
            child.kill().unwrap();
        });
    }

    #[test]
    fn a_signal_that_does_not_exist_is_named() {
        on_every_context(|ctx| {
            let (child, _input) = held(&ctx);
            let error = child.signal(Signal::from_raw(9999)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains("9999"), "{error}");
        });
    }
}
