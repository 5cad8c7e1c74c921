//! ACE's message block: a message in reference-counted pieces.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A message in pieces, which is written with one vectored call.
///
/// The read cursor is at the front and moves through [`Buf`]. The write cursor is at the back:
/// [`push_back`](Self::push_back) links a piece without copying it, and
/// [`extend_from_slice`](Self::extend_from_slice), [`BufMut`] or [`io::Write`] copies bytes in. A
/// clone shares the linked pieces and has cursors of its own. Chains with the same bytes are equal,
/// however they are split.
///
/// ```
/// use bytes::Buf;
///
/// let mut message = otus::buf::Chain::new();
/// message.push_back("body");
/// message.push_front(vec![0, 4]);
/// assert_eq!(message.get_u16(), 4);
/// assert_eq!(message.len(), 4);
/// ```
///
/// A write first copies the pieces after the 1,023rd into one.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// None is empty.
    linked: VecDeque<Bytes>,
    linked_len: usize,
    tail: BytesMut,
}

impl Chain {
    /// An empty chain.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of bytes between the cursors.
    pub fn len(&self) -> usize {
        self.linked_len + self.tail.len()
    }

    /// Whether there is nothing to read.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Links `piece` at the end.
    pub fn push_back(&mut self, piece: impl Into<Bytes>) {
        let copied = (!self.tail.is_empty()).then(|| self.tail.split().freeze());
        for piece in copied.into_iter().chain([piece.into()]).filter(|piece| !piece.is_empty()) {
            self.linked_len += piece.len();
            self.linked.push_back(piece);
        }
    }

    /// Links `piece`, such as a header, before the read cursor.
    pub fn push_front(&mut self, piece: impl Into<Bytes>) {
        let piece = piece.into();
        if !piece.is_empty() {
            self.linked_len += piece.len();
            self.linked.push_front(piece);
        }
    }

    /// Copies `bytes` to the end.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    /// Links all of `other` at the end.
    pub fn append(&mut self, other: Self) {
        self.extend(other.linked);
        self.push_back(other.tail);
    }

    /// Removes and returns the first `count` bytes, or all of them if there are fewer, without a
    /// copy.
    pub fn split_to(&mut self, count: usize) -> Self {
        let mut front = Self::new();
        while front.len() < count && !self.is_empty() {
            front.push_back(self.pop_front(count - front.len()));
        }
        front
    }

    /// All the bytes in one piece. They are copied only if there are several.
    pub fn into_bytes(mut self) -> Bytes {
        self.copy_to_bytes(self.len())
    }

    /// Removes up to `most` bytes of the first piece.
    fn pop_front(&mut self, most: usize) -> Bytes {
        let count = most.min(self.chunk().len());
        let Some(piece) = self.linked.front_mut() else {
            return self.tail.split_to(count).freeze();
        };
        let bytes = piece.split_to(count);
        self.linked_len -= count;
        self.linked.pop_front_if(|piece| piece.is_empty());
        bytes
    }

    /// The pieces in order, none of them empty.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let tail = Some(&self.tail[..]).filter(|tail| !tail.is_empty());
        self.linked.iter().map(|piece| &piece[..]).chain(tail)
    }
}

impl Buf for Chain {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices
            .iter_mut()
            .zip(self.pieces())
            .map(|(slice, piece)| *slice = IoSlice::new(piece))
            .count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.linked.front_mut() {
            let step = count.min(piece.len());
            self.linked_len -= step;
            count -= step;
            if step < piece.len() {
                return piece.advance(step);
            }
            self.linked.pop_front();
        }
        self.tail.advance(count);
    }

    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        if count <= self.chunk().len() {
            return self.pop_front(count);
        }
        assert!(count <= self.len(), "the chain has {} bytes, not {count}", self.len());
        let mut joined = BytesMut::with_capacity(count);
        joined.put(self.take(count));
        joined.freeze()
    }
}

// SAFETY: every method is the tail's own.
unsafe impl BufMut for Chain {
    fn remaining_mut(&self) -> usize {
        self.tail.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised that much of `chunk_mut`, which is the tail's.
        unsafe { self.tail.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.tail.chunk_mut()
    }

    fn put_slice(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl PartialEq for Chain {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.pieces().flatten().eq(other.pieces().flatten())
    }
}

impl Eq for Chain {}

impl io::Write for Chain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<P: Into<Bytes>> Extend<P> for Chain {
    fn extend<I: IntoIterator<Item = P>>(&mut self, pieces: I) {
        pieces.into_iter().for_each(|piece| self.push_back(piece));
    }
}

impl<P: Into<Bytes>> FromIterator<P> for Chain {
    fn from_iter<I: IntoIterator<Item = P>>(pieces: I) -> Self {
        let mut chain = Self::new();
        chain.extend(pieces);
        chain
    }
}
