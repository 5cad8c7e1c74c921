//! Owned operations: calls that may block, and that therefore carry all that they need with them.
//!
//! An owned operation belongs to the driver from `Driver::launch` until its `finish`, which is called
//! exactly once. A back end that knows its native form has the system carry it out. Otherwise an
//! internal thread calls `perform`.

use std::io;

use super::wakeups::Wakeups;
use crate::driver::os::file::Request;

pub(in crate::driver) trait OwnedOp: std::any::Any + Send {
    /// The form that a back end may understand.
    #[cfg_attr(not(any(io_uring, windows, feature = "sim")), expect(dead_code))]
    fn native(&mut self) -> Option<&mut Request> {
        None
    }

    /// Whether `perform` makes only calls that `os` simulates. A simulated host refuses the others.
    #[cfg(feature = "sim")]
    fn can_be_simulated(&mut self) -> bool {
        self.native().is_some()
    }

    /// The portable fallback, which blocks. It must run no user code.
    fn perform(&mut self) -> io::Result<usize>;

    /// Called with no lock held, on a runner for as long as the context has one. The result is
    /// `Interrupted` if the call was withdrawn or cancelled before it had any effect.
    fn finish(self: Box<Self>, result: io::Result<usize>, wakeups: &mut Wakeups);
}
