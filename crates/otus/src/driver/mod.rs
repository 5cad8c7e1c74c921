//! Sockets, pipes, devices and files: everything between the public types and the system.
//!
//! There are four layers, and each imports only from those before it:
//!
//! - [`os`] makes the plain system calls.
//! - [`backend`] waits for many objects at once, and has the system carry out their requests.
//! - [`stream`] has the rules about order, drops and cancels that all streams share.
//! - [`object`] applies those rules to each kind of object, once for every back end.

mod backend;
mod object;
pub(crate) mod os;
pub(crate) mod stream;

pub(crate) use backend::{
    Alarm, Config, Core, Driver, ErrorHook, Errors, Gate, Objects, Watch, is_peers_doing,
};
pub use backend::{Backend, ParseBackendError};
pub(crate) use object::{Outstanding, WaitClosed, blocking, file, layer, source::*, target};
pub(crate) use os::{Item, Kind};
pub(crate) use stream::{Consumer, Extent, Feed, Inbox, ReadFrom};
