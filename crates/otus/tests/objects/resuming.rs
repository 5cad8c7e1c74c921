//! Streams that go on after their end: a FIFO gets another writer, and a terminal another user.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use otus::pipe::{Device, PipeReader};
use otus::serial::{SerialPort, Settings as Line};
use otus::time;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::devices::pty;
use crate::pipes::all_of;
use crate::support::*;

#[test]
fn a_fifo_waits_for_its_first_writer_and_ends_once_for_each() {
    on_every_context(|ctx| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fifo");
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let fifo = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
        let reader = PipeReader::adopt(&ctx, fifo).unwrap();
        let mut first = started(reader.recv());
        ctx.poll();
        assert!(poll_once(&mut first).is_pending());
        drop(first);
        for message in ["one", "two"] {
            fs::write(&path, message).unwrap();
            assert_eq!(ctx.block_on(all_of(&reader)), message.as_bytes());
        }
    });
}

#[test]
fn a_pseudo_terminal_is_read_again_when_its_other_side_comes_back() {
    on_every_context(|ctx| {
        let (master, path) = pty();
        let master = Device::adopt(&ctx, master).unwrap();
        for message in ["one", "two"] {
            let mut side =
                File::options().write(true).custom_flags(libc::O_NOCTTY).open(&path).unwrap();
            side.write_all(message.as_bytes()).unwrap();
            drop(side);
            assert_eq!(ctx.block_on(all_of(&master)), message.as_bytes());
        }
    });
}

#[test]
fn a_port_outlives_the_linger_of_a_dropped_write() {
    on_every_context_with(Settings { linger: Some(MS), ..MANUAL_CLOCK }, |ctx| {
        let (mut device, path) = pty();
        let (port, message) =
            (SerialPort::open(&ctx, path, Line::new(19_200)).unwrap(), pattern(1 << 20));
        drop(started(port.write_all(message.clone())));
        ctx.poll();
        time::advance(&ctx, FOREVER).unwrap();
        ctx.poll();
        std::thread::scope(|threads| {
            let reader = threads.spawn(|| {
                let mut received = vec![0; message.len() + 4];
                device.read_exact(&mut received).map(|()| received).unwrap()
            });
            ctx.block_on(port.write_all("next")).unwrap();
            assert!(reader.join().unwrap() == [&message[..], b"next"].concat());
        });
    });
}
