//! Each crate's traits, which differ only in their names and their read buffers.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Compat, CompatReader, CompatWriter};
use crate::io::{ReadStream, Stream, WriteStream};

macro_rules! reads {
    ($trait:path, $buffer:ty => $output:ty, |$reader:ident, $cx:ident, $buf:ident| $poll:expr) => {
        impl<S: ReadStream> $trait for CompatReader<S> {
            #[inline]
            fn poll_read(
                self: Pin<&mut Self>,
                $cx: &mut Context<'_>,
                #[allow(unused_mut)] mut $buf: $buffer,
            ) -> Poll<io::Result<$output>> {
                let $reader = self.get_mut();
                $poll
            }
        }

        impl<S: Stream> $trait for Compat<S> {
            #[inline]
            fn poll_read(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: $buffer,
            ) -> Poll<io::Result<$output>> {
                <_ as $trait>::poll_read(Pin::new(&mut self.get_mut().reader), cx, buf)
            }
        }
    };
}

#[cfg(any(feature = "tokio-io", feature = "futures-io"))]
macro_rules! lends {
    ($trait:path) => {
        impl<S: ReadStream> $trait for CompatReader<S> {
            fn poll_fill_buf(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
            ) -> Poll<io::Result<&[u8]>> {
                self.get_mut().poll_bytes(cx)
            }

            fn consume(self: Pin<&mut Self>, count: usize) {
                self.get_mut().advance(count);
            }
        }

        impl<S: Stream> $trait for Compat<S> {
            fn poll_fill_buf(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
            ) -> Poll<io::Result<&[u8]>> {
                self.get_mut().reader.poll_bytes(cx)
            }

            fn consume(self: Pin<&mut Self>, count: usize) {
                self.get_mut().reader.advance(count);
            }
        }
    };
}

macro_rules! writes {
    ($trait:path, $shutdown:ident $(, $is_vectored:ident)?) => {
        writes!(@on CompatWriter<S: WriteStream>, [], $trait, $shutdown $(, $is_vectored)?);
        writes!(@on Compat<S: Stream>, [.writer], $trait, $shutdown $(, $is_vectored)?);
    };
    (@on $type:ident<S: $bound:path>, [$($field:tt)*], $trait:path, $shutdown:ident $(, $is_vectored:ident)?) => {
        impl<S: $bound> $trait for $type<S> {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.get_mut()$($field)*.poll_accept(cx, &[IoSlice::new(bytes)])
            }

            #[inline]
            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                pieces: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.get_mut()$($field)*.poll_accept(cx, pieces)
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.get_mut()$($field)*.poll_flushed(cx)
            }

            fn $shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.get_mut()$($field)*.poll_ended(cx)
            }

            $(fn $is_vectored(&self) -> bool {
                true
            })?
        }
    };
}

#[cfg(feature = "tokio-io")]
const _: () = {
    reads!(tokio::io::AsyncRead, &mut tokio::io::ReadBuf<'_> => (), |reader, cx, buf| {
        reader.poll_copy(cx, buf.remaining(), |bytes| buf.put_slice(bytes)).map_ok(drop)
    });
    lends!(tokio::io::AsyncBufRead);
    writes!(tokio::io::AsyncWrite, poll_shutdown, is_write_vectored);
};

#[cfg(feature = "futures-io")]
const _: () = {
    reads!(futures_io::AsyncRead, &mut [u8] => usize, |reader, cx, buf| {
        reader.poll_copy(cx, buf.len(), |bytes| buf[..bytes.len()].copy_from_slice(bytes))
    });
    lends!(futures_io::AsyncBufRead);
    writes!(futures_io::AsyncWrite, poll_close);
};

#[cfg(feature = "hyper")]
const _: () = {
    reads!(hyper::rt::Read, hyper::rt::ReadBufCursor<'_> => (), |reader, cx, buf| {
        reader.poll_copy(cx, buf.remaining(), |bytes| buf.put_slice(bytes)).map_ok(drop)
    });
    writes!(hyper::rt::Write, poll_shutdown, is_write_vectored);
};
