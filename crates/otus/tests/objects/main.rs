//! Datagrams, Unix sockets, pipes, devices and serial ports.

#[path = "../support/mod.rs"]
mod support;

#[cfg(unix)]
mod devices;
#[cfg(unix)]
mod pipes;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod serial;
#[cfg(unix)]
mod standard_streams;
#[cfg(unix)]
mod udp;
#[cfg(unix)]
mod unix_datagrams;
#[cfg(unix)]
mod unix_streams;
