//! The calls on files that a ring can make.
//!
//! Each travels in a boxed [`Parcel`], whose address is its `user_data`. A late cancel cannot hit a
//! parcel that reuses the address: it is queued under the file's lock before the earlier one is
//! freed, and a ring takes its entries in order.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{opcode, squeue};
use rustix::io::Errno;

use crate::driver::contract::NeedsRunner;
use crate::driver::file::{Action, Flight};
use crate::driver::wakeups::Wakeups;
use crate::driver::{Backend, Core};

/// Owns all the memory that an entry points to.
#[repr(align(8))] // Leaves room for the tag.
pub(super) struct Parcel {
    /// Taken when it lands, which must be before the parcel is freed.
    flight: Option<Flight>,
    vectors: Vec<libc::iovec>,
    path: CString,
}

/// What it takes to cancel a flight that has not landed.
pub(in crate::driver) struct Receipt {
    lane: usize,
    value: u64,
}

pub(in crate::driver) fn takes(flight: &Flight) -> bool {
    flight.core().poller.backend() == Backend::IoUring
        && match &flight.request.action {
            Action::Read | Action::Write | Action::Sync { .. } | Action::SetLen(_) => true,
            // The pool's call has the right error for what is not valid.
            Action::Open(opening) => {
                opening.options.flags().is_some()
                    && !opening.path.as_os_str().as_bytes().contains(&0)
            }
            _ => false,
        }
}

/// Gives the flight back if this thread has no ring.
pub(in crate::driver) fn launch(flight: Flight) -> Result<Receipt, Flight> {
    flight.core().clone().with_own_lane(|lane| {
        let Some((index, lane)) = lane.filter(|_| !flight.core().origin.is_inherited()) else {
            return Err(flight);
        };
        let mut parcel =
            Box::new(Parcel { flight: None, vectors: Vec::new(), path: CString::default() });
        let entry = parcel.pack(flight);
        Ok(Receipt { lane: index, value: lane.ring().launch_file(entry, parcel) })
    })
}

impl Parcel {
    fn pack(&mut self, flight: Flight) -> squeue::Entry {
        let Flight { raw, request, .. } = self.flight.insert(flight);
        let fd = Fd(raw.as_ref().map_or(libc::AT_FDCWD, |raw| raw.file.as_raw_fd()));
        let offset = request.offset;
        match &request.action {
            Action::Read => {
                let room = request.room();
                opcode::Read::new(fd, room.as_mut_ptr().cast(), room.len() as u32)
                    .offset(offset)
                    .build()
            }
            // Linux ignores the offset of a write to a file that appends.
            Action::Write => {
                self.vectors.extend(request.unwritten().iter().map(|slice| libc::iovec {
                    iov_base: slice.as_ptr().cast_mut().cast(),
                    iov_len: slice.len(),
                }));
                opcode::Writev::new(fd, self.vectors.as_ptr(), self.vectors.len() as u32)
                    .offset(offset)
                    .build()
            }
            Action::Sync { data_only } => {
                let flags = if *data_only { FsyncFlags::DATASYNC } else { FsyncFlags::empty() };
                opcode::Fsync::new(fd).flags(flags).build()
            }
            Action::SetLen(len) => opcode::Ftruncate::new(fd, *len).build(),
            Action::Open(opening) => {
                self.path =
                    CString::new(opening.path.as_os_str().as_bytes()).expect("it was taken");
                opcode::OpenAt::new(fd, self.path.as_ptr())
                    .flags(opening.options.flags().expect("it was taken"))
                    .mode(opening.options.mode())
                    .build()
            }
            _ => unreachable!("the ring takes no other call"),
        }
    }
}

impl Receipt {
    pub(in crate::driver) fn cancel(&self, core: &Core) -> Result<(), NeedsRunner> {
        super::cancel_on(core, self.lane, self.value)
    }
}

/// A call that the kernel has finished.
pub(super) struct Landing(Box<Parcel>, Result<usize, Errno>);

impl Landing {
    /// # Safety
    /// `result` must be that of the parcel's completion.
    pub(super) unsafe fn new(mut parcel: Box<Parcel>, result: i32) -> Self {
        let request = &mut parcel.flight.as_mut().expect("it has not landed").request;
        let result = usize::try_from(result).map_err(|_| Errno::from_raw_os_error(-result));
        let result = result.map(|number| match &mut request.action {
            Action::Open(opening) => {
                // SAFETY: the number is a new descriptor.
                opening.file = Some(unsafe { fs::File::from_raw_fd(number as i32) });
                0
            }
            Action::Read => {
                // SAFETY: the kernel has written that much of the room.
                unsafe { request.filled(number) };
                number
            }
            _ => number,
        });
        Self(parcel, result)
    }

    pub(super) fn report(mut self, wakeups: &mut Wakeups) {
        let flight = self.0.flight.take().expect("it has not landed");
        match self.1 {
            // The first three are how requests die with the thread that submitted them. The others
            // may only mean that this kernel's ring cannot make the call.
            Err(Errno::CANCELED | Errno::FAULT | Errno::INTR | Errno::AGAIN | Errno::OPNOTSUPP) => {
                flight.divert(wakeups)
            }
            Err(Errno::INVAL) if matches!(flight.request.action, Action::SetLen(_)) => {
                flight.divert(wakeups)
            }
            result => flight.land(result.map_err(io::Error::from), wakeups),
        }
    }
}
