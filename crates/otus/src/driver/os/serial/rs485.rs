//! Linux's RS-485 mode, in which the driver switches the transmitter on for each write.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const ENABLED: u32 = 1;
const RTS_ON_SEND: u32 = 1 << 1;
const RTS_AFTER_SEND: u32 = 1 << 2;
const RX_DURING_TX: u32 = 1 << 4;
/// With this, the kernel clears every flag but `ENABLED`.
const RS422: u32 = 1 << 9;
/// The flags that `Rs485` decides. The others, such as the bus's termination, are the board's.
const OURS: u32 = ENABLED | RTS_ON_SEND | RTS_AFTER_SEND | RX_DURING_TX | RS422;

/// The kernel cuts a longer delay down to this.
const LONGEST_DELAY: Duration = Duration::from_millis(100);

/// How a port drives an RS-485 bus. By default it raises RTS while it sends, with no delays, and
/// does not ask to hear its own bytes.
///
/// ```no_run
/// use otus::serial::{Rs485, SerialPort, Settings};
/// use std::time::Duration;
///
/// let ctx = otus::IoContext::new()?;
/// let port = SerialPort::open(&ctx, "/dev/ttyS1", Settings::new(19_200))?;
/// port.set_rs485(Some(Rs485::new().with_delay_after(Duration::from_millis(1))))?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rs485 {
    inverted_rts: bool,
    echo: bool,
    delay_before: Duration,
    delay_after: Duration,
}

/// The kernel's `serial_rs485`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
struct Mode {
    flags: u32,
    /// Before and after sending, in milliseconds.
    delays: [u32; 2],
    rest: [u32; 5],
}

impl Rs485 {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    super::settings::accessors! {
        "choice to lower RTS while sending, and raise it otherwise" inverted_rts, with_inverted_rts: bool;
        "choice to receive while sending" echo, with_echo: bool;
        "time from switching RTS to the first byte, of up to 100 ms" delay_before, with_delay_before: Duration;
        "time from the last byte to switching RTS back, of up to 100 ms" delay_after, with_delay_after: Duration;
    }

    fn encode(self, present: Mode) -> io::Result<Mode> {
        let delays = [self.delay_before, self.delay_after];
        if delays.iter().any(|&delay| delay > LONGEST_DELAY) {
            let cause = "an RS-485 delay is longer than 100 ms";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let rts = if self.inverted_rts { RTS_AFTER_SEND } else { RTS_ON_SEND };
        let echo = if self.echo { RX_DURING_TX } else { 0 };
        Ok(Mode {
            flags: present.flags & !OURS | ENABLED | rts | echo,
            // Rounded up, since a bus needs at least that long.
            delays: delays.map(|delay| delay.as_nanos().div_ceil(1_000_000) as u32),
            ..present
        })
    }
}

impl Mode {
    fn decode(self) -> Option<Rs485> {
        let [delay_before, delay_after] = self.delays.map(|it| Duration::from_millis(it.into()));
        (self.flags & (ENABLED | RS422) == ENABLED).then_some(Rs485 {
            inverted_rts: self.flags & RTS_ON_SEND == 0,
            echo: self.flags & RX_DURING_TX != 0,
            delay_before,
            delay_after,
        })
    }

    /// Gives the mode that the port has afterwards.
    fn exchange(mut self, port: &impl AsRawFd, request: libc::Ioctl) -> io::Result<Self> {
        // SAFETY: the port is open, and both requests take one structure of this layout.
        if unsafe { libc::ioctl(port.as_raw_fd(), request, &raw mut self) } == 0 {
            return Ok(self);
        }
        let error = io::Error::last_os_error();
        Err(if error.raw_os_error() == Some(libc::ENOTTY) { unsupported("mode") } else { error })
    }
}

fn unsupported(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        format!("the port's driver has no such RS-485 {what}"),
    )
}

pub(crate) fn rs485(port: &impl AsRawFd) -> io::Result<Option<Rs485>> {
    Ok(Mode::default().exchange(port, libc::TIOCGRS485)?.decode())
}

/// The board's flags as they were when the mode was last on. The kernel forgets them while it is off.
#[derive(Debug, Default)]
pub(crate) struct BoardFlags(AtomicU32);

pub(crate) fn set_rs485(
    port: &impl AsRawFd,
    wanted: Option<Rs485>,
    board: &BoardFlags,
) -> io::Result<()> {
    // Bad input is named even where the driver would refuse anything.
    wanted.map(|wanted| wanted.encode(Mode::default())).transpose()?;
    let present = Mode::default().exchange(port, libc::TIOCGRS485)?;
    change(present, wanted, board, |mode| mode.exchange(port, libc::TIOCSRS485))
}

/// `set` gives the kernel a mode, and gives back what the port has afterwards.
fn change(
    present: Mode,
    wanted: Option<Rs485>,
    board: &BoardFlags,
    mut set: impl FnMut(Mode) -> io::Result<Mode>,
) -> io::Result<()> {
    if present.decode().is_some() {
        board.0.store(present.flags & !OURS, Relaxed);
    }
    let mode = match wanted {
        Some(wanted) => {
            wanted.encode(Mode { flags: present.flags | board.0.load(Relaxed), ..present })?
        }
        None if present.decode().is_none() => return Ok(()),
        None => Mode { flags: present.flags & !ENABLED, ..present },
    };
    let mut granted = set(mode)?;
    // Some drivers, such as the STM32's, cannot turn the receiver off, and always set this flag.
    granted.flags &= mode.flags | !RX_DURING_TX;
    // The kernel leaves out what the driver cannot do, and reports success.
    if granted.decode() != mode.decode() {
        set(present)?;
        return Err(unsupported("setting"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMINATE_BUS: u32 = 1 << 5;

    /// Changes `port` as Linux would, with a driver that always sets `forced` and lacks `missing`.
    fn change_port(
        port: &mut Mode,
        wanted: Option<Rs485>,
        board: &BoardFlags,
        [forced, missing]: [u32; 2],
    ) -> io::Result<()> {
        change(*port, wanted, board, |mode| {
            *port = match mode.flags {
                flags if flags & ENABLED == 0 => Mode::default(),
                flags if flags & RS422 != 0 => Mode { flags: ENABLED | RS422, ..Mode::default() },
                flags => Mode { flags: flags & !missing | forced, ..mode },
            };
            Ok(*port)
        })
    }

    #[test]
    fn a_driver_may_force_the_echo_but_not_refuse_it() {
        let (mut port, board) = (Mode::default(), BoardFlags::default());
        let echoing = Some(Rs485::new().with_echo(true));
        let refusal = change_port(&mut port, echoing, &board, [0, RX_DURING_TX]).unwrap_err();
        assert_eq!((refusal.kind(), port), (io::ErrorKind::Unsupported, Mode::default()));
        change_port(&mut port, Some(Rs485::new()), &board, [RX_DURING_TX, 0]).unwrap();
        assert_eq!(port.decode(), echoing);
    }

    #[test]
    fn the_bus_is_still_terminated_after_the_mode_has_been_off() {
        let terminated = Mode { flags: ENABLED | RTS_ON_SEND | TERMINATE_BUS, ..Mode::default() };
        let (mut port, board) = (terminated, BoardFlags::default());
        change_port(&mut port, None, &board, [0, 0]).unwrap();
        assert_eq!(port, Mode::default());
        change_port(&mut port, Some(Rs485::new()), &board, [0, 0]).unwrap();
        assert_eq!(port, terminated);
    }

    #[test]
    fn a_port_in_rs422_mode_is_not_taken_for_rs485_and_can_be_switched_to_it() {
        let mut port = Mode { flags: ENABLED | RS422, ..Mode::default() };
        assert_eq!(port.decode(), None);
        change_port(&mut port, Some(Rs485::new()), &BoardFlags::default(), [0, 0]).unwrap();
        assert_eq!(port.decode(), Some(Rs485::new()));
    }

    #[test]
    fn a_mode_keeps_the_boards_flags_and_rounds_its_delays_up() {
        let present = Mode { flags: TERMINATE_BUS | RTS_AFTER_SEND, ..Mode::default() };
        let mode = Rs485::new().with_delay_after(Duration::from_micros(1100)).encode(present);
        assert_eq!(mode.unwrap(), Mode { flags: 0b10_0011, delays: [0, 2], ..present });
        assert_eq!((size_of::<Mode>(), present.decode()), (32, None));
        let other = Rs485::new().with_inverted_rts(true).with_echo(true);
        let other = other.with_delay_before(LONGEST_DELAY);
        assert_eq!(other.encode(present).unwrap().decode(), Some(other));
    }
}
