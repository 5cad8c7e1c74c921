//! What keeps the promises about order, drops and cancels, once for every back end.
//!
//! There are four kinds of object: a [`source`] (a socket, pipe or device), a [`file`], a [`layer`]
//! on top of another stream, and a [`blocking`] call.
//! Each keeps its state behind one lock, and stays in the driver's registry until
//! the system has let go of it. This layer is portable: it makes no system call of its own.

pub(crate) mod blocking;
pub(crate) mod file;
pub(crate) mod layer;
mod outstanding;
mod release_signal;
pub(super) mod source;
pub(crate) mod target;

pub(crate) use outstanding::Outstanding;
pub(crate) use release_signal::WaitClosed;
