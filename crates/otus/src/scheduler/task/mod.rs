//! Tasks: a future, its result and its bookkeeping in one allocation, the *cell*.
//!
//! A task is *scheduled* while a job for it exists, *running* while a thread polls it, idle while it
//! waits for a wake, and *done* once its future is gone. A wake of an idle task makes one job, and
//! gives it to the task's [`Home`]. `state` has the flags, and `cell` says who may touch what.

mod cell;
mod error;
mod header;
mod home;
mod join;
mod large;
mod registry;
mod state;

pub(crate) use cell::{spawn, spawn_unchecked};
pub use error::TaskError;
pub(crate) use header::Options;
pub(crate) use home::Home;
pub(crate) use join::Join;
pub(crate) use large::{box_if_large, is_large};
pub(crate) use registry::PanicHook;
pub(super) use registry::Tasks;
