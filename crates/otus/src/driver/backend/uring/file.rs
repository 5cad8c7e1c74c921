//! The owned operations that a ring can carry out: calls on files.
//!
//! Each travels in a boxed [`FileCall`], whose address is its `user_data`. A late cancel cannot hit
//! one that reuses the address: it is queued under the file's lock before the earlier one is freed,
//! and a ring takes its entries in order.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{opcode, squeue};
use rustix::io::Errno;

use crate::driver::backend::{OwnedOp, Wakeups};
use crate::driver::os::file::{Action, Request};

/// Owns all the memory that an entry points to.
#[repr(align(8))] // Leaves room for the tag.
pub(super) struct FileCall {
    /// Taken when it finishes, which must be before the box is freed.
    operation: Option<Box<dyn OwnedOp>>,
    _vectors: Vec<libc::iovec>,
}

// SAFETY: the vectors point into the operation's buffer, which moves between threads with them.
unsafe impl Send for FileCall {}

pub(super) fn is_supported(request: &Request) -> bool {
    let action = &request.action;
    !request.needs_thread
        && matches!(action, Action::Read | Action::Write | Action::Sync { .. } | Action::SetLen(_))
}

impl FileCall {
    /// The operation must be one that `is_supported`.
    pub(super) fn new(mut operation: Box<dyn OwnedOp>) -> (Box<Self>, squeue::Entry) {
        let mut vectors = Vec::new();
        let request = operation.native().expect("it is supported");
        let fd = Fd(request.file.as_ref().expect("it has begun").file.attached().as_raw_fd());
        let offset = request.offset;
        let entry = match &request.action {
            Action::Read => {
                let room = request.room();
                opcode::Read::new(fd, room.as_mut_ptr().cast(), room.len() as u32)
                    .offset(offset)
                    .build()
            }
            Action::Write => {
                vectors.extend(request.unwritten().iter().map(|slice| libc::iovec {
                    iov_base: slice.as_ptr().cast_mut().cast(),
                    iov_len: slice.len(),
                }));
                let write = opcode::Writev::new(fd, vectors.as_ptr(), vectors.len() as u32);
                if request.appends() {
                    // The kernel's own position then tells where it ended. A first try that may not
                    // wait could write only a part, so it goes straight to a worker.
                    write.offset(u64::MAX).build().flags(squeue::Flags::ASYNC)
                } else {
                    write.offset(offset).build()
                }
            }
            Action::Sync { data_only } => {
                let flags = if *data_only { FsyncFlags::DATASYNC } else { FsyncFlags::empty() };
                opcode::Fsync::new(fd).flags(flags).build()
            }
            Action::SetLen(len) => opcode::Ftruncate::new(fd, *len).build(),
            _ => unreachable!("the ring takes no other call"),
        };
        (Box::new(Self { operation: Some(operation), _vectors: vectors }), entry)
    }

    /// Has the operation finished once the ring's lock is released, since that may make calls.
    ///
    /// # Safety
    /// `result` must be that of this call's completion.
    pub(super) unsafe fn complete(mut self: Box<Self>, result: i32, wakeups: &mut Wakeups) {
        let request = self.operation.as_mut().and_then(|it| it.native()).expect("it is in flight");
        let result = match (usize::try_from(result), &request.action) {
            (Ok(count), Action::Read) => {
                // SAFETY: the kernel has written that much of the room.
                unsafe { request.filled(count) };
                Ok(count)
            }
            (Ok(count), _) => Ok(count),
            (Err(_), action) => {
                let is_set_len = matches!(action, Action::SetLen(_));
                let error = Errno::from_raw_os_error(-result);
                // The first three are how requests die with the thread that submitted them. The
                // others may only mean that this kernel's ring cannot make the call.
                request.needs_thread = matches!(
                    error,
                    Errno::CANCELED | Errno::FAULT | Errno::INTR | Errno::AGAIN | Errno::OPNOTSUPP
                ) || error == Errno::INVAL && is_set_len;
                Err(io::Error::from(if request.needs_thread { Errno::INTR } else { error }))
            }
        };
        wakeups.defer(move |wakeups| {
            self.operation.take().expect("it is in flight").finish(result, wakeups);
            drop(self);
        });
    }
}
