//! Acceptors, connectors and service handlers.

#[path = "../support/mod.rs"]
mod support;

mod acceptor;
mod connector;
mod defaults;
mod handlers;
mod rig;
