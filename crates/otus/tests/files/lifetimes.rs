//! Files, threads and contexts that end while operations are in flight.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use otus::fs::File;
use otus::io::ReadStream;
use otus::is_cancelled;

use crate::scratch::*;
use crate::support::*;

/// A buffer, and a way to tell when it has been freed.
fn traced(len: usize) -> (Bytes, impl Fn() -> bool) {
    let owner: Arc<[u8]> = pattern(len).into();
    let trace = Arc::downgrade(&owner);
    (Bytes::from_owner(owner), move || trace.strong_count() == 0)
}

#[test]
fn operations_outlive_the_thread_that_submitted_them() {
    on_every_backend(|backend| {
        let (ctx, bytes) = (shared(backend), pattern(LARGE));
        for _ in 0..3 {
            let (from, to) = (Scratch::new(&bytes), Scratch::new(b""));
            let (source, sink) = (from.open(&ctx), to.open(&ctx));
            from.evict();
            ctx.restart();
            let start = || {
                let results = (
                    submitted(&*ctx, source.read_exact_at(Vec::new(), LARGE, 0)),
                    submitted(&*ctx, sink.write_all(bytes.clone())),
                    submitted(&*ctx, source.sync_all()),
                    submitted(&*ctx, File::create(&ctx, to.folder.path().join("new"))),
                );
                ctx.poll().unwrap();
                results
            };
            let (read, written, synced, opened) =
                thread::scope(|threads| threads.spawn(start).join().unwrap());
            ctx.run().unwrap();
            assert!(read.try_recv().unwrap().unwrap().1 == bytes);
            assert_eq!(written.try_recv().unwrap().unwrap().0, LARGE);
            synced.try_recv().unwrap().unwrap();
            opened.try_recv().unwrap().unwrap();
            assert!(to.contents() == bytes);
        }
    });
}

#[test]
fn a_foreign_thread_can_wait_on_a_running_context() {
    on_every_context(|ctx| {
        let (scratch, handle, work) = (Scratch::new(b""), ctx.handle(), ctx.work_guard());
        thread::scope(|threads| {
            threads.spawn(|| {
                let _work = work;
                handle.wait_for(scratch.open(&handle).write_all("far")).unwrap().unwrap();
            });
            ctx.run();
        });
        assert_eq!(scratch.contents(), b"far");
    });
}

#[test]
#[cfg(unix)]
fn dropped_opens_and_files_leak_no_descriptor() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let scratch = Scratch::new(b"");
            ctx.poll();
            let before = open_descriptors();
            for round in 0..rounds(300, 1000) {
                let mut open = match round % 2 {
                    0 => File::open(&ctx, &scratch.path),
                    _ => File::create(&ctx, &scratch.path),
                };
                drop(poll_once(&mut open));
                ctx.restart();
                [Ctx::poll, Ctx::run, |_: &Ctx| 0][round % 3](&ctx);
            }
            ctx.restart();
            ctx.run();
            assert_eq!(open_descriptors(), before);
        });
    });
}

#[test]
fn close_fails_every_clone_and_closed_waits_for_the_release() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        let closed = started(file.closed());
        let write = started(file.write_all(pattern(LARGE)));
        file.clone().close();
        ctx.block_on(closed).unwrap();
        let len = scratch.contents().len();
        assert_eq!(ctx.block_on(write).map_or_else(|it| it.transferred(), |it| it.0), len);
        assert!(is_cancelled(&ctx.block_on(file.recv()).unwrap_err()));
        ctx.block_on(file.closed()).unwrap();
    });
}

#[test]
fn an_operation_keeps_its_file_open() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        let (mut closed, write) = (started(file.closed()), file.write_all("last"));
        drop(file);
        assert!(poll_once(&mut closed).is_pending());
        ctx.block_on(write).unwrap();
        ctx.block_on(closed).unwrap();
        assert_eq!(scratch.contents(), b"last");
    });
}

#[test]
fn teardown_drains_what_the_system_holds() {
    on_every_context(|ctx| {
        let (scratch, other) = (Scratch::new(b""), ctx.sibling());
        let (file, handle) = (scratch.open(&ctx), ctx.handle());
        let ((dropped, is_freed), kept) = (traced(LARGE), pattern(LARGE));
        let dropped = started(file.write_all_at(dropped, LARGE as u64));
        let kept = started(file.write_all(kept));
        ctx.poll();
        drop(dropped);
        drop(ctx);
        assert!(is_freed());
        let contents = scratch.contents();
        assert!(contents.len() <= LARGE || contents[LARGE..] == pattern(LARGE));
        let count = other.block_on(kept).map_or_else(|it| it.transferred(), |it| it.0);
        assert!(contents[..count] == pattern(LARGE)[..count]);
        assert!(is_cancelled(&other.block_on(file.metadata()).unwrap_err()));
        assert!(is_cancelled(&other.block_on(File::open(&handle, &scratch.path)).unwrap_err()));
    });
}

#[test]
fn a_forgotten_operation_keeps_its_buffer_and_its_descriptor() {
    on_every_context(|ctx| {
        let (scratch, bystander) = (Scratch::new(b""), Scratch::new(b""));
        let (file, (bytes, is_freed)) = (scratch.open(&ctx), traced(LARGE));
        mem::forget(started(file.write_all(bytes)));
        file.close();
        // It would be given the same number if that had been released too early.
        let _next = bystander.open(&ctx);
        drop(ctx);
        assert!(!is_freed() && bystander.contents().is_empty());
        assert!(pattern(LARGE).starts_with(&scratch.contents()));
    });
}

#[test]
fn the_owner_of_bytes_that_were_put_back_may_use_the_file_as_it_is_dropped() {
    struct Owner(File, &'static [u8]);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.1
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.unread(b"+".to_vec().into());
        }
    }
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let file = scratch.open(&ctx);
        for bytes in [&b""[..], b"owned"] {
            file.unread(Bytes::from_owner(Owner(file.clone(), bytes)).into());
            let (_, read) = ctx.block_on(file.read_exact(Vec::new(), bytes.len())).unwrap();
            assert_eq!(read, bytes);
            assert_eq!(&*ctx.block_on(file.recv()).unwrap().unwrap(), b"+");
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_forked_child_can_use_files_after_its_parent_has() {
    fn measure(backend: otus::Backend, scratch: &Scratch) -> u64 {
        let ctx = shared(backend);
        ctx.block_on(scratch.open(&ctx).metadata()).unwrap().unwrap().len()
    }
    /// Until then, one may be holding a lock that the child would need.
    fn wait_until_the_other_threads_sleep() {
        let is_awake = |task: std::fs::DirEntry| {
            std::fs::read_to_string(task.path().join("stat")).is_ok_and(|it| !it.contains(") S "))
        };
        let tasks = || std::fs::read_dir("/proc/self/task").unwrap().flatten();
        while tasks().map(is_awake).filter(|&is_awake| is_awake).count() > 1 {
            thread::yield_now();
        }
    }
    in_child_process(|| {
        on_every_backend(|backend| {
            let (scratch, mut status) = (Scratch::new(b"four"), 0);
            assert_eq!(measure(backend, &scratch), 4);
            wait_until_the_other_threads_sleep();
            // SAFETY: no other thread holds a lock, and the child ends here, by its alarm at the
            // latest.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(PATIENCE.as_secs() as u32 / 2);
                    let len = std::panic::catch_unwind(|| measure(backend, &scratch));
                    libc::_exit(len.map_or(1, |len| len as i32));
                }
                assert_eq!(libc::waitpid(child, &mut status, 0), child);
            }
            assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 4, "{status:#x}");
        });
    });
}
