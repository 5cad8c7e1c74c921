//! Composed operations, chains, names and wall-clock timers.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "_tls")]
#[path = "../ecosystem/authority.rs"]
mod authority;
mod chain;
mod connect;
mod copy;
mod every_stream;
mod kinds;
mod mock;
mod peek;
mod queued_reads;
mod reads;
mod resolver;
mod splits;
mod wall;
