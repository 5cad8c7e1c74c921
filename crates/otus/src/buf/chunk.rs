//! Received bytes, still in the pool's memory.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use bytes::{Buf, Bytes};

const LEAST_SHARED: usize = 8 * 1024;

/// Bytes that a receive took from the context's pool. Writing, cloning or splitting a chunk copies
/// nothing.
///
/// Chunks share 64 KiB blocks, and a block is reused once all its chunks are gone. Keeping chunks
/// never stalls other connections, but turn small ones that you keep for long into `Bytes`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chunk(Bytes);

impl Chunk {
    /// Removes and returns the first `count` bytes, or all of them if there are fewer.
    pub fn split_to(&mut self, count: usize) -> Self {
        Self(self.0.split_to(count.min(self.0.len())))
    }

    /// The same bytes, to keep. Fewer than 8 KiB are copied, so that they hold no block.
    #[inline]
    pub fn into_bytes(self) -> Bytes {
        let is_pinning = self.0.len() < LEAST_SHARED && !self.0.is_unique();
        if is_pinning { Bytes::copy_from_slice(&self.0) } else { self.0 }
    }

    /// Like `into_bytes` with no copy, for bytes that are not kept.
    #[inline]
    pub(crate) fn into_shared(self) -> Bytes {
        self.0
    }
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Chunk {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn chunk(&self) -> &[u8] {
        self
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }

    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        Self(self.0.split_to(count)).into_bytes()
    }
}

impl From<Bytes> for Chunk {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl From<Vec<u8>> for Chunk {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<Chunk> for Bytes {
    #[inline]
    fn from(chunk: Chunk) -> Self {
        chunk.into_bytes()
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
