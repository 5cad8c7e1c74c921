//! Tasks: a future, its result and its bookkeeping in one allocation.

mod cell;
mod error;
mod nursery;
mod registry;
mod state;

pub(crate) use cell::{Home, Join, Options, spawn, spawn_unchecked};
pub use error::TaskError;
pub(super) use nursery::Nursery;
pub(crate) use registry::PanicHook;
pub(super) use registry::Tasks;
