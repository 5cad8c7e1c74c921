//! The writes of a stream.

use std::io;
use std::marker::PhantomData;
use std::task::{Context, Poll};

use crate::base::named::operation;
use crate::buf::{BufResult, Contents, WriteBuf};
use crate::driver::{Extent, Message, Object, Write};

/// The operation of a stream's `write_some`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WriteSome<B>(Write, PhantomData<B>);

impl<B: WriteBuf> WriteSome<B> {
    #[inline]
    pub(crate) fn new(object: &Object, buffer: B) -> Self {
        Self(
            Write::with_extent(
                object,
                Message::Bytes(buffer.into_payload()),
                Extent::Some,
                object.gate(),
            ),
            PhantomData,
        )
    }
}

operation!(WriteSome<B: WriteBuf> => BufResult<usize, B>, |this, cx| poll_buffer(&mut this.0, cx));

/// The operation of a stream's `write_all`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WriteAll<B>(Write, PhantomData<B>);

impl<B: WriteBuf> WriteAll<B> {
    #[inline]
    pub(crate) fn new(object: &Object, buffer: B) -> Self {
        Self(Write::new(object, Message::Bytes(buffer.into_payload())), PhantomData)
    }
}

operation!(WriteAll<B: Contents> => BufResult<usize, B>, |this, cx| poll_buffer(&mut this.0, cx));

#[inline(always)]
pub(crate) fn poll_buffer<B: Contents>(
    write: &mut Write,
    cx: &Context<'_>,
) -> Poll<BufResult<usize, B>> {
    write.poll_plain(cx, |outcome| {
        outcome.with_buffer(|message| B::from_payload(message.into_payload()))
    })
}

/// The operation of a stream's `flush`.
///
/// ```
/// async fn say_goodbye(stream: &otus::net::TcpStream) -> std::io::Result<()> {
///     stream.queue("goodbye\n").await?;
///     stream.flush().await
/// }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Flush(Write);

impl Flush {
    pub(crate) fn new(object: &Object) -> Self {
        Self(Write::new(object, Message::Flush))
    }
}

operation!(Flush => io::Result<()>, |this, cx| this.0.poll(cx).map(|outcome| outcome.into_result()));

/// The operation of a stream's `shutdown`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Shutdown(Write);

impl Shutdown {
    pub(crate) fn new(object: &Object) -> Self {
        Self(Write::new(object, Message::Shutdown))
    }
}

operation!(Shutdown => io::Result<()>, |this, cx| this.0.poll(cx).map(|outcome| outcome.into_result()));
