//! The read that ends at a delimiter.
//!
//! Bytes reach the caller's buffer only with the whole message. Until then they can all be put
//! back, so a read that is cancelled and tried again cannot miss a delimiter that was half in.

use std::{io, mem};

use bytes::{Buf, Bytes};

use super::delimiter::{Delimiter, Pattern, Search};
use crate::buf::{BufError, BufResult, ReadBuf};
use crate::driver::{Consumer, Inbox};

/// The first look is made under the source's lock, and is repeated by a scan if it fails.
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
    fn take_at_once(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        let front = inbox.front();
        let near = &front[..front.len().min(self.limit).min(MOST_SEARCHED_AT_ONCE)];
        let end = if self.scan.is_none() { self.pattern.find_at_once(near) } else { None }?;
        self.buffer.append_bytes(&near[..end]);
        inbox.consume(end);
        Some(Ok((end, mem::take(&mut self.buffer))))
    }

    fn need(&self) -> usize {
        usize::from(self.limit > 0 && self.pattern.check().is_ok())
    }

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        if let Some(output) = self.take_at_once(inbox) {
            return Some(output);
        }
        let verdict = self.scan.as_mut().and_then(|scan| scan.verdict.take());
        let output = match verdict.or_else(|| self.pattern.check().err().map(Err)) {
            Some(Ok(end)) => Ok(self.deliver(end)),
            Some(Err(error)) => self.fail(error),
            None if self.room() == 0 => {
                let message = format!("no delimiter came within the limit of {} bytes", self.limit);
                self.fail(io::Error::new(io::ErrorKind::NotFound, message))
            }
            None => {
                if let Some(piece) = inbox.pop(usize::MAX) {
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
        if let Some(scan) = &mut self.scan {
            inbox.unread(mem::take(&mut scan.piece));
            inbox.unread(self.retract());
        }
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

    fn retract(&mut self) -> Bytes {
        let Some(Scan { mut scanned, piece, .. }) = self.scan.take().map(|scan| *scan) else {
            return Bytes::new();
        };
        if scanned.is_empty() {
            return piece;
        }
        scanned.extend_from_slice(&piece);
        scanned.into()
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, 0, mem::take(&mut self.buffer)))
    }

    fn give_back(&mut self) -> Bytes {
        self.retract()
    }
}
