//! Signal sets. Signals belong to the whole process, so each test that sends one has its own.

#[cfg(windows)]
mod console;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod queueing;
#[cfg(unix)]
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod waits;

/// Returns once the handler has run.
#[cfg(unix)]
#[allow(unsafe_code)]
fn raise(signal: otus::signal::Signal) {
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}
