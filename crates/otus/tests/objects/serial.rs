use std::io::{ErrorKind, Read, Write};

use futures_util::future::join;
use otus::is_cancelled;
use otus::pipe::Device;
use otus::serial::{CharacterSize, FlowControl, Parity, SerialPort, Settings, StopBits};

use crate::devices::{impatient_pty, pty};
use crate::process::assert_sleeps;
use crate::support::*;

#[test]
fn a_port_is_raw_in_both_directions() {
    on_every_context(|ctx| {
        let (master, path) = pty();
        let port = SerialPort::open(&ctx, path, Settings::new(115_200)).unwrap();
        let master = Device::adopt(&ctx, master).unwrap();
        let every_byte: Vec<u8> = (0..=255).cycle().take(100_000).collect();
        let (read, _) = ctx.block_on(join(
            port.read_exact(Vec::new(), 100_000),
            master.write_all(every_byte.clone()),
        ));
        assert!(read.unwrap().1 == every_byte);
        let (read, _) = ctx.block_on(join(
            master.read_exact(Vec::new(), 100_000),
            port.write_all(pattern(100_000)),
        ));
        assert!(read.unwrap().1 == pattern(100_000), "an echo or a translation came through");
    });
}

#[test]
fn a_read_waits_on_an_idle_port_and_ends_when_the_device_goes() {
    on_every_context(|ctx| {
        let (mut master, _slave, path) = impatient_pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        let read = started(port.recv());
        assert_sleeps(&ctx);
        master.write_all(b"x").unwrap();
        assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"x");
        let read = started(port.recv());
        drop(master);
        assert_eq!(ctx.block_on(read).unwrap(), None);
        assert!(ctx.block_on(port.write_all("gone")).is_err());
        assert_sleeps(&ctx);
    });
}

#[test]
fn settings_read_back_as_set() {
    on_every_context(|ctx| {
        let (_master, path) = pty();
        let first = Settings::new(9600).with_flow_control(FlowControl::Software);
        let port = SerialPort::open(&ctx, path, first).unwrap();
        assert_eq!(port.settings().unwrap(), first);
        let odd_rate = if cfg!(target_os = "linux") { 31_250 } else { 38_400 };
        let second = Settings::new(odd_rate)
            .with_stop_bits(StopBits::Two)
            .with_flow_control(FlowControl::Hardware);
        ctx.block_on(port.configure(second)).unwrap();
        assert_eq!(port.settings().unwrap(), second);

        // Linux's pseudo-terminals keep to eight bits without parity, and that must not pass unseen.
        for third in
            [first.with_parity(Parity::Even), first.with_character_size(CharacterSize::Seven)]
        {
            let is_taken = ctx.block_on(port.configure(third)).is_ok();
            assert_eq!(port.settings().unwrap() == third, is_taken);
        }
    });
}

#[test]
fn a_break_and_a_drain_wait_for_the_earlier_writes() {
    on_every_context(|ctx| {
        let (mut master, path) = pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        let write = started(port.write_all(pattern(200_000)));
        let drain = started(port.drain());
        let reader =
            std::thread::spawn(move || master.read_exact(&mut vec![0; 200_000]).map(|()| master));
        ctx.block_on(drain).unwrap();
        assert!(poll_once(&mut { write }).is_ready());
        let _master = reader.join().unwrap().unwrap();
        ctx.block_on(port.set_break(true)).unwrap();
        ctx.block_on(port.set_break(false)).unwrap();

        let unpolled = port.set_break(true);
        port.cancel();
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));
    });
}

#[test]
fn a_bad_port_or_rate_is_named_in_the_error() {
    let ctx = shared(backends()[0]);
    let (_master, port) = pty();
    for (path, rate, kind, cause) in [
        ("/dev/otus-no-such-port", 9600, ErrorKind::NotFound, ""),
        ("/dev/null", 9600, ErrorKind::InvalidInput, "not a serial port"),
        (port.to_str().unwrap(), 0, ErrorKind::InvalidInput, "baud rate"),
    ] {
        let error = SerialPort::open(&ctx, path, Settings::new(rate)).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(path) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_port_needs_no_carrier_however_it_was_left() {
    use rustix::termios::{ControlModes, OptionalActions, tcgetattr, tcsetattr};

    on_every_context(|ctx| {
        let (_master, slave, path) = impatient_pty();
        let mut mode = tcgetattr(&slave).unwrap();
        mode.control_modes -= ControlModes::CLOCAL;
        tcsetattr(&slave, OptionalActions::Now, &mode).unwrap();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        ctx.block_on(port.configure(Settings::new(19_200))).unwrap();
        let modes = tcgetattr(&slave).unwrap().control_modes;
        assert!(modes.contains(ControlModes::CLOCAL | ControlModes::CREAD));
    });
}
