//! Accepted bytes arrive, or someone is told: for every stream, and every way in which its life ends.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "_tls")]
#[path = "../ecosystem/authority.rs"]
mod authority;
mod exits;
mod hook;
mod programs;
mod proxies;
mod readers;
mod streams;
mod table;
