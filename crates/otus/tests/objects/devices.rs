use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use futures_util::future::join;
use otus::pipe::{Device, PipeReader, PipeWriter, Watcher};
use otus::{FutureExt, is_cancelled};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::pipes::all_of;
use crate::process::assert_sleeps;
use crate::support::*;

/// A pseudo-terminal's master, and the path of its other side.
pub(crate) fn pty() -> (File, PathBuf) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    #[cfg(any(target_os = "linux", target_os = "freebsd"))]
    let flags = flags | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let path = OsStr::from_bytes(pty::ptsname(&master, []).unwrap().as_bytes()).into();
    (master.into(), path)
}

/// Both sides of a raw pseudo-terminal whose reads ask for no bytes at least, and its path.
pub(crate) fn impatient_pty() -> (File, File, PathBuf) {
    let (master, path) = pty();
    let slave =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&path).unwrap();
    let mut mode = tcgetattr(&slave).unwrap();
    mode.make_raw();
    mode.special_codes[SpecialCodeIndex::VMIN] = 0;
    mode.special_codes[SpecialCodeIndex::VTIME] = 0;
    tcsetattr(&slave, OptionalActions::Now, &mode).unwrap();
    (master, slave, path)
}

#[test]
fn a_terminals_last_bytes_come_before_its_end() {
    on_every_context(|ctx| {
        let sent = pattern(64 * 1024);
        // A thousand in all, on a system with three back ends.
        for _ in 0..167 {
            let (master, mut slave, _) = impatient_pty();
            let master = Device::adopt(&ctx, master).unwrap();
            thread::scope(|threads| {
                let sent = &sent;
                threads.spawn(move || slave.write_all(sent).unwrap());
                assert!(ctx.block_on(all_of(&master)) == *sent);
            });
        }
    });
}

#[test]
fn an_idle_terminal_is_not_at_its_end() {
    on_every_context(|ctx| {
        let (mut master, slave, _) = impatient_pty();
        let slave = Device::adopt(&ctx, slave).unwrap();
        let read = started(slave.recv());
        master.write_all(b"x").unwrap();
        assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"x");
        let read = started(slave.recv());
        drop(master);
        assert_eq!(ctx.block_on(read).unwrap(), None);
    });
}

#[test]
fn a_duplicate_keeps_no_closed_object_in_the_loop() {
    on_every_context(|ctx| {
        let (reader, writer) = io::pipe().unwrap();
        let _duplicate = reader.try_clone().unwrap();
        let adopted = PipeReader::adopt(&ctx, reader).unwrap();
        let read = started(adopted.recv());
        ctx.poll();
        adopted.close();
        assert!(is_cancelled(&ctx.block_on(read).unwrap_err()));
        ctx.block_on(adopted.closed()).unwrap();

        let (heir, mut peer) = with_peer(&ctx);
        let mut read = started(heir.recv());
        drop(writer);
        assert_sleeps(&ctx);
        assert!(poll_once(&mut read).is_pending());
        peer.write_all(b"own").unwrap();
        assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"own");
    });
}

#[test]
fn an_adopted_socket_can_be_shut_down() {
    on_every_context(|ctx| {
        let (near, far) = UnixStream::pair().unwrap();
        let (near, far) = (Device::adopt(&ctx, near).unwrap(), Device::adopt(&ctx, far).unwrap());
        let (read, _) =
            ctx.block_on(join(all_of(&far), join(near.write_all("last"), near.shutdown())));
        assert_eq!(read, b"last");
    });
}

#[test]
fn what_cannot_be_read_or_written_gives_an_error() {
    on_every_context(|ctx| {
        let folder = Device::adopt(&ctx, File::open("/").unwrap());
        assert_eq!(folder.unwrap_err().kind(), ErrorKind::IsADirectory);
        let (reader, writer) = io::pipe().unwrap();
        if cfg!(target_os = "linux") {
            assert!(ctx.block_on(PipeReader::adopt(&ctx, writer).unwrap().recv()).is_err());
            assert!(ctx.block_on(PipeWriter::adopt(&ctx, reader).unwrap().write_all("x")).is_err());
            let full = PipeWriter::adopt(&ctx, File::create("/dev/full").unwrap()).unwrap();
            assert_eq!(
                ctx.block_on(full.write_all("x")).unwrap_err().kind(),
                ErrorKind::StorageFull
            );
        }
    });
}

#[test]
fn a_watcher_reports_readiness_for_as_long_as_it_holds_and_moves_no_byte() {
    on_every_context(|ctx| {
        let (mut watched, mut peer) = UnixStream::pair().unwrap();
        let watcher = Watcher::new(&ctx, &watched).unwrap();
        assert!(!fcntl_getfl(&watched).unwrap().contains(OFlags::NONBLOCK));
        for _ in 0..3 {
            let waiting = started(watcher.readable());
            peer.write_all(b"ab").unwrap();
            ctx.block_on(waiting).unwrap();
            watched.read_exact(&mut [0]).unwrap();
            ctx.block_on(watcher.readable()).unwrap();
            watched.read_exact(&mut [0]).unwrap();
        }
        let idle = ctx.block_on(watcher.readable().cancel_after(MS));
        assert_eq!(idle.unwrap_err().kind(), ErrorKind::TimedOut);

        ctx.block_on(watcher.writable()).unwrap();
        watched.set_nonblocking(true).unwrap();
        let filled: usize = std::iter::from_fn(|| watched.write(&[0; 4096]).ok()).sum();
        let waiting = started(watcher.writable());
        peer.read_exact(&mut vec![0; filled]).unwrap();
        ctx.block_on(waiting).unwrap();

        let waiting = started(watcher.readable());
        drop(peer);
        ctx.block_on(waiting).unwrap();
        watcher.close();
        assert_eq!(watched.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_watched_file_is_always_ready() {
    on_every_context(|ctx| {
        let watcher =
            Watcher::new(&ctx, File::open(std::env::current_exe().unwrap()).unwrap()).unwrap();
        let (readable, writable) = ctx.block_on(join(watcher.readable(), watcher.writable()));
        readable.and(writable).unwrap();
    });
}

#[test]
fn a_closed_descriptor_that_has_a_duplicate_neither_spins_nor_reaches_its_heir() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let ((reader, writer), (next, mut next_writer)) =
                (io::pipe().unwrap(), io::pipe().unwrap());
            let (number, _duplicate) = (reader.as_raw_fd(), reader.try_clone().unwrap());
            let closed = Device::adopt(&ctx, reader).unwrap();
            let read = started(closed.recv());
            ctx.poll();
            closed.close();
            assert!(ctx.block_on(read).is_err());

            let heir = rustix::io::fcntl_dupfd_cloexec(next, number).unwrap();
            assert_eq!(heir.as_raw_fd(), number);
            let heir = Device::adopt(&ctx, heir).unwrap();
            let mut read = started(heir.recv());
            drop(writer);
            assert_sleeps(&ctx);
            assert!(poll_once(&mut read).is_pending());
            next_writer.write_all(b"x").unwrap();
            assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"x");
        });
    });
}

#[test]
fn another_librarys_epoll_or_kqueue_can_be_watched() {
    use std::os::fd::AsFd;

    on_every_context(|ctx| {
        let queue = mio::Poll::new().unwrap();
        let waker = mio::Waker::new(queue.registry(), mio::Token(0)).unwrap();
        let watcher = Watcher::new(&ctx, queue.registry().as_fd()).unwrap();
        let wait = started(watcher.readable());
        waker.wake().unwrap();
        ctx.block_on(wait).unwrap();
    });
}
