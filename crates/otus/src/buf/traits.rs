//! Which types operations accept as buffers.

use std::iter;

use bytes::{Bytes, BytesMut};

use super::{AlignedBuf, Chain, Chunk, Payload};

/// A buffer that a write sends: `Vec<u8>`, `String`, `Bytes`, `BytesMut`, [`Chunk`], [`Chain`],
/// [`AlignedBuf`], or a static slice, array or string. It comes back unchanged. This trait is sealed.
pub trait WriteBuf: Contents + sealed::Write + 'static {}

/// The bytes of a [`WriteBuf`], for a [`WriteStream`](crate::io::WriteStream) of your own to read.
/// This trait is sealed.
// It holds for references of any lifetime, since the compiler forgets that one is static when it
// asks whether a future is `Send`. So it is this trait that bounds the type of a write.
pub trait Contents: sealed::Restore + Unpin + Send + Sync {
    /// The bytes in order. Only a [`Chain`] has several pieces.
    fn pieces(&self) -> impl Iterator<Item = &[u8]>;
}

/// A buffer that a read appends to: `Vec<u8>`, `BytesMut` or [`AlignedBuf`]. This trait is sealed.
pub trait ReadBuf: WriteBuf + sealed::Read + AsRef<[u8]> {}

mod sealed {
    use super::{Bytes, Payload};

    pub trait Write {
        fn into_payload(self) -> Payload;
    }

    pub trait Restore {
        /// Undoes `into_payload`.
        fn from_payload(payload: Payload) -> Self;
    }

    pub trait Read: Default {
        fn spare(&self) -> usize;
        fn append_bytes(&mut self, bytes: &[u8]);
        /// Gives up the buffer for its last `count` bytes.
        fn into_last(self, count: usize) -> Bytes;
    }
}

/// For a reference, `$type` is the static form and `$any` has any lifetime.
macro_rules! write_buf {
    ([$($generics:tt)*] $type:ty, $any:ty, |$buf:ident| $wrap:expr, $pattern:pat => $unwrap:expr, $pieces:expr) => {
        impl<$($generics)*> WriteBuf for $type {}

        impl<$($generics)*> Contents for $any {
            fn pieces(&self) -> impl Iterator<Item = &[u8]> {
                let $buf = self;
                $pieces
            }
        }

        impl<$($generics)*> sealed::Write for $type {
            #[inline]
            fn into_payload(self) -> Payload {
                let $buf = self;
                $wrap
            }
        }

        impl<$($generics)*> sealed::Restore for $any {
            #[inline]
            fn from_payload(payload: Payload) -> Self {
                match payload {
                    $pattern => $unwrap,
                    _ => unreachable!("a write gets back the payload that it gave"),
                }
            }
        }
    };
    ($type:ty, $any:ty, $variant:ident) => {
        write_buf!([] $type, $any, |buf| Payload::$variant(buf.into()),
            Payload::$variant(buf) => buf.into(), iter::once(buf.as_ref()));
    };
}

write_buf!(Vec<u8>, Vec<u8>, Vec);
write_buf!(String, String, String);
write_buf!(Bytes, Bytes, Bytes);
write_buf!(BytesMut, BytesMut, BytesMut);
write_buf!(AlignedBuf, AlignedBuf, BytesMut);
write_buf!([] Chunk, Chunk, |buf| Payload::Bytes(buf.into_shared()),
    Payload::Bytes(buf) => buf.into(), iter::once(buf.as_ref()));
write_buf!(&'static [u8], &[u8], Static);
write_buf!(&'static str, &str, Text);
write_buf!([] Chain, Chain, |buf| Payload::gather(buf),
    Payload::Chain(gather) => gather.chain, buf.pieces());
write_buf!([const N: usize] &'static [u8; N], &[u8; N], |buf| Payload::Static(buf),
    Payload::Static(buf) => buf.try_into().expect("the length is unchanged"), iter::once(&buf[..]));

macro_rules! read_buf {
    ($type:ty) => {
        impl ReadBuf for $type {}

        impl sealed::Read for $type {
            #[inline]
            fn spare(&self) -> usize {
                self.capacity() - self.len()
            }

            #[inline]
            fn append_bytes(&mut self, bytes: &[u8]) {
                self.extend_from_slice(bytes);
            }

            fn into_last(self, count: usize) -> Bytes {
                let start = self.len() - count;
                Bytes::from(self).split_off(start)
            }
        }
    };
}

read_buf!(Vec<u8>);
read_buf!(BytesMut);
read_buf!(AlignedBuf);
