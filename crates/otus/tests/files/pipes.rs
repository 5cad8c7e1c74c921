//! Paths that name pipes.

use std::io::{self, ErrorKind, SeekFrom, Write};
use std::os::fd::AsRawFd;

use otus::FutureExt;
use otus::fs::File;

use crate::scratch::*;
use crate::support::*;

fn path_of(end: &impl AsRawFd) -> String {
    format!("/dev/fd/{}", end.as_raw_fd())
}

#[test]
fn the_pipes_that_a_shell_passes_by_name_are_streams_with_no_offsets() {
    on_every_context(|ctx| {
        needs_real("pipes");
        let ((input, mut producer), (consumer, output)) =
            (io::pipe().unwrap(), io::pipe().unwrap());
        let from = ctx.block_on(File::open(&ctx, path_of(&input))).unwrap();
        let to = ctx.block_on(File::create(&ctx, path_of(&output))).unwrap();
        drop(output);
        let error = ctx.block_on(from.recv().cancel_after(MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        for error in [
            ctx.block_on(from.seek(SeekFrom::Current(0))).unwrap_err(),
            ctx.block_on(from.read_some_at(Vec::new(), 0)).unwrap_err().into(),
            ctx.block_on(to.write_all_at("x", 0)).unwrap_err().into(),
        ] {
            assert_eq!(error.kind(), ErrorKind::NotSeekable);
        }

        producer.write_all(b"hoot\n").unwrap();
        drop(producer);
        assert_eq!(ctx.block_on(otus::io::copy(&from, &to)).unwrap(), 5);
        to.try_queue("queued").unwrap();
        to.close();
        ctx.block_on(to.closed()).unwrap();
        assert_eq!(read_to_end(consumer).unwrap(), b"hoot\nqueued");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn each_end_of_a_fifo_waits_for_the_other() {
    on_every_context(|ctx| {
        needs_real("a FIFO");
        let bytes = pattern(300_000);
        for reader_is_first in [true, false] {
            let scratch = Scratch::new(b"");
            let fifo = scratch.make_fifo();
            let mut read = Box::pin(async {
                let file = File::open(&ctx, &fifo).await?;
                io::Result::Ok(file.read_to_end(Vec::new(), LARGE).await?.1)
            });
            let mut write = otus::fs::write(&ctx, &fifo, &bytes);
            let early = match reader_is_first {
                true => ctx.block_on(otus::time::timeout(&ctx, 5 * MS, &mut read)).is_ok(),
                false => ctx.block_on(otus::time::timeout(&ctx, 5 * MS, &mut write)).is_ok(),
            };
            let (read, written) = ctx.block_on(futures_util::future::join(read, write));
            assert!(!early && written.is_ok() && read.unwrap() == bytes);
        }
    });
}

#[test]
fn a_copy_of_a_file_refuses_a_fifo_at_either_end() {
    on_every_context(|ctx| {
        needs_real("a FIFO");
        let scratch = Scratch::new(b"hoot");
        let fifo = scratch.make_fifo();
        for (from, to) in [(&fifo, &scratch.path), (&scratch.path, &fifo)] {
            let error = ctx.block_on(otus::fs::copy(&ctx, from, to)).unwrap_err();
            assert!(error.to_string().contains("a FIFO needs"), "{error}");
        }
        assert_eq!(std::fs::read(&scratch.path).unwrap(), b"hoot");
    });
}

#[test]
fn a_deadline_ends_the_wait_for_the_other_end_of_a_fifo() {
    on_every_context(|ctx| {
        needs_real("a FIFO");
        let scratch = Scratch::new(b"");
        let fifo = scratch.make_fifo();
        let error = ctx.block_on(File::create(&ctx, &fifo).cancel_after(5 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        // This lets the internal thread go.
        std::fs::File::options().read(true).write(true).open(&fifo).unwrap();
    });
}
