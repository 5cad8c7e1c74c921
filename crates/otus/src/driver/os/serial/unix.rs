//! Settings as a Unix terminal takes them.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;
use rustix::termios::{ControlModes, OptionalActions, ioctl_tiocexcl, tcgetattr, tcsetattr};

use super::Settings;
use super::settings::ModemLines;
use crate::driver::os::{Descriptor, pipes};

pub(crate) fn open(
    path: &Path,
    settings: Settings,
    is_exclusive: bool,
) -> io::Result<serial2::SerialPort> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let port = rustix::fs::open(path, flags, Mode::empty())?;
    let mut mode = tcgetattr(&port)?;
    // First, so that a port which is in use keeps its settings.
    if is_exclusive {
        claim(&port)?;
    }
    // Without `CLOCAL`, a dial-in device such as macOS's `/dev/tty.*` moves nothing until it has a
    // carrier. Without `CREAD`, the receiver is off. `serial2` leaves both as it finds them.
    mode.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    tcsetattr(&port, OptionalActions::Now, &mode)?;
    let port = port.into();
    configure(&port, settings, &ModemLines::raised())?;
    Ok(port)
}

/// Takes the lock that other serial programs look for, and has the system refuse further opens. The
/// refusal alone would not hold for root.
fn claim(port: &OwnedFd) -> io::Result<()> {
    flock(port, FlockOperation::NonBlockingLockExclusive).map_err(|error| match error {
        Errno::WOULDBLOCK => io::Error::new(io::ErrorKind::ResourceBusy, "the port is in use"),
        error => error.into(),
    })?;
    // Linux's pseudo-terminals would go on refusing after the close, until their master has gone too.
    #[cfg(target_os = "linux")]
    if matches!(rustix::fs::major(rustix::fs::fstat(port)?.st_rdev), 136..=143) {
        return Ok(());
    }
    Ok(ioctl_tiocexcl(port)?)
}

pub(crate) fn adopt(port: OwnedFd) -> io::Result<Descriptor> {
    tcgetattr(&port)?;
    Ok(pipes::adopt(port, false)?.0)
}

/// Unix leaves the modem lines alone by itself.
pub(crate) fn configure(
    port: &serial2::SerialPort,
    settings: Settings,
    _: &ModemLines,
) -> io::Result<()> {
    port.set_configuration(&settings.apply_to(port.get_configuration()?)?)
}

pub(crate) fn settings(port: &serial2::SerialPort) -> io::Result<Settings> {
    Settings::from_system(&port.get_configuration()?)
}

/// Whether `open` failed because the path is something else.
pub(crate) fn is_no_port(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOTTY | libc::ENODEV))
}
