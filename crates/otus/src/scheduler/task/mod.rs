//! Tasks: a future, its result and its bookkeeping in one allocation.

mod cell;
mod error;
mod header;
mod home;
mod join;
mod nursery;
mod registry;
mod state;

pub(crate) use cell::{spawn, spawn_unchecked};
pub use error::TaskError;
pub(crate) use header::Options;
pub(crate) use home::Home;
pub(crate) use join::Join;
pub(super) use nursery::Nursery;
pub(crate) use registry::PanicHook;
pub(super) use registry::Tasks;
