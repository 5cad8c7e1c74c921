//! Datagrams, Unix sockets, pipes, devices and serial ports.

#[path = "../support/mod.rs"]
mod support;

#[cfg(unix)]
mod unix_streams;
