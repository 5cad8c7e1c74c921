//! Cancels tell the truth.

use std::io::{ErrorKind, SeekFrom};
use std::task::Poll;
use std::time::Duration;

use otus::fs::File;
use otus::{FutureExt, is_cancelled};

use crate::scratch;
use crate::scratch::*;
use crate::support::*;

#[test]
fn cancel_reaches_what_was_not_polled_and_leaves_the_file_usable() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"kept");
        let file = scratch.open(&ctx);
        let (read, write) = (file.read_some(Vec::with_capacity(64)), file.write_all("lost"));
        file.cancel();
        let error = ctx.block_on(read).unwrap_err();
        assert!(is_cancelled(&error) && error.into_buffer().capacity() == 64);
        let error = ctx.block_on(write).unwrap_err();
        assert_eq!((error.transferred(), error.into_buffer()), (0, "lost"));
        assert_eq!(&*ctx.block_on(file.recv()).unwrap().unwrap(), b"kept");
    });
}

#[test]
fn a_cancelled_write_counts_exactly_what_the_file_holds() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        for turns in [0, 1, 3, 30] {
            let scratch = Scratch::new(b"");
            let file = scratch.open(&ctx);
            let results = [(); 2].map(|()| submitted(&*ctx, file.write_all(bytes.clone())));
            ctx.restart();
            (0..turns).for_each(|_| _ = ctx.run_for(Duration::from_micros(100)));
            // A local context's ring cannot be reached from there.
            thread::scope(|threads| _ = threads.spawn(|| file.cancel()));
            ctx.run();
            let written = results.map(|result| match result.try_recv().unwrap() {
                Ok((count, _)) => &bytes[..count],
                Err(error) if is_cancelled(&error) => &bytes[..error.transferred()],
                Err(error) => panic!("{error}"),
            });
            assert!(scratch.contents() == written.concat());
            let position = ctx.block_on(file.seek(SeekFrom::Current(0))).unwrap();
            assert_eq!(position as usize, written.concat().len());
        }
    });
}

#[test]
fn the_next_read_starts_where_a_cancelled_one_stopped() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        let scratch = Scratch::new(&bytes);
        let file = scratch.open(&ctx);
        let read = started(file.read_exact(Vec::new(), LARGE + 1));
        file.cancel();
        let part = ctx.block_on(read).unwrap_err().into_buffer();
        let rest = LARGE - part.len();
        assert!(ctx.block_on(file.read_exact(part, rest)).unwrap().1 == bytes);
    });
}

#[test]
fn a_deadline_ends_a_wait_for_the_turn() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(&pattern(LARGE));
        let file = scratch.open(&ctx);
        let _holder = started(file.read_exact(Vec::new(), LARGE));
        let error = ctx.block_on(file.write_all("late").cancel_after(MS)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::TimedOut, 0));
        ctx.block_on(file.read_exact_at(Vec::new(), 4, 0)).unwrap();
    });
}

#[test]
fn a_cancelled_open_has_created_the_file_only_if_it_says_so() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        for round in 0..20 {
            let (path, token) =
                (scratch.folder.path().join(round.to_string()), otus::CancelToken::new());
            let mut open = Box::pin(File::create(&ctx, &path).with_cancel(&token));
            let early = poll_once(&mut open);
            ctx.restart();
            (0..round % 3).for_each(|_| _ = ctx.poll());
            token.cancel();
            let result = if let Poll::Ready(result) = early { result } else { ctx.block_on(open) };
            assert_eq!(
                result.map_err(|error| assert!(is_cancelled(&error))).is_ok(),
                scratch::exists(&path)
            );
        }
    });
}
