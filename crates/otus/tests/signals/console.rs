//! Console events, in a child that has a console to itself.
#![allow(unsafe_code)]

use std::os::windows::process::CommandExt;

use otus::signal::{Signal, SignalSet};
use windows_sys::Win32::System::Console::{GenerateConsoleCtrlEvent, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::support::*;

#[test]
fn ctrl_c_completes_a_wait_in_each_set() {
    if !is_child() {
        return assert_passed(child_command().creation_flags(CREATE_NO_WINDOW).output().unwrap());
    }
    // SAFETY: it takes no pointer, and only undoes an inherited wish to ignore Ctrl-C.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    on_every_context(|ctx| {
        let waits = [(); 2].map(|()| started(SignalSet::termination(&ctx).unwrap().wait()));
        // SAFETY: it takes no pointer.
        let sent = unsafe { GenerateConsoleCtrlEvent(Signal::INTERRUPT.as_raw() as u32, 0) };
        assert_ne!(sent, 0, "{}", std::io::Error::last_os_error());
        for wait in waits {
            assert_eq!(ctx.block_on(wait).unwrap(), Signal::INTERRUPT);
        }
    });
}
