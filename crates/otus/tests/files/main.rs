//! Files, on every back end.

mod cancelling;
mod lifetimes;
mod opening;
mod paths;
mod positioned;
mod queueing;
mod scratch;
mod sending;
mod streamed;
#[path = "../support/mod.rs"]
mod support;
