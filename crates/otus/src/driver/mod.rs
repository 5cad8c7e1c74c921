//! Sockets, pipes, devices and files: everything between the public types and the system.
//!
//! There are three layers, and each imports only from those before it:
//!
//! - [`os`] makes the plain system calls.
//! - [`backend`] waits for many objects at once, and has the system carry out their requests.
//! - [`object`] keeps the promises about order, drops and cancels, once for every back end.

mod backend;
mod object;
pub(crate) mod os;

pub(crate) use backend::{Alarm, Config, Core, Driver, Gate, Watch};
pub use backend::{Backend, ParseBackendError};
#[cfg(feature = "tls")]
pub(crate) use object::quota;
pub(crate) use object::{Outstanding, WaitClosed, blocking, file, queueing, source::*};
pub(crate) use os::{Item, Kind};
