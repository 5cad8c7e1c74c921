//! Random sequences against a model, faults at the system boundary, and awkward orders of events.

#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "this suite uses only some")]
#[path = "../core/tools.rs"]
mod tools;

#[cfg(target_os = "linux")]
mod faults;
mod handover;
mod link;
mod panics;
mod sequences;
