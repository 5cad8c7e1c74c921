//! Copying in both directions, and what each direction's failure means for the other.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use super::copy::CopyError;
use super::feeder::Chunks;
use super::pump::{Failure, Pump};
use super::traits::{Native, Receiving, Stream};
use crate::base::ambient::{self, Patience, Trigger};
use crate::buf::Chunk;
use crate::driver::stream::Linger;
use crate::driver::{Alarm, Gate};
use crate::executor::Operation;
use crate::scheduler::fair_step;

/// A stream on which the copy has no operation tells it nothing, and so is looked at this often.
const LOOK: Duration = Duration::from_millis(500);

/// Copies each stream to the other, and gives the counts from `near` to `far` and back. When one
/// ends, the other's writing side is shut down, and the opposite direction carries on.
///
/// When a read fails, the other stream is [reset](super::WriteStream::reset), so that its peer gets
/// all that came and then no clean end. When a write fails, what its peer has sent is still delivered
/// before the error is reported, unless the other peer takes nothing for the context's
/// [`linger`](crate::Builder::linger). A cancel and a drop do what they do to [`copy`](super::copy).
pub fn copy_both_ways<A: Stream, B: Stream>(near: &A, far: &B) -> CopyBothWays<A, B> {
    CopyBothWays {
        forth: Direction::new(near, far),
        back: Direction::new(far, near),
        outcome: Outcome::default(),
        back_goes_first: false,
    }
}

/// The future of [`copy_both_ways`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct CopyBothWays<A: Stream, B: Stream> {
    forth: Direction<A, B>,
    back: Direction<B, A>,
    outcome: Outcome,
    /// They take turns, or a busy direction would use up every share of the job.
    back_goes_first: bool,
}

#[derive(Default)]
struct Outcome {
    error: Option<io::Error>,
    /// Both directions are to end, and to put back what they have not written.
    is_stopped: bool,
}

struct Direction<R: Stream, W: Stream> {
    pump: Pump<R, W>,
    /// Notices a cancel of the stream that it writes to.
    gate: Gate,
    next_look: Option<Alarm>,
    /// Present once its write has failed, and the opposite direction is delivering the last bytes.
    failed: Option<Box<Failed<R>>>,
}

struct Failed<R: Stream> {
    discarding: Option<Receiving<R>>,
    linger: Option<Linger>,
}

impl<R: Stream, W: Stream> Direction<R, W> {
    fn new(from: &R, to: &W) -> Self {
        let gate = to.native_output().map(|Native(target)| target.gate()).unwrap_or_default();
        Self { pump: Pump::new(from, to, true), gate, next_look: None, failed: None }
    }

    /// `opposite` is the pump that reads the stream which this one writes.
    fn poll(&mut self, cx: &mut Context<'_>, opposite: &Pump<W, R>, outcome: &mut Outcome) {
        let poll = if outcome.is_stopped {
            let trigger = Trigger::Group { is_decided: true };
            let waker = cx.waker().clone();
            ambient::scoped(trigger, &mut Patience::default(), &waker, || self.pump.poll(cx)).0
        } else {
            self.pump.poll(cx)
        };
        let failure = match poll {
            Poll::Ready(result) => result.err(),
            Poll::Pending if self.pump.is_reading() && !opposite.is_reading() => self.look(cx),
            Poll::Pending => None,
        };
        let Some(failure) = failure else { return };
        self.pump.stop();
        match failure {
            Failure::Write(_) => {
                let discarding = Some(Receiving::new(self.pump.from.clone()));
                self.failed = Some(Box::new(Failed { discarding, linger: None }));
            }
            Failure::Read(_) if !outcome.is_stopped => {
                self.pump.to.reset();
                outcome.is_stopped = true;
            }
            Failure::Read(_) | Failure::Cancel(_) => outcome.is_stopped = true,
        }
        outcome.error.get_or_insert(failure.into_error());
    }

    /// Finds out whether the stream that it writes to has been closed or has broken.
    fn look(&mut self, cx: &Context<'_>) -> Option<Failure> {
        let Native(target) = self.pump.to.native_output()?;
        let alarm = || Alarm::background(target.core(), target.core().clock.after(LOOK));
        while let Poll::Ready(due) = self.next_look.get_or_insert_with(alarm).poll(cx.waker()) {
            self.next_look = None;
            let health = due.map_err(io::Error::from).and_then(|()| target.check_alive(&self.gate));
            if let Err(error) = health {
                return Some(Failure::new(error, Failure::Write));
            }
        }
        None
    }

    /// Helps the opposite direction to deliver its last bytes to the stream that this one read, and
    /// gives up if that stream's peer is silent.
    fn help_opposite(&mut self, cx: &mut Context<'_>, outcome: &mut Outcome) {
        let Some(Failed { discarding, linger }) = self.failed.as_deref_mut() else { return };
        // The peer may not read until it has finished writing.
        while let Some(receiving) = discarding
            && let Poll::Ready(received) = fair_step(cx, |cx| receiving.poll_next(cx))
        {
            discarding.take_if(|_| !matches!(received, Ok(Some(_))));
        }
        let Some(Native(target)) = self.pump.from.native_output() else { return };
        let progress = target.progress();
        let linger = linger.get_or_insert_with(|| Linger::new(target.core(), progress.sent));
        if linger.has_expired(cx.waker(), progress.sent, || progress.unsent) {
            target.end(crate::driver::layer::Ending::Cut);
            outcome.is_stopped = true;
        }
    }
}

impl<A: Stream, B: Stream> Unpin for CopyBothWays<A, B> {}

impl<A: Stream, B: Stream> Future for CopyBothWays<A, B> {
    type Output = Result<(u64, u64), CopyError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { forth, back, outcome, back_goes_first } = self.get_mut();
        let stages =
            |forth: &Pump<A, B>, back: &Pump<B, A>| (forth.is_reading(), back.is_reading());
        loop {
            let (was_stopped, before) = (outcome.is_stopped, stages(&forth.pump, &back.pump));
            if *back_goes_first {
                back.poll(cx, &forth.pump, outcome);
            }
            forth.poll(cx, &back.pump, outcome);
            if !*back_goes_first {
                back.poll(cx, &forth.pump, outcome);
            }
            if back.pump.is_writing() && !outcome.is_stopped {
                forth.help_opposite(cx, outcome);
            }
            if forth.pump.is_writing() && !outcome.is_stopped {
                back.help_opposite(cx, outcome);
            }
            // Each direction must have seen what the other has just done.
            let is_unwatched = match stages(&forth.pump, &back.pump) {
                after if after == before => false,
                (true, false) => forth.next_look.is_none(),
                (false, true) => back.next_look.is_none(),
                _ => false,
            };
            if outcome.is_stopped == was_stopped && !is_unwatched {
                break;
            }
        }
        if !forth.pump.is_over() || !back.pump.is_over() {
            *back_goes_first ^= true;
            return Poll::Pending;
        }
        forth.failed = None;
        back.failed = None;
        let (copied, copied_back) = (forth.pump.copied, back.pump.copied);
        Poll::Ready(match outcome.error.take() {
            None => Ok((copied, copied_back)),
            Some(error) => Err(CopyError { error, copied, copied_back }),
        })
    }
}

impl<A, B> Operation for CopyBothWays<A, B>
where
    A: Stream<Recv: Operation, WriteAll<Chunk>: Operation, Shutdown: Operation>,
    B: Stream<Recv: Operation, WriteAll<Chunk>: Operation, Shutdown: Operation>,
{
}

impl<A: Stream, B: Stream> fmt::Debug for CopyBothWays<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CopyBothWays").finish_non_exhaustive()
    }
}
