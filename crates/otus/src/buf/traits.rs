//! Which types operations accept as buffers.

use bytes::{Bytes, BytesMut};

use super::{Chain, Chunk, Payload};

/// A buffer that a write sends: `Vec<u8>`, `String`, `Bytes`, `BytesMut`, [`Chunk`], [`Chain`], or
/// a static slice, array or string. It comes back unchanged. This trait is sealed.
pub trait WriteBuf: sealed::Write + Unpin + Send + Sync + 'static {}

/// A buffer that a read appends to: `Vec<u8>` or `BytesMut`. This trait is sealed.
pub trait ReadBuf:
    sealed::Read + sealed::Write + AsRef<[u8]> + Unpin + Send + Sync + 'static
{
}

mod sealed {
    use super::{Bytes, Payload};

    pub trait Write {
        fn into_payload(self) -> Payload;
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

macro_rules! write_buf {
    ($([$($generics:tt)*])? for $type:ty, $buf:ident => $wrap:expr, $pattern:pat => $unwrap:expr) => {
        impl$(<$($generics)*>)? WriteBuf for $type {}

        impl$(<$($generics)*>)? sealed::Write for $type {
            #[inline]
            fn into_payload(self) -> Payload {
                let $buf = self;
                $wrap
            }

            #[inline]
            fn from_payload(payload: Payload) -> Self {
                match payload {
                    $pattern => $unwrap,
                    _ => unreachable!("a write gets back the payload that it gave"),
                }
            }
        }
    };
}

write_buf!(for Vec<u8>, buf => Payload::Vec(buf), Payload::Vec(buf) => buf);
write_buf!(for String, buf => Payload::String(buf), Payload::String(buf) => buf);
write_buf!(for Bytes, buf => Payload::Bytes(buf), Payload::Bytes(buf) => buf);
write_buf!(for BytesMut, buf => Payload::BytesMut(buf), Payload::BytesMut(buf) => buf);
write_buf!(for Chunk, buf => Payload::Bytes(buf.into()), Payload::Bytes(buf) => buf.into());
write_buf!(for Chain, buf => Payload::gather(buf), Payload::Chain(gather) => gather.chain);
write_buf!(for &'static [u8], buf => Payload::Static(buf), Payload::Static(buf) => buf);
write_buf!(for &'static str, buf => Payload::Text(buf), Payload::Text(buf) => buf);
write_buf!([const N: usize] for &'static [u8; N],
    buf => Payload::Static(buf),
    Payload::Static(buf) => buf.try_into().expect("the length is unchanged"));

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
