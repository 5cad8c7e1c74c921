//! ACE's message block: a message in reference-counted pieces.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes, BytesMut};

/// A message in pieces, which is written with one vectored call.
///
/// The read cursor is at the front and moves through [`Buf`]. The write cursor is at the back:
/// [`push_back`](Self::push_back) links a piece without copying it, and
/// [`extend_from_slice`](Self::extend_from_slice) or [`io::Write`] copies bytes in. A clone shares
/// the linked pieces and has cursors of its own.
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
}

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
