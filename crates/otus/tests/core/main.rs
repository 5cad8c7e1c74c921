//! Contexts, tasks, timers and TCP, on every back end.

#[path = "../support/mod.rs"]
mod support;

mod tcp;
