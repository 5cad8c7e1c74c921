//! Files that are opened to append.

use std::io::{ErrorKind, SeekFrom};

use otus::fs::File;

use crate::scratch::*;
use crate::support::*;

fn appenders(ctx: &Ctx, scratch: &Scratch) -> [File; 2] {
    let options = File::options().read(true).append(true);
    [(); 2].map(|()| ctx.block_on(options.open(ctx, &scratch.path)).unwrap())
}

#[test]
fn appends_go_to_the_end_whoever_else_writes() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"old ");
        let files = appenders(&ctx, &scratch);
        for (file, text) in files.iter().cycle().zip(["a", "b", "c"]) {
            ctx.block_on(file.write_all(text)).unwrap();
        }
        let error = ctx.block_on(files[0].write_all_at("x", 0)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_eq!(scratch.contents(), b"old abc");
    });
}

#[test]
fn an_append_leaves_the_position_where_it_ended_as_in_std() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"old ");
        let [file, other] = appenders(&ctx, &scratch);
        assert_eq!(ctx.block_on(file.read_exact(Vec::new(), 1)).unwrap().1, b"o");
        ctx.block_on(other.write_all("one ")).unwrap();
        file.try_queue("two ").unwrap();
        assert_eq!(ctx.block_on(file.seek(SeekFrom::Current(0))).unwrap(), 12);
        ctx.block_on(other.write_all("three")).unwrap();
        assert_eq!(&*ctx.block_on(file.recv()).unwrap().unwrap(), b"three");
    });
}

#[test]
fn two_appenders_never_tear_each_others_long_records() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let [written, queued] = appenders(&ctx, &scratch);
        let writes = [(); 2].map(|()| submitted(&*ctx, written.write_all(vec![b'w'; LARGE])));
        let queues = [(); 2].map(|()| submitted(&*ctx, queued.queue(vec![b'q'; LARGE])));
        ctx.run();
        assert!(writes.iter().all(|write| write.try_recv().unwrap().is_ok()));
        assert!(queues.iter().all(|queue| queue.try_recv().unwrap().is_ok()));
        let contents = scratch.contents();
        assert_eq!(contents.len(), 4 * LARGE);
        assert!(contents.chunks(LARGE).all(|record| record == vec![record[0]; LARGE]));
    });
}
