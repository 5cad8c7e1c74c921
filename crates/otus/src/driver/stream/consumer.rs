//! What tells one kind of read from another.

use std::{io, mem};

use super::inbox::Inbox;
use crate::driver::os::Descriptor;

/// What one kind of read does with the inbox. Every method that is given the inbox runs under the
/// stream's lock, so it must run no user code.
pub(crate) trait Consumer: Sized {
    type Output;

    /// Takes what it can, and returns the result once there is one.
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output>;

    /// How many more bytes it waits for. With none, it waits only for its turn.
    fn need(&self) -> usize {
        1
    }

    /// The most bytes that it has any use for, which is at least one.
    fn most(&self) -> usize {
        usize::MAX
    }

    /// Whether it has `take_at_once`, and takes nothing from an empty inbox.
    const HAS_SHORTCUT: bool = false;

    /// Like `take`, for the usual case alone. In any other it changes nothing, and gives `None`.
    ///
    /// The function gives the result, and is called last. To move a buffer just after its length has
    /// changed would stall the processor for longer than the rest of a short read takes.
    #[inline(always)]
    fn take_at_once(
        &mut self,
        inbox: &mut Inbox,
    ) -> Option<impl FnOnce(&mut Self) -> Self::Output + use<Self>> {
        self.take(inbox).map(|output| |_: &mut Self| output)
    }

    /// Whether it gets a socket's input by `call` where it can, past the inbox.
    const MAKES_CALLS: bool = false;

    /// Makes one plain call, and keeps what that brings for `take`. If it moves nothing, the
    /// ordinary call follows, and finds out why.
    fn call(&mut self, _: &Descriptor) -> io::Result<usize> {
        Ok(0)
    }

    /// Whether `take` has left something for `scan`, which is then called, and `take` again.
    fn must_scan(&self) -> bool {
        false
    }

    /// Looks at what was taken, outside the lock.
    fn scan(&mut self) {}

    /// Whether it has taken the start of its message, so that no other read may go ahead of it.
    fn holds_input(&self) -> bool {
        false
    }

    /// Puts back what a read that is all or nothing has taken, because it is about to fail.
    fn retract(&mut self, _: &mut Inbox) {}

    fn fail(&mut self, error: io::Error) -> Self::Output;

    /// Whether it has anything to drop once it has given its result.
    #[inline(always)]
    fn needs_drop_when_done(&self) -> bool {
        mem::needs_drop::<Self>()
    }

    /// Puts back all that it has taken, because the future was dropped.
    fn give_back(&mut self, inbox: &mut Inbox) {
        self.retract(inbox);
    }
}
