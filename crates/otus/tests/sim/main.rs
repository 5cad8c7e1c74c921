//! The simulator itself. The other suites also run on it, as one of their back ends.
#![cfg(feature = "sim")]

mod defaults;
mod disks;
mod failures;
mod hosts;
mod like_linux;
mod planted;
mod processes;
mod replay;
mod resets;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod tcp;
mod threads;
mod udp;
mod with_tokio;
