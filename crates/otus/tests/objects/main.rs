//! Datagrams, Unix sockets, pipes, devices, serial ports and child processes.

#[cfg(target_os = "linux")]
#[path = "../support/seccomp.rs"]
mod seccomp;
#[path = "../support/mod.rs"]
mod support;

mod children;
#[cfg(unix)]
mod devices;
#[cfg(target_os = "linux")]
mod gateway;
mod lending;
#[cfg(target_os = "linux")]
mod messages;
#[cfg(target_os = "linux")]
mod packets;
mod pipes;
#[cfg(target_os = "linux")]
mod priority_events;
#[cfg(unix)]
mod process;
mod queueing;
#[cfg(target_os = "linux")]
mod replies;
#[cfg(target_os = "linux")]
mod resuming;
mod segments;
#[cfg(unix)]
mod serial;
mod standard_streams;
#[cfg(unix)]
mod starting;
mod udp;
#[cfg(unix)]
mod unix_datagrams;
#[cfg(unix)]
mod unix_streams;
mod wildcards;
#[cfg(windows)]
mod windows;
