//! What a back end must do.
//!
//! Each direction of a descriptor is a *channel* with a `ready` hint and at most one *flight*, a
//! request that the system holds. While a channel is ready, the descriptor makes non-blocking calls
//! itself. When it is not, the descriptor calls [`Contract::start`], and the back end does one of:
//!
//! - nothing, if it will report readiness anyway;
//! - asks to be told of readiness, and then sets `ready` (for input, perhaps within `start`);
//! - performs the transfer, and reports it with `State::received` or `State::sent`.
//!
//! A back end reports inside `Descriptor::update_into`, which then works out the next step. A
//! flight that ends with nothing to report is simply started again if it is still wanted.
//!
//! Locks are taken in this order: a back end's completions, a descriptor, then anything else.
//! Methods that take a `State` run under its descriptor's lock, so they must not block or wake.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::descriptor::{Descriptor, Side, State};
use super::{Core, Lane};
use crate::scheduler::Bell;

/// This thread cannot do it; a runner will be asked to.
pub(super) struct NeedsRunner;

/// Where the input is that has arrived for a descriptor and is not in its inbox.
#[cfg_attr(not(io_uring), allow(dead_code))]
pub(super) enum Whereabouts {
    /// Plain calls will find any that there is.
    System,
    /// The input flight may have some, so it must end before calls are made.
    Flight,
    /// There is none, or no way to get at it sooner.
    Nowhere,
}

pub(super) trait Contract {
    /// Takes on a new descriptor.
    fn attach(&self, state: &mut State) -> io::Result<()>;

    /// Whether `start` does nothing, because readiness is reported anyway.
    fn watches_unasked(&self) -> bool {
        false
    }

    /// Whether a plain buffer for a stream socket is better sent by `start` than by a call, which
    /// will otherwise be made.
    fn performs_sends(&self, _core: &Core) -> bool {
        false
    }

    /// Arranges for an idle channel to make progress.
    fn start(
        &self,
        descriptor: &Arc<Descriptor>,
        state: &mut State,
        side: Side,
    ) -> Result<(), NeedsRunner>;

    /// Hurries the end of a channel's flight, which must still be reported.
    fn cancel(
        &self,
        _descriptor: &Arc<Descriptor>,
        _state: &mut State,
        _side: Side,
    ) -> Result<(), NeedsRunner> {
        Ok(())
    }

    /// Lets go of a descriptor that is to be closed, whose input flight may not have ended yet.
    /// Returns false if that must wait until it has.
    fn detach(&self, core: &Core, state: &mut State) -> bool;

    /// Asked when a read's deadline has passed.
    fn locate_input(&self, _core: &Core, _state: &State) -> Whereabouts {
        Whereabouts::Nowhere
    }

    /// Whether the last turn left something that was ready by then.
    fn is_behind(&self, _lane: &Lane) -> bool {
        false
    }

    /// The calls that the back end has made and that `Count::SystemCalls` leaves out.
    fn system_calls(&self) -> u64 {
        0
    }

    // These are as in `Poller`.
    fn lanes_are_separate(&self) -> bool {
        false
    }
    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool>;
    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        bell: &Bell,
        watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()>;
    fn interrupt(&self, lane: &Lane);
}
