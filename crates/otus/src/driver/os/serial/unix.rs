//! Settings as a Unix terminal takes them.

use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{ControlModes, OptionalActions, tcgetattr, tcsetattr};

use super::Settings;
use super::settings::ModemLines;

pub(crate) fn open(path: &Path, settings: Settings) -> io::Result<serial2::SerialPort> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let port = rustix::fs::open(path, flags, Mode::empty())?;
    // Without `CLOCAL`, a dial-in device such as macOS's `/dev/tty.*` moves nothing until it has a
    // carrier. Without `CREAD`, the receiver is off. `serial2` leaves both as it finds them.
    let mut mode = tcgetattr(&port)?;
    mode.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    tcsetattr(&port, OptionalActions::Now, &mode)?;
    let port = port.into();
    configure(&port, settings, &ModemLines::raised())?;
    Ok(port)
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
