//! The owned operations that a ring can carry out: calls on files.
//!
//! Each travels in a boxed [`FileCall`], whose address is its `user_data`. A late cancel cannot hit
//! one that reuses the address: it is queued under the file's lock before the earlier one is freed,
//! and a ring takes its entries in order.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{opcode, squeue};
use rustix::io::Errno;

use crate::driver::backend::{OwnedOp, Wakeups};
use crate::driver::os::file::{Action, Opened, Request};

/// Owns all the memory that an entry points to.
#[repr(align(8))] // Leaves room for the tag.
pub(super) struct FileCall {
    /// Taken when it finishes, which must be before the box is freed.
    operation: Option<Box<dyn OwnedOp>>,
    _vectors: Vec<libc::iovec>,
    _path: CString,
}

// SAFETY: the vectors point into the operation's buffer, which moves between threads with them.
unsafe impl Send for FileCall {}

pub(super) fn is_supported(request: &Request) -> bool {
    !request.needs_thread
        && match &request.action {
            Action::Read | Action::Write | Action::Sync { .. } | Action::SetLen(_) => true,
            // A thread's call has the right error for what is not valid.
            Action::Open(opening) => {
                opening.options.flags().is_some()
                    && !opening.path.as_os_str().as_bytes().contains(&0)
            }
            _ => false,
        }
}

impl FileCall {
    /// The operation must be one that `is_supported`.
    pub(super) fn new(mut operation: Box<dyn OwnedOp>) -> (Box<Self>, squeue::Entry) {
        let (mut vectors, mut path) = (Vec::new(), CString::default());
        let request = operation.native().expect("it is supported");
        let fd = Fd(request
            .file
            .as_ref()
            .map_or(libc::AT_FDCWD, |open| open.file.attached().as_raw_fd()));
        let offset = request.offset;
        let entry = match &request.action {
            Action::Read => {
                let room = request.room();
                opcode::Read::new(fd, room.as_mut_ptr().cast(), room.len() as u32)
                    .offset(offset)
                    .build()
            }
            // Linux ignores the offset of a write to a file that appends.
            Action::Write => {
                vectors.extend(request.unwritten().iter().map(|slice| libc::iovec {
                    iov_base: slice.as_ptr().cast_mut().cast(),
                    iov_len: slice.len(),
                }));
                opcode::Writev::new(fd, vectors.as_ptr(), vectors.len() as u32)
                    .offset(offset)
                    .build()
            }
            Action::Sync { data_only } => {
                let flags = if *data_only { FsyncFlags::DATASYNC } else { FsyncFlags::empty() };
                opcode::Fsync::new(fd).flags(flags).build()
            }
            Action::SetLen(len) => opcode::Ftruncate::new(fd, *len).build(),
            Action::Open(opening) => {
                path = CString::new(opening.path.as_os_str().as_bytes()).expect("it is supported");
                opcode::OpenAt::new(fd, path.as_ptr())
                    .flags(opening.options.flags().expect("it is supported"))
                    .mode(opening.options.mode())
                    .build()
            }
            _ => unreachable!("the ring takes no other call"),
        };
        (Box::new(Self { operation: Some(operation), _vectors: vectors, _path: path }), entry)
    }

    /// Has the operation finished once the ring's lock is released, since that may make calls.
    ///
    /// # Safety
    /// `result` must be that of this call's completion.
    pub(super) unsafe fn complete(mut self: Box<Self>, result: i32, wakeups: &mut Wakeups) {
        let request = self.operation.as_mut().and_then(|it| it.native()).expect("it is in flight");
        let result = match (usize::try_from(result), &mut request.action) {
            (Ok(_), Action::Open(opening)) => {
                // SAFETY: the number is a new descriptor.
                opening.file = Some(Opened::Real(unsafe { fs::File::from_raw_fd(result) }));
                Ok(0)
            }
            (Ok(count), Action::Read) => {
                // SAFETY: the kernel has written that much of the room.
                unsafe { request.filled(count) };
                Ok(count)
            }
            (Ok(count), _) => Ok(count),
            (Err(_), action) => {
                let error = Errno::from_raw_os_error(-result);
                // The first three are how requests die with the thread that submitted them. The
                // others may only mean that this kernel's ring cannot make the call.
                request.needs_thread = matches!(
                    error,
                    Errno::CANCELED | Errno::FAULT | Errno::INTR | Errno::AGAIN | Errno::OPNOTSUPP
                ) || error == Errno::INVAL
                    && matches!(action, Action::SetLen(_));
                Err(io::Error::from(if request.needs_thread { Errno::INTR } else { error }))
            }
        };
        wakeups.defer(move |wakeups| {
            self.operation.take().expect("it is in flight").finish(result, wakeups);
            drop(self);
        });
    }
}
