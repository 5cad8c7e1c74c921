//! The read that ends at a delimiter.
//!
//! Bytes reach the caller's buffer only with the whole message. Until then they can all be put
//! back, so a read that is cancelled and tried again cannot miss a delimiter that was half in.

use std::{io, mem};

use bytes::{Buf, Bytes};

use super::delimiter::{Delimiter, Pattern, Search, not_found};
use crate::buf::{BufError, BufResult, ReadBuf};
use crate::driver::{Consumer, Inbox};

/// The first look is made under the stream's lock, and is repeated by a scan if it fails.
const MOST_SEARCHED_AT_ONCE: usize = 4096;

pub(super) struct Until<B> {
    buffer: B,
    pattern: Pattern,
    limit: usize,
    /// Most messages are found at the first look, and never need it.
    scan: Option<Box<Scan>>,
}

#[derive(Default)]
struct Scan {
    search: Search,
    /// Copied, so that a trickle cannot pin a block for each byte.
    scanned: Vec<u8>,
    /// Not scanned yet, unless there is a verdict on it.
    piece: Bytes,
    verdict: Option<io::Result<usize>>,
}

impl<B: ReadBuf> Until<B> {
    #[inline]
    pub(super) fn new(buffer: B, delimiter: impl Delimiter, limit: usize) -> Self {
        Self { buffer, pattern: Pattern::new(delimiter), limit, scan: None }
    }

    fn room(&self) -> usize {
        self.limit - self.scan.as_ref().map_or(0, |scan| scan.scanned.len())
    }

    /// Takes over the bytes that an earlier read has searched in vain and put back.
    fn resume_search(&mut self, inbox: &mut Inbox) {
        let Some(literal) = self.pattern.literal() else { return };
        let (overlap, length) = (literal.len() - 1, inbox.front().len());
        if self.scan.is_none() && length < self.limit && inbox.was_searched_for(literal) {
            let mut scan =
                Scan { scanned: inbox.pop_chunk().unwrap_or_default().into(), ..Scan::default() };
            // A delimiter may begin near their end.
            self.pattern.scan(&mut scan.search, &scan.scanned[length.saturating_sub(overlap)..]);
            self.scan = Some(Box::new(scan));
        }
    }

    /// Appends what was scanned and `end` bytes of the piece.
    fn deliver(&mut self, end: usize) -> (usize, B) {
        let Some(Scan { scanned, piece, .. }) = self.scan.as_deref_mut() else {
            return (0, mem::take(&mut self.buffer));
        };
        self.buffer.append_bytes(scanned);
        self.buffer.append_bytes(&piece[..end]);
        piece.advance(end);
        (mem::take(scanned).len() + end, mem::take(&mut self.buffer))
    }
}

impl<B: ReadBuf> Consumer for Until<B> {
    type Output = BufResult<usize, B>;

    const HAS_SHORTCUT: bool = true;

    #[inline(always)]
    fn take_at_once(
        &mut self,
        inbox: &mut Inbox,
    ) -> Option<impl FnOnce(&mut Self) -> BufResult<usize, B> + use<B>> {
        let front = inbox.front();
        let near = &front[..front.len().min(self.limit).min(MOST_SEARCHED_AT_ONCE)];
        let end = if self.scan.is_none() { self.pattern.find_at_once(near) } else { None }?;
        self.buffer.append_bytes(&near[..end]);
        inbox.consume(end);
        Some(move |this: &mut Self| Ok((end, mem::take(&mut this.buffer))))
    }

    fn need(&self) -> usize {
        usize::from(self.limit > 0 && self.pattern.check().is_ok())
    }

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        if let Some(result) = self.take_at_once(inbox) {
            return Some(result(self));
        }
        let verdict = self.scan.as_mut().and_then(|scan| scan.verdict.take());
        let output = match verdict.or_else(|| self.pattern.check().err().map(Err)) {
            Some(Ok(end)) => Ok(self.deliver(end)),
            Some(Err(error)) => self.fail(error),
            None if self.room() == 0 => self.fail(not_found(self.limit)),
            None => {
                self.resume_search(inbox);
                if let Some(piece) = inbox.pop_chunk() {
                    self.scan.get_or_insert_default().piece = piece;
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
        self.retract(inbox);
        Some(output)
    }

    fn must_scan(&self) -> bool {
        let has_piece = |scan: &Scan| scan.verdict.is_none() && !scan.piece.is_empty();
        self.scan.as_deref().is_some_and(has_piece) && self.room() > 0
    }

    fn scan(&mut self) {
        let room = self.room();
        let Some(Scan { search, scanned, piece, verdict }) = self.scan.as_deref_mut() else {
            return;
        };
        let allowed = &piece[..piece.len().min(room)];
        *verdict = self.pattern.scan(search, allowed);
        if verdict.is_none() {
            scanned.extend_from_slice(allowed);
            *piece = piece.slice(allowed.len()..);
        }
    }

    /// The result has taken the buffer.
    #[inline(always)]
    fn needs_drop_when_done(&self) -> bool {
        self.scan.is_some() || self.pattern.is_on_heap()
    }

    fn holds_input(&self) -> bool {
        self.scan.as_ref().is_some_and(|scan| !scan.scanned.is_empty() || !scan.piece.is_empty())
    }

    fn retract(&mut self, inbox: &mut Inbox) {
        let Some(scan) = self.scan.take() else { return };
        inbox.unread(scan.piece);
        match self.pattern.literal() {
            Some(literal) => inbox.unread_searched(scan.scanned.into(), literal),
            None => inbox.unread(scan.scanned.into()),
        }
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, 0, mem::take(&mut self.buffer)))
    }
}
