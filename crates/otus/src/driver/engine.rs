//! The one place where a back end is chosen and called.

#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use super::contract::{Contract, NeedsRunner, Whereabouts};
use super::descriptor::{Descriptor, Side, State};
#[cfg(windows)]
use super::iocp::Iocp;
#[cfg(unix)]
use super::reactor::Reactor;
#[cfg(io_uring)]
use super::uring::{Ring, Uring};
use super::{Backend, Config, Core, Lane};
use crate::base::error::while_doing;
use crate::base::surplus::Surplus;
use crate::scheduler::Bell;

#[allow(clippy::large_enum_variant, reason = "there is one per context")]
pub(super) enum Engine {
    #[cfg(io_uring)]
    Uring(Uring),
    #[cfg(unix)]
    Reactor(Reactor),
    #[cfg(windows)]
    Iocp(Iocp),
}

#[derive(Default)]
pub(super) struct EngineLane {
    #[cfg(io_uring)]
    pub(super) ring: Option<Ring>,
}

impl EngineLane {
    pub(super) fn has_requests(&self) -> bool {
        cfg_select! {
            io_uring => self.ring.as_ref().is_some_and(Ring::has_flights),
            _ => false,
        }
    }

    #[cfg_attr(not(io_uring), expect(unused_variables))]
    pub(super) fn trim(&self, surplus: &Surplus) {
        #[cfg(io_uring)]
        if self.ring.as_ref().is_some_and(Ring::request_trim) {
            surplus.note();
        }
    }
}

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

impl Engine {
    /// Also returns why the first choice failed, if it did.
    pub(super) fn choose(config: &Config) -> io::Result<(Self, Option<io::Error>)> {
        if let Some(backend) = config.backend.map(Ok).or_else(demanded_by_environment) {
            return Ok((Self::open(backend?, config)?, None));
        }
        match (Self::open(AUTOMATIC[0], config), AUTOMATIC.get(1)) {
            (Err(reason), Some(&second)) => Ok((Self::open(second, config)?, Some(reason))),
            (first, _) => Ok((first?, None)),
        }
    }

    #[cfg_attr(not(io_uring), expect(unused_variables))]
    fn open(backend: Backend, config: &Config) -> io::Result<Self> {
        let engine = match backend {
            #[cfg(io_uring)]
            Backend::IoUring => Uring::new(config).map(Self::Uring),
            #[cfg(windows)]
            Backend::Iocp => Iocp::new().map(Self::Iocp),
            #[cfg(unix)]
            _ if let Some(reactor) = Reactor::new(backend) => reactor.map(Self::Reactor),
            _ => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("{} on {} does not have it", env::consts::OS, env::consts::ARCH),
            )),
        };
        engine.map_err(|error| while_doing(format_args!("cannot use {backend}"), error))
    }

    pub(super) fn backend(&self) -> Backend {
        match self {
            #[cfg(io_uring)]
            Self::Uring(_) => Backend::IoUring,
            #[cfg(unix)]
            Self::Reactor(reactor) => reactor.backend(),
            #[cfg(windows)]
            Self::Iocp(_) => Backend::Iocp,
        }
    }

    pub(super) fn features(&self) -> Vec<(&'static str, Option<String>)> {
        match self {
            #[cfg(io_uring)]
            Self::Uring(uring) => uring.features(),
            #[cfg(unix)]
            Self::Reactor(_) => Vec::new(),
            #[cfg(windows)]
            Self::Iocp(iocp) => iocp.features(),
        }
    }

    #[cfg_attr(not(io_uring), expect(unused_variables))]
    pub(super) fn open_lane(&self, config: &Config) -> io::Result<EngineLane> {
        #[cfg(io_uring)]
        if let Self::Uring(uring) = self {
            return Ok(EngineLane { ring: Some(uring.open_ring(config)?) });
        }
        Ok(EngineLane::default())
    }
}

/// For a loop that hosts the context.
#[cfg(unix)]
#[cfg_attr(not(io_uring), expect(unused_variables))]
impl Engine {
    pub(super) fn host_descriptor(&self, config: &Config) -> io::Result<BorrowedFd<'_>> {
        match self {
            #[cfg(io_uring)]
            Self::Uring(uring) => uring.host_descriptor(config),
            Self::Reactor(reactor) => reactor.host_descriptor(),
        }
    }

    pub(super) fn set_host_timer(&self, lane: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        match self {
            #[cfg(io_uring)]
            Self::Uring(uring) => uring.set_host_timer(lane, timeout),
            Self::Reactor(reactor) => reactor.set_host_timer(timeout),
        }
    }
}

fn demanded_by_environment() -> Option<io::Result<Backend>> {
    let name = env::var_os("OTUS_BACKEND").filter(|name| !name.is_empty())?;
    let backend = name.to_string_lossy().parse();
    Some(backend.map_err(|error| {
        io::Error::new(io::ErrorKind::InvalidInput, format!("OTUS_BACKEND: {error}"))
    }))
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl Engine {$(
            #[inline(always)]
            pub(super) fn $name(&self, $($argument: $type),*) -> $result {
                match self {
                    #[cfg(io_uring)]
                    Self::Uring(engine) => engine.$name($($argument),*),
                    #[cfg(unix)]
                    Self::Reactor(engine) => engine.$name($($argument),*),
                    #[cfg(windows)]
                    Self::Iocp(engine) => engine.$name($($argument),*),
                }
            }
        )*}
    };
}

forward! {
    fn attach(state: &mut State) -> io::Result<()>;
    fn watches_unasked() -> bool;
    fn performs_sends(core: &Core) -> bool;
    fn start(descriptor: &Arc<Descriptor>, state: &mut State, side: Side) -> Result<(), NeedsRunner>;
    fn cancel(descriptor: &Arc<Descriptor>, state: &mut State, side: Side) -> Result<(), NeedsRunner>;
    fn detach(core: &Core, state: &mut State) -> bool;
    fn lanes_are_separate() -> bool;
    fn turn(core: &Core, lane: &Lane) -> io::Result<bool>;
    fn wait(core: &Core, lane: &Lane, bell: &Bell, watcher: bool, timeout: Option<Duration>) -> io::Result<()>;
    fn interrupt(lane: &Lane) -> ();
    fn is_behind(lane: &Lane) -> bool;
    fn locate_input(core: &Core, state: &State) -> Whereabouts;
    fn system_calls() -> u64;
}
