//! The operations of an open file.

use std::marker::PhantomData;
use std::task::{Context, Poll, ready};
use std::{fs, io};

use crate::base::named::operation;
use crate::buf::{BLOCK, BufError, BufResult, Chunk, Contents, Payload, ReadBuf, WriteBuf};
use crate::driver::WaitClosed;
use crate::driver::file::{Object, Operation};
use crate::driver::os::file::{Action, Request};

/// The operation of each of a [`File`](super::File)'s reads into a buffer.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Read<B>(Operation, PhantomData<B>);

impl<B: ReadBuf> Read<B> {
    /// Without a count, it takes what one call gives.
    pub(super) fn new(file: &Object, buffer: B, count: Option<usize>, offset: Option<u64>) -> Self {
        let most = count.or(Some(buffer.spare()).filter(|&spare| spare > 0)).unwrap_or(BLOCK);
        let request =
            Request::transfer(Action::Read, buffer.into_payload(), offset, most, count.is_some());
        Self(Operation::new(file, request), PhantomData)
    }
}

operation!(Read<B: ReadBuf> => BufResult<usize, B>, |this, cx| {
    poll_buffer(&mut this.0, cx, B::from_payload)
});

/// The operation of each of a [`File`](super::File)'s writes.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Write<B>(Operation, PhantomData<B>);

impl<B: WriteBuf> Write<B> {
    pub(super) fn new(file: &Object, buffer: B, all: bool, offset: Option<u64>) -> Self {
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

/// The operation of [`File::recv`](super::File::recv).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv(pub(super) Read<Vec<u8>>);

operation!(Recv => io::Result<Option<Chunk>>, |this, cx| {
    let (count, mut bytes) = ready!(std::pin::Pin::new(&mut this.0).poll(cx))?;
    bytes.shrink_to_fit();
    Poll::Ready(Ok((count > 0).then(|| bytes.into())))
});

macro_rules! plain_operation {
    ($(#[$doc:meta])* $name:ident => $output:ty, $take:expr) => {
        $(#[$doc])*
        #[must_use = "operations do nothing unless polled or submitted"]
        pub struct $name(Operation);

        impl $name {
            pub(super) fn new(file: &Object, action: Action) -> Self {
                Self(Operation::new(file, Request::new(action)))
            }
        }

        operation!($name => io::Result<$output>, |this, cx| {
            this.0.poll(cx).map(|request| request.into_result().map($take))
        });
    };
}

plain_operation! {
    /// The operation of [`File::sync_all`](super::File::sync_all) and `sync_data`.
    SyncToDisk => (), drop
}

plain_operation! {
    /// The operation of [`File::set_len`](super::File::set_len).
    SetLen => (), drop
}

plain_operation! {
    /// The operation of [`File::flush`](super::File::flush).
    Flush => (), drop
}

/// The operation of [`File::closed`](super::File::closed).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Closed(pub(super) WaitClosed);

operation!(Closed => io::Result<()>, |this, cx| this.0.poll(cx));

plain_operation! {
    /// The operation of [`File::seek`](super::File::seek).
    Seek => u64, |request| request.offset
}

plain_operation! {
    /// The operation of [`File::metadata`](super::File::metadata).
    GetMetadata => fs::Metadata, |request| match request.action {
        Action::Metadata(Some(metadata)) => *metadata,
        _ => unreachable!("the call succeeded"),
    }
}
