//! What differs from one system or selector to the next, and must not show.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
#[cfg(target_os = "linux")]
mod backlog;
mod endings;
mod half_closed;
#[cfg(unix)]
mod selectors;
mod sockets;
mod teardown;
