//! Every buffer that can be written, as one type, so that a descriptor's queue holds it unboxed.
//!
//! The bytes of each variant are on the heap or static, so they stay put when the payload moves.

use std::io::IoSlice;

use bytes::{Bytes, BytesMut};
use smallvec::{Array, SmallVec};

use super::Chain;

/// `IOV_MAX` on Linux, macOS and the BSDs.
const MOST_SLICES: usize = 1024;

// Public only so that the sealed trait can name it.
#[allow(unreachable_pub, missing_debug_implementations)]
pub enum Payload {
    Vec(Vec<u8>),
    String(String),
    Bytes(Bytes),
    BytesMut(BytesMut),
    Static(&'static [u8]),
    Text(&'static str),
    Chain(Box<Gather>),
}

#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Gather {
    pub(super) chain: Chain,
    /// A copy of the pieces that one call has no slices left for.
    overflow: Vec<u8>,
}

impl Payload {
    pub(super) fn gather(chain: Chain) -> Self {
        let overflow = chain.pieces().skip(MOST_SLICES - 1).collect::<Vec<_>>().concat();
        Self::Chain(Box::new(Gather { chain, overflow }))
    }

    /// All the bytes, unless they are in pieces.
    #[inline]
    pub(crate) fn contiguous(&self) -> Option<&[u8]> {
        Some(match self {
            Self::Vec(bytes) => bytes,
            Self::String(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::BytesMut(bytes) => bytes,
            Self::Static(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
            Self::Chain(_) => return None,
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Chain(gather) => gather.chain.len(),
            _ => self.contiguous().map_or(0, <[u8]>::len),
        }
    }

    /// Up to `limit` bytes from `offset` on, as the slices of one vectored call.
    pub(crate) fn slices(&self, offset: usize, limit: usize) -> SmallVec<[IoSlice<'_>; 8]> {
        let mut slices = SmallVec::new();
        self.add_slices(&mut slices, offset, limit);
        slices
    }

    /// Appends what `slices` would give, and returns how many bytes that is.
    #[inline]
    pub(crate) fn add_slices<'a>(
        &'a self,
        slices: &mut SmallVec<impl Array<Item = IoSlice<'a>>>,
        mut offset: usize,
        most: usize,
    ) -> usize {
        let mut limit = most;
        let mut add = |piece| {
            let piece: &[u8] = piece;
            let (skipped, rest) = piece.split_at(offset.min(piece.len()));
            let taken = &rest[..limit.min(rest.len())];
            offset -= skipped.len();
            limit -= taken.len();
            if !taken.is_empty() {
                slices.push(IoSlice::new(taken));
            }
        };
        match self {
            Self::Chain(gather) => {
                gather.chain.pieces().take(MOST_SLICES - 1).for_each(&mut add);
                add(&gather.overflow);
            }
            _ => self.contiguous().into_iter().for_each(add),
        }
        most - limit
    }
}
