//! Settings as a Windows device control block (`DCB`) holds them.
//!
//! `serial2`'s own translation does not serve. Its hardware flow control raises RTS while sending,
//! as for RS-485, and so never holds the peer back. It also lowers DTR and RTS at each change.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::Devices::Communication::{
    DCB, EVENPARITY, NOPARITY, ODDPARITY, ONESTOPBIT, TWOSTOPBITS,
};

use super::settings::ModemLines;
use super::{CharacterSize, FlowControl, Parity, Settings, StopBits};
use crate::driver::os::Descriptor;
use crate::driver::os::handle::{self, comm_state, lift_timeouts, set_comm_state};

// The block's bit fields. All the others are left off, `fAbortOnError` among them: after one line
// error it would fail every read and write.
const BINARY: u32 = 1;
const CHECK_PARITY: u32 = 1 << 1;
const OBEY_CTS: u32 = 1 << 2;
const RAISE_DTR: u32 = 1 << 4;
const SEND_AFTER_XOFF: u32 = 1 << 7;
const OBEY_XOFF: u32 = 1 << 8;
const SEND_XOFF: u32 = 1 << 9;
const RAISE_RTS: u32 = 1 << 12;
const RTS_HANDSHAKE: u32 = 2 << 12;

const XON: u8 = 0x11;
const XOFF: u8 = 0x13;

/// Whether `open` failed because the path is something else.
pub(crate) fn is_no_port(error: &io::Error) -> bool {
    use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED};

    matches!(
        error.raw_os_error().map(|code| code as u32),
        Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED)
    )
}

/// Windows gives a port to one opener at a time, whether or not that is asked for.
pub(crate) fn open(path: &Path, settings: Settings, _: bool) -> io::Result<serial2::SerialPort> {
    // A driver may refuse to be given back the settings that it starts with.
    let plain = Settings::new(settings.baud_rate());
    let port = serial2::SerialPort::open(path, |system| plain.apply_to(system))?;
    configure(&port, settings, &ModemLines::raised())?;
    lift_timeouts(&port)?;
    Ok(port)
}

pub(crate) fn adopt(port: OwnedHandle) -> io::Result<Descriptor> {
    comm_state(&port)?;
    lift_timeouts(&port)?;
    handle::adopt(port)
}

pub(crate) fn configure(
    port: &serial2::SerialPort,
    settings: Settings,
    lines: &ModemLines,
) -> io::Result<()> {
    settings.check()?;
    set_comm_state(port, &encode(settings, lines, comm_state(port)?))
}

pub(crate) fn settings(port: &serial2::SerialPort) -> io::Result<Settings> {
    decode(&comm_state(port)?)
}

fn encode(settings: Settings, lines: &ModemLines, present: DCB) -> DCB {
    let flag = |is_on: bool, flag: u32| if is_on { flag } else { 0 };
    let rts = flag(lines.rts.load(Relaxed), RAISE_RTS);
    let flow = match settings.flow_control() {
        FlowControl::None => rts,
        FlowControl::Software => rts | OBEY_XOFF | SEND_XOFF | SEND_AFTER_XOFF,
        FlowControl::Hardware => RTS_HANDSHAKE | OBEY_CTS,
    };
    let dtr = flag(lines.dtr.load(Relaxed), RAISE_DTR);
    DCB {
        BaudRate: settings.baud_rate(),
        _bitfield: BINARY | flow | dtr | flag(settings.parity() != Parity::None, CHECK_PARITY),
        ByteSize: match settings.character_size() {
            CharacterSize::Five => 5,
            CharacterSize::Six => 6,
            CharacterSize::Seven => 7,
            CharacterSize::Eight => 8,
        },
        Parity: match settings.parity() {
            Parity::None => NOPARITY,
            Parity::Odd => ODDPARITY,
            Parity::Even => EVENPARITY,
        },
        StopBits: match settings.stop_bits() {
            StopBits::One => ONESTOPBIT,
            StopBits::Two => TWOSTOPBITS,
        },
        XonChar: XON as _,
        XoffChar: XOFF as _,
        ..present
    }
}

fn decode(block: &DCB) -> io::Result<Settings> {
    let unknown = |what| io::Error::other(format!("the port's {what} is not one that Otus has"));
    let size = match block.ByteSize {
        5 => CharacterSize::Five,
        6 => CharacterSize::Six,
        7 => CharacterSize::Seven,
        8 => CharacterSize::Eight,
        _ => return Err(unknown("character size")),
    };
    // Windows does not report `CHECK_PARITY` back.
    let parity = match block.Parity {
        NOPARITY => Parity::None,
        ODDPARITY => Parity::Odd,
        EVENPARITY => Parity::Even,
        _ => return Err(unknown("parity")),
    };
    let stop_bits = match block.StopBits {
        ONESTOPBIT => StopBits::One,
        TWOSTOPBITS => StopBits::Two,
        _ => return Err(unknown("number of stop bits")),
    };
    let flow_control = match block._bitfield & (OBEY_CTS | OBEY_XOFF) {
        0 => FlowControl::None,
        OBEY_XOFF => FlowControl::Software,
        OBEY_CTS => FlowControl::Hardware,
        _ => return Err(unknown("flow control")),
    };
    let settings = Settings::new(block.BaudRate).with_character_size(size).with_parity(parity);
    Ok(settings.with_stop_bits(stop_bits).with_flow_control(flow_control))
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::System::WindowsProgramming::{
        DTR_CONTROL_DISABLE, DTR_CONTROL_ENABLE, RTS_CONTROL_ENABLE, RTS_CONTROL_HANDSHAKE,
    };

    use super::*;

    /// `fDtrControl`, `fRtsControl` and `fAbortOnError`, on a port that had every flag set.
    fn controls(settings: Settings, lines: &ModemLines) -> (u32, u32, u32) {
        let bits = encode(settings, lines, DCB { _bitfield: !0, ..DCB::default() })._bitfield;
        (bits >> 4 & 3, bits >> 12 & 3, bits >> 14 & 1)
    }

    #[test]
    fn hardware_flow_control_is_a_handshake_and_a_line_error_aborts_nothing() {
        let settings = Settings::new(9600).with_flow_control(FlowControl::Hardware);
        assert_eq!(
            controls(settings, &ModemLines::raised()),
            (DTR_CONTROL_ENABLE, RTS_CONTROL_HANDSHAKE, 0)
        );
    }

    #[test]
    fn a_change_of_settings_leaves_the_modem_lines_as_they_were_set() {
        let lines = ModemLines::raised();
        lines.dtr.store(false, Relaxed);
        assert_eq!(
            controls(Settings::new(9600), &lines),
            (DTR_CONTROL_DISABLE, RTS_CONTROL_ENABLE, 0)
        );
    }

    #[test]
    fn settings_read_back_although_windows_forgets_the_parity_flag() {
        for flow_control in [FlowControl::None, FlowControl::Software, FlowControl::Hardware] {
            let settings =
                Settings::new(300).with_parity(Parity::Even).with_stop_bits(StopBits::Two);
            let settings =
                settings.with_character_size(CharacterSize::Seven).with_flow_control(flow_control);
            let mut block = encode(settings, &ModemLines::raised(), DCB::default());
            block._bitfield &= !CHECK_PARITY;
            assert_eq!(decode(&block).unwrap(), settings);
        }
    }
}
