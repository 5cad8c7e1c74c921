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
            thread::spawn(move || master.read_exact(&mut vec![0; 200_000]).map(|()| master));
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

#[test]
fn discarding_input_drops_what_was_read_ahead_and_what_the_system_holds() {
    on_every_context(|ctx| {
        let (mut master, path) = pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        master.write_all(b"a stale answer").unwrap();
        ctx.block_on(port.read_exact(Vec::new(), 1)).unwrap();
        master.write_all(b", and more of it").unwrap();
        port.discard_input().unwrap();
        let waiting = started(port.read_exact(Vec::new(), 5));
        port.discard_input().unwrap();
        master.write_all(b"fresh").unwrap();
        assert_eq!(ctx.block_on(waiting).unwrap().1, b"fresh");
        port.close();
        assert!(is_cancelled(&port.discard_input().unwrap_err()));
    });
}

#[test]
fn discarding_output_drops_dropped_and_queued_writes_but_no_awaited_one() {
    on_every_context(|ctx| {
        for is_queued in [false, true] {
            let (master, path) = pty();
            let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
            if is_queued {
                port.try_queue(vec![b'x'; 1 << 20]).unwrap();
            } else {
                drop(started(port.write_all(vec![b'x'; 1 << 20])));
                port.try_queue("yyy").unwrap();
            }
            ctx.poll();
            let next = started(port.write_all("!"));
            port.discard_output().unwrap();
            let master = Device::adopt(&ctx, master).unwrap();
            let (heard, sent) =
                ctx.block_on(join(master.read_until(Vec::new(), '!', 2 << 20), next));
            assert_eq!((sent.unwrap().0, port.queued()), (1, 0));
            // What had reached the other end before the call cannot be taken back.
            let (count, heard) = heard.unwrap();
            assert!(count < 1 << 17 && !heard.contains(&b'y'), "{count}");
            ctx.run();
            ctx.restart();
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiting_write_takes_the_room_that_a_discard_makes() {
    on_every_context(|ctx| {
        // Nobody reads, so only the discards make room.
        let (_master, path) = pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        let write = submitted(&*ctx, port.write_all(vec![0; 1 << 18]));
        let (count, _) = loop {
            if let Ok(result) = write.try_recv() {
                break result.unwrap();
            }
            port.discard_output().unwrap();
            ctx.poll();
        };
        assert_eq!(count, 1 << 18);
    });
}

#[test]
fn an_exclusive_port_refuses_another_and_keeps_its_settings_until_it_is_closed() {
    // A child that another test is starting would hold a copy of the lock for a moment.
    in_child_process(|| {
        on_every_context(|ctx| {
            let (_master, path) = pty();
            let open = |rate| SerialPort::open_exclusive(&ctx, &path, Settings::new(rate));
            let port = open(9600).unwrap();
            let error = open(19_200).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ResourceBusy);
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
            assert_eq!(port.settings().unwrap().baud_rate(), 9600);
            port.close();
            ctx.block_on(port.closed()).unwrap();
            open(19_200).unwrap();
        });
    });
}

#[test]
fn an_adopted_port_keeps_its_settings_and_can_be_given_back() {
    on_every_context(|ctx| {
        let (mut master, path) = pty();
        let first = SerialPort::open(&ctx, path, Settings::new(4800)).unwrap();
        master.write_all(b"ab").unwrap();
        ctx.block_on(first.read_exact(Vec::new(), 1)).unwrap();
        let (open, unread) = ctx.block_on(first.into_std()).unwrap();
        assert_eq!(unread, b"b");
        let port = SerialPort::adopt(&ctx, open).unwrap();
        assert_eq!(port.settings().unwrap(), Settings::new(4800));
        let read = started(port.recv());
        master.write_all(b"c").unwrap();
        assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"c");
        let error = SerialPort::adopt(&ctx, std::io::pipe().unwrap().0).unwrap_err();
        assert!(error.to_string().contains("not a serial port"), "{error}");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn rs485_that_cannot_be_had_is_an_error_that_says_why() {
    use otus::serial::Rs485;

    on_every_context(|ctx| {
        let (_master, path) = pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        for (mode, kind, cause) in [
            (Rs485::new(), ErrorKind::Unsupported, "RS-485"),
            (Rs485::new().with_delay_before(101 * MS), ErrorKind::InvalidInput, "100 ms"),
        ] {
            let error = port.set_rs485(Some(mode)).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
        }
        assert_eq!(port.rs485().unwrap_err().kind(), ErrorKind::Unsupported);
    });
}
