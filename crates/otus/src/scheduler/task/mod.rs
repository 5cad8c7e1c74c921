//! Tasks: a future, its result and its bookkeeping in one allocation, the *cell*.
//!
//! A task is *scheduled* while a job for it exists, *running* while a thread polls it, idle while it
//! waits for a wake, and *done* once its future is gone. A wake of an idle task makes one job, and
//! gives it to the task's [`Home`]. `state` has the flags, and `cell` says who may touch what.

mod arena;
mod cell;
mod error;
mod header;
mod home;
mod join;
mod registry;
mod state;

pub(super) use arena::Arena;
pub(crate) use cell::{spawn, spawn_unchecked};
pub use error::TaskError;
pub(crate) use header::Options;
pub(crate) use home::Home;
pub(crate) use join::Join;
pub(crate) use registry::PanicHook;
pub(super) use registry::Tasks;
