//! The reads that end by a count.

use std::{io, mem};

use crate::buf::{BLOCK, BufError, BufResult, ReadBuf};
use crate::driver::{Consumer, Inbox};

#[derive(Clone, Copy)]
pub(crate) enum Amount {
    Some,
    Exactly(usize),
    AtLeast(usize),
    UpTo(usize),
    ToEnd(usize),
}

pub(super) struct Append<B> {
    buffer: B,
    amount: Amount,
    taken: usize,
    /// It waits for this many, and takes up to `most`.
    least: usize,
    most: usize,
}

impl<B: ReadBuf> Append<B> {
    #[inline]
    pub(super) fn new(buffer: B, amount: Amount) -> Self {
        let room =
            |least: usize, grown| if buffer.spare() >= least { buffer.spare() } else { grown };
        let (least, most) = match amount {
            Amount::Some => (1, room(1, BLOCK)),
            Amount::AtLeast(count @ 1..) => (count, room(count, count.saturating_add(BLOCK))),
            Amount::AtLeast(count) | Amount::Exactly(count) | Amount::UpTo(count) => (count, count),
            // Only a further byte, or the end, tells whether the limit was kept.
            Amount::ToEnd(limit) => (limit.saturating_add(1), limit),
        };
        Self { buffer, amount, taken: 0, least, most }
    }
}

impl<B: ReadBuf> Consumer for Append<B> {
    type Output = BufResult<usize, B>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        while self.taken < self.most && inbox.len() > 0 {
            let count = inbox.front().len().min(self.most - self.taken);
            self.buffer.append_bytes(&inbox.front()[..count]);
            self.taken += count;
            inbox.consume(count);
        }
        if self.need() > 0 {
            if inbox.len() > 0 {
                let message = format!("the stream is longer than the limit of {} bytes", self.most);
                return Some(self.fail(io::Error::new(io::ErrorKind::FileTooLarge, message)));
            }
            match (inbox.end()?, self.amount) {
                (Err(error), _) => return Some(self.fail(error)),
                (Ok(()), Amount::Exactly(_) | Amount::AtLeast(_)) => {
                    return Some(self.fail(io::ErrorKind::UnexpectedEof.into()));
                }
                (Ok(()), _) => {}
            }
        }
        Some(Ok((self.taken, mem::take(&mut self.buffer))))
    }

    const HAS_SHORTCUT: bool = true;

    #[inline(always)]
    fn take_at_once(
        &mut self,
        inbox: &mut Inbox,
    ) -> Option<impl FnOnce(&mut Self) -> BufResult<usize, B> + use<B>> {
        // Most often the first chunk has all that is wanted, or all that there is.
        let (front, room) = (inbox.front(), self.most - self.taken);
        let count = front.len().min(room);
        if count < self.need().max(1) || count < room && count < inbox.len() {
            return None;
        }
        self.buffer.append_bytes(&front[..count]);
        inbox.consume(count);
        Some(move |this: &mut Self| Ok((this.taken + count, mem::take(&mut this.buffer))))
    }

    #[inline]
    fn need(&self) -> usize {
        self.least.saturating_sub(self.taken)
    }

    fn most(&self) -> usize {
        (self.most - self.taken).max(1)
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, self.taken, mem::take(&mut self.buffer)))
    }

    /// The result has taken the buffer.
    #[inline(always)]
    fn needs_drop_when_done(&self) -> bool {
        false
    }

    fn holds_input(&self) -> bool {
        self.taken > 0
    }

    fn give_back(&mut self, inbox: &mut Inbox) {
        if self.taken > 0 {
            inbox.unread(mem::take(&mut self.buffer).into_last(self.taken));
        }
    }
}
