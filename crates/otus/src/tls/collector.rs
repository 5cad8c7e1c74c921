//! Memory for the bytes that come out of rustls, which only lends them.
//!
//! Large amounts go to the context's pool. On the heap they would make it grow and shrink with each
//! batch of messages, and faulting those pages in costs more than the encryption does.

use std::io::{self, IoSlice};
use std::mem;

use bytes::{Bytes, BytesMut};

use crate::buf::BLOCK;
use crate::driver::{Core, Driver};

/// Less than this goes to the heap, so that a few bytes cannot keep a whole block.
pub(super) const LEAST_POOLED: usize = 8 * 1024;

/// glibc makes a longer copy with `rep movsb`, which is 30 times as slow on AMD's Zen if the two
/// places lie just over a whole number of pages apart. A block and a record's buffer often do, as
/// neighbours on the heap.
const COPIED_AT_ONCE: usize = 2048;

/// Copies bytes into as few pieces as it can, and gives each to `emit` once it is full.
pub(super) struct Collector<'a, F: FnMut(Bytes)> {
    core: &'a Core,
    piece: BytesMut,
    emit: F,
}

impl<'a, F: FnMut(Bytes)> Collector<'a, F> {
    pub(super) fn new(core: &'a Core, emit: F) -> Self {
        Self { core, piece: BytesMut::new(), emit }
    }

    /// `expected` is about how many bytes will follow these.
    pub(super) fn push(&mut self, mut bytes: &[u8], expected: usize) {
        while !bytes.is_empty() {
            if self.piece.len() == self.piece.capacity() {
                self.finish_piece();
                self.piece = match bytes.len() + expected {
                    len @ ..LEAST_POOLED => BytesMut::with_capacity(len),
                    len => Driver::with_pool(self.core, |pool| pool.lend(len.min(BLOCK))),
                };
            }
            let (fitting, rest) =
                bytes.split_at(bytes.len().min(self.piece.capacity() - self.piece.len()));
            fitting.chunks(COPIED_AT_ONCE).for_each(|part| self.piece.extend_from_slice(part));
            bytes = rest;
        }
    }

    pub(super) fn finish_piece(&mut self) {
        if !self.piece.is_empty() {
            (self.emit)(mem::take(&mut self.piece).freeze());
        }
    }
}

impl<F: FnMut(Bytes)> io::Write for Collector<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let total = slices.iter().map(|slice| slice.len()).sum();
        let mut left = total;
        for slice in slices {
            left -= slice.len();
            self.push(slice, left);
        }
        Ok(total)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
