//! Servers and clients, against each other and against raw sockets.

#[path = "../../../otus/tests/support/mod.rs"]
mod support;

mod abandoning;
mod bad_input;
mod client;
mod closing;
mod delivery;
#[cfg(unix)]
mod example;
mod feed;
mod handlers;
mod lab;
mod pressure;
mod raw;
mod streams;
#[cfg(unix)]
mod transports;
