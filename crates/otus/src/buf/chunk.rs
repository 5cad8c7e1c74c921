//! Received bytes, still in the pool's memory.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use bytes::{Buf, Bytes};

/// Bytes that a receive took from the context's pool. Writing, cloning or splitting a chunk copies
/// nothing.
///
/// Chunks share 64 KiB blocks, and a block is reused once all its chunks are gone. Keeping chunks
/// never stalls other connections, but copy small ones that you keep for long.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chunk(Bytes);

impl Chunk {
    /// Removes and returns the first `count` bytes, or all of them if there are fewer.
    pub fn split_to(&mut self, count: usize) -> Self {
        Self(self.0.split_to(count.min(self.0.len())))
    }

    /// The same bytes, without a copy.
    #[inline]
    pub fn into_bytes(self) -> Bytes {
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
        self.0.copy_to_bytes(count)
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
        chunk.0
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
