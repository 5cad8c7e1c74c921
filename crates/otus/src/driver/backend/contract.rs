//! What a back end must do. Most methods have a default that suits one with no such need.
//!
//! When a half of an [`Endpoint`] is idle and has something to do, its object calls
//! [`Contract::start`], and the back end does one of three things:
//!
//! - nothing, if it will report readiness anyway;
//! - asks to be told of readiness, and then sets `ready` (for input, perhaps within `start`);
//! - has the system do the transfer, and reports the result as an `Event`.
//!
//! It reports from `turn` or `wait`, through `Registered::report`. The object then works out its
//! next step, so a request that ends with nothing to report is started again if it is still wanted.
//!
//! Locks are taken in this order: a back end's completions, an object, then anything else. Methods
//! that take an `Endpoint` or an operation run under an object's lock, and must not block or wake.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Core, Lane};
use super::endpoint::{Endpoint, Interest, Side};
use super::errors::Errors;
use super::name::Backend;
use super::operation::OwnedOp;
use super::wakeups::Wakeups;
use crate::buf::{Meter, Pool};
use crate::driver::os;
use crate::scheduler::{AlsoWakeFor, WakeFlag};

pub(crate) struct Config {
    pub(crate) backend: Option<Backend>,
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) local: bool,
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(crate) ring_entries: u32,
    pub(crate) pool_blocks: u16,
    pub(crate) linger: Duration,
    pub(crate) errors: Arc<Errors>,
    pub(crate) pool_gauge: Arc<Meter>,
}

impl Config {
    pub(super) fn pool(&self) -> Pool {
        Pool::new(usize::from(self.pool_blocks) * 2, self.pool_gauge.clone())
    }
}

/// This thread cannot do it; a runner will be asked to.
pub(in crate::driver) struct NeedsRunner;

/// A back end's own part of a lane.
pub(super) type LaneState = Box<dyn Any + Send + Sync>;

/// What a back end did with an owned operation.
#[cfg_attr(not(io_uring), allow(dead_code))]
pub(super) enum Submission {
    /// It will call `finish`. The two numbers are what it needs to cancel the operation.
    Taken(usize, u64),
    /// It has no native form here, and so goes to a thread.
    Declined(Box<dyn OwnedOp>),
    NeedsRunner(Box<dyn OwnedOp>),
}

pub(super) trait Contract: Any + Send + Sync {
    fn name(&self) -> Backend;

    /// Its optional features, each with the reason if it is not in use.
    fn features(&self) -> Vec<(&'static str, Option<String>)> {
        Vec::new()
    }

    /// The calls that it has made and that `Count::SystemCalls` leaves out.
    fn system_calls(&self) -> u64 {
        0
    }

    // Sockets, pipes and devices.

    /// Takes on a new endpoint, and sets its hints.
    fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()>;

    /// Whether output that could be made by a plain call now is better given to `start`.
    fn prefers_request(&self, _: &Core, _: &Endpoint, _: Interest<'_>) -> bool {
        false
    }

    /// Arranges for an idle half to make progress.
    fn start(
        &self,
        core: &Core,
        endpoint: &mut Endpoint,
        interest: Interest<'_>,
    ) -> Result<(), NeedsRunner>;

    /// Hurries the end of a half's request, which must still be reported.
    fn cancel(&self, _: &Core, _: &mut Endpoint, _: Side) -> Result<(), NeedsRunner> {
        Ok(())
    }

    /// Whether a multishot receive is sure to have nothing that it has yet to report.
    fn has_no_input_pending(&self, _: &Core, _: &Endpoint) -> bool {
        false
    }

    /// Lets go of an endpoint that is to be closed, whose input request may not have ended yet.
    /// Returns false if the close must wait until it has.
    fn detach(&self, _: &Core, _: &mut Endpoint) -> bool {
        true
    }

    /// Called as teardown starts. The result is dropped when it ends.
    fn guard_teardown(&self, _: &Arc<Core>) -> Option<Box<dyn Any>> {
        None
    }

    // Files and other owned operations.

    /// Takes on a file that an owned operation has opened.
    fn attach_file(&self, _: &os::file::File) -> io::Result<()> {
        Ok(())
    }

    fn submit(&self, _: &Core, operation: Box<dyn OwnedOp>, _: &mut Wakeups) -> Submission {
        Submission::Declined(operation)
    }

    /// Hurries an operation that was taken and has not finished.
    fn cancel_submission(&self, _: &Core, _: usize, _: u64) -> Result<(), NeedsRunner> {
        Ok(())
    }

    // Waiting. Those that `Poller` has too are described there.

    fn open_lane(&self, _: &Config) -> io::Result<LaneState> {
        Ok(Box::new(()))
    }

    fn lanes_are_separate(&self) -> bool {
        false
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool>;

    /// Whether the last turn left something that was ready by then.
    fn is_behind(&self, lane: &Lane) -> bool;

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        wake_flag: &WakeFlag,
        also: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()>;

    fn interrupt(&self, lane: &Lane);

    fn may_park(&self, _: &Lane) -> bool {
        false
    }

    fn has_requests(&self, _: &Lane) -> bool {
        false
    }

    /// Sees to it that the lane frees what it has not used lately. Returns whether it has a surplus.
    fn trim(&self, _: &Lane) -> bool {
        false
    }

    // Running inside another loop.

    /// A descriptor that is readable while a turn would find something.
    #[cfg(unix)]
    fn host_descriptor(&self, config: &Config) -> io::Result<std::os::fd::BorrowedFd<'_>>;

    fn set_host_timer(&self, _: &Lane, _: Option<Duration>) -> io::Result<()> {
        Ok(())
    }

    fn lane_for_host(&self, _: &Core) -> Option<LaneState> {
        None
    }
}
