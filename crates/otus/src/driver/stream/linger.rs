//! How long to go on sending bytes that nobody waits for.
//!
//! The context's *linger* limits silence, and not the total: a reader may be as slow as it likes, so
//! long as it keeps taking bytes.

use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::driver::backend::{Alarm, Core};
use crate::scheduler::Clock;

/// No event tells of a reader's progress through the system's buffer, so that is looked at. The
/// pause between looks doubles, up to the longest or a share of the linger.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const FEWEST_LOOKS: u32 = 8;

/// How long a closing connection's input must pause, for its peer to count as having finished writing.
/// One that had not would get a reset, and never read its answer.
pub(crate) const QUIET: Duration = Duration::from_secs(1);

/// How far a stream's output has got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// The bytes that the system has been given.
    pub(crate) sent: u64,
    /// Those of them that the reader has yet to take, if the system can tell.
    pub(crate) unsent: Option<usize>,
    /// Some of those would be destroyed if input came after the close.
    pub(crate) is_at_risk: bool,
}

pub(crate) struct Linger {
    next_look: Alarm,
    pause: Duration,
    silent_since: u64,
    sent: u64,
    unsent: Option<usize>,
}

impl Linger {
    pub(crate) fn new(core: &Arc<Core>, sent: u64) -> Self {
        let pause = FIRST_PAUSE.min(core.poller.linger());
        Self {
            next_look: Alarm::background(core, core.clock.after(pause)),
            pause,
            silent_since: core.clock.now(),
            sent,
            unsent: None,
        }
    }

    /// Whether the reader has been silent for too long. If not, `waker` is woken for the next look.
    /// `unsent` may cost a system call, and so is called only when a look is due.
    pub(crate) fn has_expired(
        &mut self,
        waker: &Waker,
        sent: u64,
        mut unsent: impl FnMut() -> Option<usize>,
    ) -> bool {
        let core = self.next_look.scheduler().clone();
        let (now, limit) = (core.clock.now(), core.poller.linger());
        if sent != self.sent {
            self.sent = sent;
            self.silent_since = now;
        }
        while let Poll::Ready(outcome) = self.next_look.poll(waker) {
            let unsent = unsent();
            if unsent != self.unsent {
                self.unsent = unsent;
                self.silent_since = now;
            }
            let end = Clock::add(self.silent_since, limit);
            if now >= end || outcome.is_err() {
                return true;
            }
            self.pause = (self.pause * 2).min(LONGEST_PAUSE).min(limit / FEWEST_LOOKS);
            self.next_look.reset(end.min(Clock::add(now, self.pause.max(FIRST_PAUSE))));
        }
        false
    }

    /// What to report once it has expired.
    pub(crate) fn error(core: &Core) -> io::Error {
        let cause = format!("the reader took nothing for {:?}", core.poller.linger());
        io::Error::new(io::ErrorKind::TimedOut, cause)
    }
}
