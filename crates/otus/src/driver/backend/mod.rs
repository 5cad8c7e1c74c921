//! The back ends, the [`Contract`] that each fulfils, and the [`Driver`] that calls one.
//!
//! Nothing here knows what an operation is or who waits for it. A back end names an object by its
//! key in the [`registry`], and tells it what has happened with an [`Event`].

mod backlog;
mod contract;
mod driver;
mod endpoint;
mod errors;
#[cfg(windows)]
mod iocp;
mod name;
mod objects;
mod operation;
#[cfg(unix)]
mod reactor;
mod registry;
#[cfg(feature = "sim")]
#[path = "../../sim/backend.rs"]
mod simulated;
#[cfg(target_os = "linux")]
mod timerfd;
mod unpinning;
#[cfg(io_uring)]
mod uring;
mod wakeups;

use std::{env, io};

pub(super) use backlog::{Backlog, SharedBacklog};
pub(crate) use contract::Config;
pub(super) use driver::Receipt;
pub(crate) use driver::{Core, Driver};
pub(super) use driver::{FILE_THREADS, Pooled};
pub(super) use endpoint::{Endpoint, Event, InFlight, Interest, RequestKind, Side};
pub(crate) use errors::{ErrorHook, Errors, is_peers_doing};
pub use name::{Backend, ParseBackendError};
pub(crate) use objects::Objects;
pub(super) use operation::OwnedOp;
pub(super) use registry::Registered;
pub(super) use wakeups::Wakeups;

use crate::base::error::while_doing;
use contract::Contract;

pub(crate) type Alarm = crate::scheduler::Alarm<Driver>;
pub(crate) type Gate = crate::scheduler::Gate<Driver>;
pub(crate) type Watch = crate::scheduler::Watch<Driver>;

/// Tried in order when nobody demands a back end.
const AUTOMATIC: &[Backend] = if cfg!(target_os = "linux") {
    &[Backend::IoUring, Backend::Epoll]
} else if cfg!(windows) {
    &[Backend::Iocp]
} else if cfg!(any(
    target_vendor = "apple",
    target_os = "freebsd",
    target_os = "netbsd",
    target_os = "openbsd",
    target_os = "dragonfly"
)) {
    &[Backend::Kqueue, Backend::Poll]
} else {
    &[Backend::Poll]
};

impl Driver {
    /// A driver on the back end that is demanded, or else on the best that works.
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        #[cfg(feature = "sim")]
        let config = match (crate::sim::current::is_inside(), config.backend) {
            (false, _) => config,
            (true, None | Some(Backend::Simulated)) => {
                Config { backend: Some(Backend::Simulated), ..config }
            }
            (true, Some(real)) => {
                return Err(crate::sim::current::unsupported(&real.to_string()));
            }
        };
        let (backend, fallback) = match config.backend.map(Ok).or_else(demanded_by_environment) {
            Some(demanded) => (open(demanded?, &config)?, None),
            None => match (open(AUTOMATIC[0], &config), AUTOMATIC.get(1)) {
                (Err(reason), Some(&second)) => (open(second, &config)?, Some(reason)),
                (first, _) => (first?, None),
            },
        };
        Ok(Self::with_backend(backend, config, fallback))
    }
}

/// The one place that names the back ends.
#[cfg_attr(not(io_uring), expect(unused_variables))]
fn open(backend: Backend, config: &Config) -> io::Result<Box<dyn Contract>> {
    fn boxed(backend: impl Contract) -> Box<dyn Contract> {
        Box::new(backend)
    }
    let opened = match backend {
        #[cfg(io_uring)]
        Backend::IoUring => uring::Uring::new(config).map(boxed),
        #[cfg(windows)]
        Backend::Iocp => iocp::Iocp::new().map(boxed),
        #[cfg(feature = "sim")]
        Backend::Simulated => simulated::Simulated::new().map(boxed),
        #[cfg(unix)]
        _ if let Some(reactor) = reactor::Reactor::new(backend) => reactor.map(boxed),
        _ => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("{} on {} does not have it", env::consts::OS, env::consts::ARCH),
        )),
    };
    opened.map_err(|error| while_doing(format_args!("cannot use {backend}"), error))
}

fn demanded_by_environment() -> Option<io::Result<Backend>> {
    let name = env::var_os("OTUS_BACKEND").filter(|name| !name.is_empty())?;
    let backend = name.to_string_lossy().parse();
    Some(backend.map_err(|error| {
        io::Error::new(io::ErrorKind::InvalidInput, format!("OTUS_BACKEND: {error}"))
    }))
}
