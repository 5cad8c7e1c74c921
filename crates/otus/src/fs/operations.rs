//! The positioned operations of an open file.

use std::marker::PhantomData;
use std::task::{Context, Poll, ready};

use crate::base::named::operation;
use crate::buf::{BLOCK, BufError, BufResult, Contents, Payload, ReadBuf, WriteBuf};
use crate::driver::file::{Object, Operation};
use crate::driver::os::file::{Action, Request};

/// The operation of [`File::read_some_at`](super::File::read_some_at) and `read_exact_at`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Read<B>(Operation, PhantomData<B>);

impl<B: ReadBuf> Read<B> {
    /// Without a count, it takes what one call gives.
    pub(super) fn new(file: &Object, buffer: B, count: Option<usize>, offset: u64) -> Self {
        let most = count.or(Some(buffer.spare()).filter(|&spare| spare > 0)).unwrap_or(BLOCK);
        let request =
            Request::transfer(Action::Read, buffer.into_payload(), offset, most, count.is_some());
        Self(Operation::new(file, request), PhantomData)
    }
}

operation!(Read<B: ReadBuf> => BufResult<usize, B>, |this, cx| {
    poll_buffer(&mut this.0, cx, B::from_payload)
});

/// The operation of [`File::write_some_at`](super::File::write_some_at) and `write_all_at`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Write<B>(Operation, PhantomData<B>);

impl<B: WriteBuf> Write<B> {
    pub(super) fn new(file: &Object, buffer: B, all: bool, offset: u64) -> Self {
        let buffer = buffer.into_payload();
        let len = buffer.len();
        let request = Request::transfer(Action::Write, buffer, offset, len, all);
        Self(Operation::new(file, request), PhantomData)
    }
}

operation!(Write<B: Contents> => BufResult<usize, B>, |this, cx| {
    poll_buffer(&mut this.0, cx, B::from_payload)
});

fn poll_buffer<B>(
    operation: &mut Operation,
    cx: &Context<'_>,
    restore: fn(Payload) -> B,
) -> Poll<BufResult<usize, B>> {
    let Request { buffer, moved, error, .. } = *ready!(operation.poll(cx));
    Poll::Ready(match error {
        None => Ok((moved, restore(buffer))),
        Some(error) => Err(BufError::new(error, moved, restore(buffer))),
    })
}
