//! Who is told when a write that nobody waits for fails.

use std::io;
use std::sync::mpsc;

use otus::fs::File;
use otus::{IoContext, ThreadPool};

use crate::scratch::*;
use crate::support::*;

#[test]
fn closed_gives_the_failure_of_a_queued_write_once() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        for is_dropped in [false, true] {
            let read_only = ctx.block_on(File::open(&ctx, &scratch.path)).unwrap();
            let closed = [read_only.closed(), read_only.closed()];
            read_only.try_queue("lost").unwrap();
            if is_dropped {
                drop(read_only)
            } else {
                read_only.close()
            }
            assert_eq!(closed.map(|closed| ctx.block_on(closed).is_err()), [true, false]);
        }
    });
}

#[test]
fn the_hook_hears_of_a_queued_or_dropped_write_that_nobody_asks_about() {
    on_every_backend(|backend| {
        let scratch = Scratch::new(b"");
        for is_queued in [true, false] {
            let (sender, errors) = mpsc::channel();
            let hook = move |error: &io::Error| sender.send(error.to_string()).unwrap();
            let ctx = IoContext::builder().backend(backend).on_error(hook).build().unwrap();
            let read_only = ctx.wait_for(File::open(&ctx, &scratch.path)).unwrap().unwrap();
            let write = (!is_queued).then(|| started(read_only.write_all_at("lost", 0)));
            if is_queued {
                read_only.try_queue("lost").unwrap();
            }
            drop(read_only);
            ctx.run().unwrap();
            drop(write);
            drop(ctx);
            assert_eq!(errors.try_iter().count(), 1, "queued: {is_queued}");
        }
    });
}

#[test]
fn run_writes_what_is_queued_and_fails_if_it_cannot() {
    for &backend in real_backends() {
        let (scratch, bytes) = (Scratch::new(b""), pattern(200_000));
        for may_write in [true, false] {
            let builder = ThreadPool::builder().backend(backend).on_error(|_| {});
            let result = builder.run(async |io| {
                let file =
                    File::options().read(true).write(may_write).open(&io, &scratch.path).await?;
                io::Result::Ok(file.queue(bytes.clone()).await?)
            });
            assert_eq!(result.is_ok(), may_write, "{backend}: {result:?}");
            assert!(scratch.contents() == bytes);
        }
    }
}
