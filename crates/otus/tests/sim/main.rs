//! The simulator itself. The other suites also run on it, as one of their back ends.
#![cfg(feature = "sim")]

mod disks;
mod failures;
mod hosts;
mod planted;
mod replay;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod tcp;
mod threads;
mod udp;
