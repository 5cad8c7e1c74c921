//! What stands behind the calls of `driver::os` when a simulated thread makes them.
//!
//! This is the module `driver::os::sim`, since it speaks in that layer's private types. Each handle
//! here names something in the [`kernel`](crate::sim::kernel), and stops working at its process's crash.

mod file;
mod names;
mod poller;
mod signal;
mod socket;
mod tcp;
mod udp;

pub(crate) use file::File;
pub(in crate::driver) use poller::Poller;
pub(crate) use socket::Socket;
