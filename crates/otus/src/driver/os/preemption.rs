//! Whether a thread that is woken takes the core from the thread that woke it.
//!
//! Under Linux's `SCHED_BATCH` it does not. It gets an idle core, or else runs when the other thread
//! sleeps or has had its slice. A thread has that policy only while it waits, since any thread or child
//! process that it started would inherit it.
#![allow(unsafe_code)]

/// Call it just before a wait. A thread with another policy than the usual one keeps that.
pub(crate) fn stop() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call is given no memory.
    if unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) }
        == libc::c_long::from(libc::SCHED_OTHER)
    {
        IS_STOPPED.set(set_policy(libc::SCHED_BATCH));
    }
}

/// Undoes [`stop`].
pub(crate) fn resume() {
    #[cfg(target_os = "linux")]
    if IS_STOPPED.take() {
        set_policy(libc::SCHED_OTHER);
    }
}

#[cfg(target_os = "linux")]
thread_local!(static IS_STOPPED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Says whether the system allowed it. musl's own function for this call always fails.
#[cfg(target_os = "linux")]
fn set_policy(policy: libc::c_int) -> bool {
    let priority: libc::c_int = 0;
    // SAFETY: the kernel's `sched_param` is that one integer, which the call only reads.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) == 0 }
}
