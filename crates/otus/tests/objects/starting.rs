//! What starting and dropping children costs the rest of the program.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use otus::process::Child;
use otus::{Executor, time};

use crate::support::*;

/// A command that does not start until a byte is written to the pipe.
fn gated(program: &str) -> (Command, io::PipeWriter) {
    let ((gate, opener), mut command) = (io::pipe().unwrap(), Command::new(program));
    // SAFETY: the hook makes one call, which is async-signal-safe.
    unsafe { command.pre_exec(move || (&gate).read_exact(&mut [0])) };
    (command, opener)
}

#[test]
fn the_context_goes_on_while_a_child_is_slow_to_start() {
    on_every_context(|ctx| {
        needs_real("child processes");
        let (command, mut opener) = gated("true");
        let start = ctx.spawn(Child::start(&ctx, command));
        ctx.block_on(time::sleep(&ctx, 10 * MS)).unwrap();
        assert!(!start.is_finished());
        opener.write_all(b"x").unwrap();
        let child = ctx.block_on(start).unwrap().unwrap();
        assert!(ctx.block_on(child.wait()).unwrap().success());

        let error = ctx.block_on(Child::start(&ctx, Command::new("/no/such"))).unwrap_err();
        assert!(error.kind() == io::ErrorKind::NotFound && error.to_string().contains("/no/such"));
    });
}

#[test]
fn a_child_whose_start_was_dropped_is_killed() {
    on_every_context(|ctx| {
        needs_real("child processes");
        let ((mut command, mut opener), (output, writer)) = (gated("sleep"), io::pipe().unwrap());
        command.arg("100").stdout(writer);
        drop(started(Child::start(&ctx, command)));
        opener.write_all(b"x").unwrap();
        assert_eq!(read_to_end(output).unwrap(), b"");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn dropped_children_share_one_thread_and_hold_no_descriptors() {
    use std::process::Stdio;

    use rustix::process::{Pid, test_kill_process};

    in_child_process(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (ctx, (input, keep_running)) = (otus::IoContext::new().unwrap(), io::pipe().unwrap());
        let (threads_before, descriptors_before) = (threads(), open_descriptors());
        let orphan = |_| {
            let mut command = Command::new("cat");
            command.stdin(input.try_clone().unwrap()).stdout(Stdio::null());
            Pid::from_raw(Child::spawn(&ctx, &mut command).unwrap().id() as i32).unwrap()
        };
        let orphans = Vec::from_iter((0..20).map(orphan));
        assert_eq!((threads(), open_descriptors()), (threads_before + 1, descriptors_before));
        drop(keep_running);
        // A zombie still has its number, and no event tells when that is given up.
        while orphans.iter().any(|&orphan| test_kill_process(orphan).is_ok()) {
            thread::sleep(MS);
        }
    });
}
