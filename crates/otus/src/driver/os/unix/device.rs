//! Calls on pipes, terminals and other descriptors that are not sockets.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd};

use bytes::BytesMut;
#[cfg(target_os = "linux")]
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr};

use super::Descriptor;
use crate::driver::os::Kind;

/// What a blocking descriptor that polls as writable takes without blocking.
pub(super) const SURE_TO_FIT: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// Which of `events` a descriptor has now. A hang-up or an error may come unasked.
#[inline]
pub(super) fn poll_now(descriptor: &impl AsFd, events: PollFlags) -> Result<PollFlags, Errno> {
    let mut polled = [PollFd::new(descriptor, events)];
    poll(&mut polled, Some(&Timespec::default())).map(|_| polled[0].revents())
}

impl Descriptor {
    /// Fails with `WouldBlock` unless a read would return at once.
    pub(in crate::driver) fn check_readable(&self) -> io::Result<()> {
        self.check_events(PollFlags::IN)
    }

    /// Fails with `WouldBlock` unless a write would return at once.
    pub(crate) fn check_writable(&self) -> io::Result<()> {
        self.check_events(PollFlags::OUT)
    }

    /// A descriptor that is readable while this one has a priority event, an error or a hang-up. So
    /// every back end can wait for those, with no third direction of its own.
    #[cfg(target_os = "linux")]
    pub(crate) fn priority_notice(&self) -> io::Result<Self> {
        match self.epoll_set(EventFlags::PRI) {
            Err(Errno::PERM) => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "the descriptor has no events"))
            }
            set => Ok(set?),
        }
    }

    /// A new epoll set that asks for `events` of this descriptor alone.
    #[cfg(target_os = "linux")]
    pub(in crate::driver) fn epoll_set(&self, events: EventFlags) -> Result<Self, Errno> {
        let set = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&set, self, EventData::new_u64(0), events)?;
        Ok(set.into())
    }

    /// A hang-up or an error passes every check.
    fn check_events(&self, events: PollFlags) -> io::Result<()> {
        let is_ready = match poll_now(self, events)? {
            #[cfg(target_vendor = "apple")]
            found if found.contains(PollFlags::NVAL) => self.selects(events)?,
            found => !found.is_empty(),
        };
        if is_ready { Ok(()) } else { Err(Errno::AGAIN.into()) }
    }

    /// Apple's `poll` calls many devices invalid, `/dev/tty` among them. Its `select` takes them all.
    #[cfg(target_vendor = "apple")]
    fn selects(&self, events: PollFlags) -> io::Result<bool> {
        use rustix::event::{FdSetElement, fd_set_insert, fd_set_num_elements, select};

        let number = self.as_raw_fd();
        let mut set = vec![FdSetElement::default(); fd_set_num_elements(1, number + 1)];
        fd_set_insert(&mut set, number);
        let (reads, writes) = match events {
            PollFlags::IN => (Some(&mut *set), None),
            PollFlags::OUT => (None, Some(&mut *set)),
            _ => return Ok(false),
        };
        // SAFETY: the one descriptor in the set is open.
        Ok(unsafe { select(number + 1, reads, writes, None, Some(&Timespec::default())) }? > 0)
    }

    /// Fails for the many devices that Apple's `poll` calls invalid, and so ready for ever.
    #[cfg(target_vendor = "apple")]
    pub(in crate::driver) fn check_pollable(&self) -> io::Result<()> {
        let found = rustix::io::retry_on_intr(|| poll_now(self, PollFlags::IN))?;
        if found.contains(PollFlags::NVAL) { Err(Errno::NODEV.into()) } else { Ok(()) }
    }

    /// Fails as epoll does for a device that has no events. `poll` and io_uring would call it ready for
    /// ever, and so spin. Other systems say so when it is added to a selector.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(in crate::driver) fn check_for_events(&self, kind: Kind) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if matches!(kind, Kind::Device | Kind::PacketDevice) {
            self.epoll_set(EventFlags::IN)?;
        }
        Ok(())
    }

    /// The kind to carry on with, after a refusal to watch it for events.
    pub(in crate::driver) fn kind_without_events(
        &self,
        kind: Kind,
        refusal: io::Error,
    ) -> io::Result<Kind> {
        let refusals = [Errno::PERM, Errno::NODEV, Errno::INVAL, Errno::OPNOTSUPP, Errno::NOTSUP];
        match kind {
            _ if !Errno::from_io_error(&refusal).is_some_and(|it| refusals.contains(&it)) => {
                Err(refusal)
            }
            Kind::Device | Kind::PacketDevice | Kind::Shared | Kind::Unwatched => {
                Ok(Kind::Unwatched)
            }
            // Nobody will wait for what polls as ready, but on macOS a device may not.
            Kind::Watched if self.check_readable().is_ok() => Ok(kind),
            _ => Err(refusal),
        }
    }

    /// Whether both directions of a socket are over, so that no call on it can be waiting any more.
    pub(in crate::driver) fn is_hung_up(&self) -> bool {
        if_simulated!(self, socket => socket.is_hung_up());
        let found = rustix::io::retry_on_intr(|| poll_now(self, PollFlags::HUP));
        found.map_or(true, |found| found.contains(PollFlags::HUP))
    }

    /// Whether a receive of no bytes from a socket of messages was its end, and not an empty message.
    pub(super) fn has_no_more_messages(&self) -> bool {
        let end = cfg_select! {
            target_os = "linux" => PollFlags::RDHUP,
            _ => PollFlags::IN,
        };
        // In this order, since no message can arrive after the end.
        self.check_events(end).is_ok() && rustix::io::ioctl_fionread(self).unwrap_or(0) == 0
    }

    /// Whether closing the descriptor would wait for a serial line to send what it holds.
    pub(in crate::driver) fn has_unsent_output(&self) -> bool {
        let ask = |request| {
            let mut answer: libc::c_int = 0;
            // SAFETY: the descriptor is an open terminal, for which these requests write one `int`.
            (unsafe { libc::ioctl(self.as_raw_fd(), request, &mut answer) } == 0).then_some(answer)
        };
        // Flow control can also hold bytes in the UART itself, which the count leaves out.
        let is_transmitting = || {
            cfg_select! {
                target_os = "linux" => ask(libc::TIOCSERGETLSR) == Some(0),
                _ => false,
            }
        };
        rustix::termios::isatty(self)
            && (ask(libc::TIOCOUTQ).is_some_and(|count| count > 0) || is_transmitting())
    }

    /// Appends to `block`, within its capacity. Gives 0 only at the end.
    pub(super) fn read_device(&self, block: &mut BytesMut) -> io::Result<usize> {
        match self.read_unless_hung_up(block)? {
            Some(count) => Ok(count),
            // The last bytes can arrive between the look for input and that for a hang-up.
            None => Ok(self.read_unless_hung_up(block)?.unwrap_or(0)),
        }
    }

    fn read_unless_hung_up(&self, block: &mut BytesMut) -> io::Result<Option<usize>> {
        match rustix::io::read(self, block.spare_capacity_mut()).map(|(filled, _)| filled.len()) {
            // A raw terminal whose `VMIN` is zero gives no bytes when it is merely idle.
            Ok(0)
                if tcgetattr(self)
                    .is_ok_and(|mode| !mode.local_modes.contains(LocalModes::ICANON)) =>
            {
                // Apple reports a hang-up only if asked.
                self.check_events(PollFlags::HUP).map(|()| None)
            }
            // So does a FIFO whose first writer is still to come. Only `poll` tells that from its end.
            Ok(0) if fstat(self).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo()) => {
                self.check_events(PollFlags::IN).map(|()| None)
            }
            Ok(count) => {
                // SAFETY: `read` has initialised that much of the spare capacity.
                unsafe { block.set_len(block.len() + count) };
                Ok(Some(count))
            }
            // This is how Linux says that the other side of a terminal has gone.
            Err(Errno::IO) if matches!(tcgetattr(self), Ok(_) | Err(Errno::IO)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Raises no `SIGPIPE`, and leaves the signal's action alone.
    #[cfg(target_vendor = "apple")]
    pub(super) fn write_device(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        // The signal would go to any thread here, so no mask can hold it back.
        const F_SETNOSIGPIPE: libc::c_int = 73;
        const F_GETNOSIGPIPE: libc::c_int = 74;
        // SAFETY: the descriptor is open, and both commands take a number.
        let control =
            |command, value: libc::c_int| unsafe { libc::fcntl(self.as_raw_fd(), command, value) };
        let was_quiet = control(F_GETNOSIGPIPE, 0);
        control(F_SETNOSIGPIPE, 1);
        let result = rustix::io::writev(self, slices);
        control(F_SETNOSIGPIPE, was_quiet);
        Ok(result?)
    }

    /// Raises no `SIGPIPE`, and leaves the signal's action alone.
    #[cfg(not(target_vendor = "apple"))]
    pub(super) fn write_device(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let wanted = slices.iter().map(|slice| slice.len()).sum();
        Ok(without_sigpipe(wanted, || rustix::io::writev(self, slices))?)
    }
}

/// Makes a call that has no flag against `SIGPIPE`, and that is to move `wanted` bytes.
#[cfg(not(target_vendor = "apple"))]
pub(in crate::driver) fn without_sigpipe(
    wanted: usize,
    call: impl FnOnce() -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    use std::{mem, ptr};
    // SAFETY: zeroes are a valid set, every pointer is to a live one or may be null, and the
    // thread gets its mask back.
    unsafe {
        let [mut sigpipe, mut mask, mut pending]: [libc::sigset_t; 3] = mem::zeroed();
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut mask);
        // One that the program was holding back already is not ours to take.
        let was_pending = libc::sigismember(&mask, libc::SIGPIPE) == 1
            && libc::sigpending(&mut pending) == 0
            && libc::sigismember(&pending, libc::SIGPIPE) == 1;
        let result = call();
        // A short count may hide the failure that raised it.
        if result.map_or_else(|error| error == Errno::PIPE, |count| count < wanted) && !was_pending
        {
            libc::sigtimedwait(&sigpipe, ptr::null_mut(), &mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        result
    }
}
