//! Composed operations, chains, names and wall-clock timers.

#[path = "../support/mod.rs"]
mod support;

mod chain;
mod connect;
mod copy;
mod mock;
mod peek;
mod queued_reads;
mod reads;
mod resolver;
mod splits;
mod wall;
