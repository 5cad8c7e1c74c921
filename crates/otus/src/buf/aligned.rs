//! A buffer for direct I/O, which the disk reads and writes by itself.

use std::ops::{Deref, DerefMut};

use bytes::{Buf, Bytes, BytesMut};

/// A growable buffer whose address and capacity are multiples of [`ALIGNMENT`](Self::ALIGNMENT), as a
/// file that was opened with [`direct`](crate::fs::OpenOptions::direct) needs. Any read or write takes
/// it.
///
/// ```
/// use otus::buf::AlignedBuf;
///
/// let mut page = AlignedBuf::zeroed(4096);
/// page[..4].copy_from_slice(b"OTUS");
/// assert_eq!(page.as_ptr().addr() % AlignedBuf::ALIGNMENT, 0);
/// ```
#[derive(Debug, Default, PartialEq, Eq)]
pub struct AlignedBuf(BytesMut);

impl AlignedBuf {
    /// The largest block size of common disks.
    pub const ALIGNMENT: usize = 4096;

    /// An empty buffer with room for `capacity` bytes, rounded up to the alignment.
    pub fn with_capacity(capacity: usize) -> Self {
        let blocks = capacity.div_ceil(Self::ALIGNMENT);
        let with_padding = blocks.saturating_add(1).saturating_mul(Self::ALIGNMENT) - 1;
        let mut bytes = BytesMut::with_capacity(with_padding);
        let padding = bytes.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT;
        bytes.resize(padding, 0);
        bytes.advance(padding);
        Self(bytes)
    }

    /// A buffer of `len` zeros.
    pub fn zeroed(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.resize(len, 0);
        buffer
    }

    /// How many bytes it can hold before it has to grow.
    pub fn capacity(&self) -> usize {
        self.0.capacity() - self.0.capacity() % Self::ALIGNMENT
    }

    /// Empties it, and keeps its memory for the next read.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Cuts it to `len` bytes, or extends it with `value`.
    pub fn resize(&mut self, len: usize, value: u8) {
        self.reserve(len.saturating_sub(self.len()));
        self.0.resize(len, value);
    }

    /// Appends a copy of `bytes`.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    pub(crate) fn reserve(&mut self, additional: usize) {
        let needed = self.len().saturating_add(additional);
        if needed > self.capacity() {
            let mut larger = Self::with_capacity(needed.max(2 * self.capacity()));
            larger.0.extend_from_slice(self);
            *self = larger;
        }
    }
}

impl Clone for AlignedBuf {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl Deref for AlignedBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for AlignedBuf {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for AlignedBuf {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for AlignedBuf {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self::default();
        buffer.extend_from_slice(bytes);
        buffer
    }
}

/// The bytes are copied unless they are aligned already.
impl From<BytesMut> for AlignedBuf {
    fn from(bytes: BytesMut) -> Self {
        let buffer = Self(bytes);
        let is_aligned = buffer.as_ptr().addr().is_multiple_of(Self::ALIGNMENT);
        if is_aligned && buffer.len() <= buffer.capacity() { buffer } else { buffer.clone() }
    }
}

impl From<AlignedBuf> for BytesMut {
    fn from(buffer: AlignedBuf) -> Self {
        buffer.0
    }
}

impl From<AlignedBuf> for Bytes {
    fn from(buffer: AlignedBuf) -> Self {
        buffer.0.freeze()
    }
}
