//! A file that is slow holds up nothing else on its thread, and one that is cached needs no other.
#![allow(unsafe_code)]

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::task::Poll;

use otus::fs::{self, File};
use otus::{Executor, FutureExt};

use crate::scratch::*;
use crate::support::*;

fn assert_sockets_move(ctx: &Ctx) {
    let (near, far) = tcp_pair(ctx);
    ctx.block_on(near.write_all("ping")).unwrap();
    assert_eq!(ctx.block_on(far.read_exact(Vec::new(), 4)).unwrap().1, b"ping");
}

#[test]
fn a_cached_file_whose_open_must_wait_stalls_no_socket() {
    in_child_process(|| {
        // SAFETY: it installs no handler. The holder of a lease gets this signal.
        unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
        on_every_context(|ctx| {
            let scratch = Scratch::new(b"leased");
            ctx.block_on(fs::stat(&ctx, &scratch.path)).unwrap();
            let holder = std::fs::File::open(&scratch.path).unwrap();
            // SAFETY: the descriptor is open, and the call takes no pointer.
            if unsafe { libc::fcntl(holder.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) } != 0 {
                return skip("this file system has no leases");
            }
            let mut open = started(File::open(&ctx, &scratch.path));
            let mut read = started(fs::read(&ctx, &scratch.path));
            assert_sockets_move(&ctx);
            assert!(poll_once(&mut open).is_pending() && poll_once(&mut read).is_pending());
            drop(holder);
            ctx.block_on(open).unwrap();
            assert_eq!(ctx.block_on(read).unwrap(), b"leased");
        });
    });
}

#[test]
fn a_read_that_never_ends_stalls_no_socket_and_hears_its_deadline() {
    on_every_context(|ctx| {
        needs_real("a FIFO");
        let scratch = Scratch::new(b"");
        let fifo = scratch.make_fifo();
        let _silent = std::fs::File::options().read(true).write(true).open(&fifo).unwrap();
        let read = started(fs::read(&ctx, &fifo));
        assert_sockets_move(&ctx);
        assert_eq!(ctx.block_on(read.cancel_after(MS)).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_cold_file_is_left_to_others_and_a_cached_one_is_not() {
    on_every_context(|ctx| {
        needs_real("the system's cache");
        let bytes = pattern(200_000);
        let scratch = Scratch::new(&bytes);
        ctx.block_on(fs::stat(&ctx, &scratch.path)).unwrap();
        let is_ext4 = rustix::fs::statfs(&scratch.path).unwrap().f_type == 0xef53;
        let (root, how) = (rustix::fs::CWD, rustix::fs::ResolveFlags::CACHED);
        let (flags, mode) = (rustix::fs::OFlags::PATH, rustix::fs::Mode::empty());
        if !is_ext4 || rustix::fs::openat2(root, &scratch.path, flags, mode, how).is_err() {
            return skip("it needs ext4 and Linux 5.12");
        }
        // A rename anywhere can make the kernel give up, and a quick disk can win a race.
        let ever = |attempt: &dyn Fn() -> bool| (0..100).any(|_| attempt());
        assert!(ever(&|| poll_once(&mut fs::read(&ctx, &scratch.path)).is_ready()));
        assert!(ever(&|| poll_once(&mut fs::stat(&ctx, &scratch.path)).is_ready()));
        assert!(ever(&|| match poll_once(&mut File::open(&ctx, &scratch.path)) {
            Poll::Ready(file) => poll_once(&mut file.unwrap().stat()).is_ready(),
            Poll::Pending => false,
        }));
        assert!(ever(&|| {
            scratch.evict();
            let mut read = fs::read(&ctx, &scratch.path);
            let is_pending = poll_once(&mut read).is_pending();
            assert_sockets_move(&ctx);
            is_pending && ctx.block_on(read).unwrap() == bytes
        }));
    });
}

#[test]
fn a_job_that_reads_much_from_the_cache_lets_others_run() {
    on_every_context(|ctx| {
        needs_real("the system's cache");
        let scratch = Scratch::new(&pattern(LARGE));
        let (file, short) = (scratch.open(&ctx), Scratch::new(&pattern(200_000)));
        for kind in 0..3 {
            let (sender, other_job) = std::sync::mpsc::channel();
            ctx.block_on(async {
                file.seek(std::io::SeekFrom::Start(0)).await.unwrap();
                ctx.post(move || sender.send(()).unwrap());
                for _ in 0..10 {
                    match kind {
                        0 => drop(file.read_exact_at(Vec::new(), 200_000, 0).await.unwrap()),
                        1 => drop(file.read_exact(Vec::new(), 200_000).await.unwrap()),
                        _ => drop(fs::read(&ctx, &short.path).await.unwrap()),
                    }
                }
                assert!(other_job.try_recv().is_ok(), "kind {kind}");
            });
        }
    });
}

#[test]
fn asking_the_cache_for_a_fifo_does_not_disturb_its_writer() {
    on_every_context(|ctx| {
        needs_real("a FIFO");
        let scratch = Scratch::new(b"");
        // Enough for every way of opening a cached file to be tried.
        for _ in 0..40 {
            ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap();
        }
        for _ in 0..10 {
            // A child that another test is starting may hold the last round's reading end for a moment,
            // and would take the bytes with it.
            let beside = Scratch::new(b"");
            let fifo = beside.make_fifo();
            thread::scope(|threads| {
                threads.spawn(|| std::fs::write(&fifo, "hoot").unwrap());
                assert_eq!(ctx.block_on(fs::read(&ctx, &fifo)).unwrap(), b"hoot");
            });
        }
    });
}
