//! The transports and the calls that only the scripts for Linux use.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use socket2::{Domain, Socket, Type};

use crate::link::{End, Far};
use crate::script::{Script, Step, Transport};
use crate::support::MS;

/// The peer passes descriptors of these, which their device numbers tell apart.
const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/urandom"];
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(DEVICES.len()));

impl AsFd for End {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Socket(socket) => socket.as_fd(),
            Self::File(file) => file.as_fd(),
        }
    }
}

fn file(descriptor: impl Into<OwnedFd>) -> End {
    End::File(descriptor.into().into())
}

fn open(path: &Path, flags: OFlags) -> io::Result<End> {
    Ok(file(rustix::fs::open(path, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?))
}

pub(crate) fn connect(script: &Script) -> io::Result<(End, Far)> {
    match script.transport {
        Transport::Tcp => unreachable!("every system has TCP"),
        Transport::UnixStream => socket_pair(Type::STREAM, script),
        Transport::Messages => socket_pair(Type::SEQPACKET, script),
        Transport::Pipe => io::pipe().map(|(near, far)| (file(near), Far::Open(file(far)))),
        Transport::Fifo => {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("fifo");
            rustix::fs::mkfifoat(CWD, &path, Mode::RWXU)?;
            // A blocking open would wait for the peer.
            let near = open(&path, OFlags::RDONLY | OFlags::NONBLOCK)?;
            rustix::io::ioctl_fionbio(&near, false)?;
            let reopen = move || open(&folder.path().join("fifo"), OFlags::WRONLY);
            Ok((near, Far::Named(Box::new(reopen))))
        }
        Transport::TerminalMaster => {
            let (master, slave) = raw_terminal()?;
            Ok((master, Far::Named(Box::new(move || open(&slave, OFlags::RDWR)))))
        }
        Transport::TerminalSlave => {
            let (master, slave) = raw_terminal()?;
            Ok((open(&slave, OFlags::RDWR)?, Far::Open(master)))
        }
    }
}

fn socket_pair(kind: Type, script: &Script) -> io::Result<(End, Far)> {
    let (mut near, far) = Socket::pair(Domain::UNIX, kind, None)?;
    if script.steps.contains(&Step::Reset) {
        // A Unix socket resets its peer by closing with a byte unread.
        near.write_all(b"?")?;
    }
    Ok((End::Socket(near), Far::Open(End::Socket(far))))
}

/// A pseudo-terminal's master, and the path of its slave.
fn raw_terminal() -> io::Result<(End, PathBuf)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&master)?;
    let mut mode = tcgetattr(&master)?;
    mode.make_raw();
    tcsetattr(&master, OptionalActions::Now, &mode)?;
    let slave = OsStr::from_bytes(pty::ptsname(&master, [])?.as_bytes()).into();
    Ok((file(master), slave))
}

/// Waits for `events`, an error or a hang-up, and takes none of them.
pub(crate) fn await_events(end: &End, events: PollFlags) -> io::Result<()> {
    retry_on_intr(|| poll(&mut [PollFd::new(end, events)], None))?;
    Ok(())
}

/// Lets the connection time out, and waits until it has.
pub(crate) fn time_out(near: &End) -> io::Result<()> {
    near.socket().set_tcp_user_timeout(Some(MS))?;
    await_events(near, PollFlags::empty())
}

pub(crate) fn await_full_buffer(near: &End) -> io::Result<()> {
    let now = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
    while retry_on_intr(|| poll(&mut [PollFd::new(near, PollFlags::OUT)], now))? > 0 {
        // The system has no event for this.
        thread::sleep(MS);
    }
    Ok(())
}

/// Waits until the other side of a TCP connection has acknowledged all that was sent.
#[allow(unsafe_code)]
pub(crate) fn await_acknowledgement(socket: &Socket) -> io::Result<()> {
    loop {
        let mut outstanding: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        if unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut outstanding) } < 0 {
            return Err(io::Error::last_os_error());
        } else if outstanding == 0 {
            return Ok(());
        }
        // The system has no event for this.
        thread::sleep(MS);
    }
}

pub(crate) fn send_with_descriptors(mut end: &End, bytes: &[u8], count: usize) -> io::Result<()> {
    let files = DEVICES[..count].iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    let descriptors = Vec::from_iter(files.iter().map(File::as_fd));
    let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
    let sent = sendmsg(end, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
    end.write_all(&bytes[sent..])
}

/// Like `read`, and adds the device number of each descriptor that arrives to `devices`.
pub(crate) fn read_with_descriptors(
    end: &End,
    buffer: &mut [u8],
    devices: &mut Vec<u64>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        recvmsg(end, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            devices.extend(descriptors.map(device_number));
        }
    }
    Ok(received.bytes)
}

pub(crate) fn device_number(descriptor: OwnedFd) -> u64 {
    File::from(descriptor).metadata().unwrap().rdev()
}
