//! The simulator itself. The other suites also run on it, as one of their back ends.
#![cfg(feature = "sim")]

mod disks;
mod failures;
mod hosts;
mod rig;
mod tcp;
mod threads;
mod udp;
