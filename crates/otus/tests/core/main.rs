//! Contexts, tasks, timers and TCP, on every back end.

#[path = "../support/mod.rs"]
mod support;

mod cancelling;
mod closing;
mod context;
mod dropping;
mod idling;
mod observing;
mod order;
mod overload;
#[cfg(target_os = "linux")]
mod process;
mod tasks;
mod tcp;
mod teardown;
mod threads;
mod timers;
mod tools;
