//! Servers and clients, against each other and against raw sockets.

#[path = "../../../otus/tests/support/mod.rs"]
mod support;

mod bad_input;
mod client;
mod closing;
#[cfg(unix)]
mod example;
mod handlers;
mod lab;
mod pressure;
mod raw;
#[cfg(unix)]
mod transports;
