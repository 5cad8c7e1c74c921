//! Contexts, tasks, timers and TCP, on every back end.

#[cfg(target_os = "linux")]
#[path = "../support/seccomp.rs"]
mod seccomp;
#[path = "../support/mod.rs"]
mod support;

mod cancelling;
mod closing;
mod context;
mod deadlines;
mod dropping;
mod dumping;
#[cfg(target_os = "linux")]
mod forks;
mod idling;
mod observing;
mod order;
mod overload;
#[cfg(target_os = "linux")]
mod process;
mod queueing;
mod shrinking;
mod tasks;
mod tcp;
mod teardown;
mod threads;
mod timers;
mod tools;
mod true_ends;
