//! The read that ends at a delimiter.
//!
//! Bytes reach the caller's buffer only with the whole message. Until then they can all be put
//! back, so a read that is cancelled and tried again cannot miss a delimiter that was half in.

use std::{io, mem};

use bytes::{Buf, Bytes};

use super::delimiter::{Delimiter, Scanner};
use crate::buf::{BufError, BufResult, ReadBuf};
use crate::driver::{Consumer, Inbox};

/// A shortcut searches under the source's lock, and its search is repeated if it fails.
const MOST_SEARCHED_AT_ONCE: usize = 4096;

pub(super) struct Until<B> {
    buffer: B,
    scanner: Scanner,
    limit: usize,
    /// Copied, so that a trickle cannot pin a block for each byte.
    scanned: Vec<u8>,
    /// Not scanned yet, unless there is a verdict on it.
    piece: Bytes,
    verdict: Option<io::Result<usize>>,
}

impl<B: ReadBuf> Until<B> {
    pub(super) fn new(buffer: B, delimiter: impl Delimiter, limit: usize) -> Self {
        let scanner = Scanner::new(delimiter);
        let verdict = scanner.check().err().map(Err);
        Self { buffer, scanner, limit, scanned: Vec::new(), piece: Bytes::new(), verdict }
    }

    fn room(&self) -> usize {
        self.limit - self.scanned.len()
    }

    /// Appends what was scanned and `end` bytes of the piece.
    fn deliver(&mut self, end: usize) -> (usize, B) {
        self.buffer.append_bytes(&self.scanned);
        self.buffer.append_bytes(&self.piece[..end]);
        self.piece.advance(end);
        (mem::take(&mut self.scanned).len() + end, mem::take(&mut self.buffer))
    }
}

impl<B: ReadBuf> Consumer for Until<B> {
    type Output = BufResult<usize, B>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        let output = match self.verdict.take() {
            Some(Ok(end)) => Ok(self.deliver(end)),
            Some(Err(error)) => self.fail(error),
            None if self.room() == 0 => {
                let message = format!("no delimiter came within the limit of {} bytes", self.limit);
                self.fail(io::Error::new(io::ErrorKind::NotFound, message))
            }
            None => {
                if let Some(piece) = inbox.pop(usize::MAX) {
                    self.piece = piece;
                    return None;
                }
                match inbox.end()? {
                    Err(error) => self.fail(error),
                    Ok(()) => {
                        let (count, buffer) = self.deliver(0);
                        Err(BufError::new(io::ErrorKind::UnexpectedEof.into(), count, buffer))
                    }
                }
            }
        };
        inbox.unread(mem::take(&mut self.piece));
        inbox.unread(self.retract());
        Some(output)
    }

    const HAS_SHORTCUT: bool = true;

    #[inline]
    fn take_at_once(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        if self.verdict.is_some() || self.room() == 0 {
            return self.take(inbox);
        }
        let (front, is_fresh) = (inbox.front(), self.scanned.is_empty() && self.piece.is_empty());
        let near = &front[..front.len().min(self.limit).min(MOST_SEARCHED_AT_ONCE)];
        let end = if is_fresh { self.scanner.find_literal(near) } else { None }?;
        self.buffer.append_bytes(&near[..end]);
        inbox.consume(end);
        Some(Ok((end, mem::take(&mut self.buffer))))
    }

    fn must_scan(&self) -> bool {
        self.verdict.is_none() && !self.piece.is_empty() && self.room() > 0
    }

    fn scan(&mut self) {
        let allowed = &self.piece[..self.piece.len().min(self.room())];
        self.verdict = self.scanner.scan(allowed);
        if self.verdict.is_none() {
            self.scanned.extend_from_slice(allowed);
            self.piece = self.piece.slice(allowed.len()..);
        }
    }

    fn retract(&mut self) -> Bytes {
        let piece = mem::take(&mut self.piece);
        if self.scanned.is_empty() {
            return piece;
        }
        self.scanned.extend_from_slice(&piece);
        mem::take(&mut self.scanned).into()
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, 0, mem::take(&mut self.buffer)))
    }

    fn give_back(&mut self) -> Bytes {
        self.retract()
    }
}
