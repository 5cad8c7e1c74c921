//! Direct I/O and its buffers.

use std::io::ErrorKind;

use futures_util::future::join_all;
use otus::buf::AlignedBuf;
use otus::fs::File;

use crate::scratch::*;
use crate::support::*;

const PAGE: usize = AlignedBuf::ALIGNMENT;

fn open_direct(ctx: &Ctx, scratch: &Scratch) -> Option<File> {
    let options = File::options().read(true).write(true).direct(true);
    match ctx.block_on(options.open(ctx, &scratch.path)) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            skip("this file system has no direct I/O");
            None
        }
        opened => Some(opened.unwrap()),
    }
}

#[test]
fn an_aligned_buffer_stays_aligned_however_it_grows() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        let scratch = Scratch::new(&bytes);
        let (file, mut buffer) = (scratch.open(&ctx), AlignedBuf::default());
        for count in [1, PAGE - 1, 1, 100_000] {
            let offset = buffer.len() as u64;
            buffer = ctx.block_on(file.read_exact_at(buffer, count, offset)).unwrap().1;
            buffer.extend_from_slice(&bytes[buffer.len()..][..count]);
            for buffer in [&buffer, &buffer.clone()] {
                assert!(bytes.starts_with(buffer) && buffer.len() <= buffer.capacity());
                assert_eq!((buffer.as_ptr().addr() % PAGE, buffer.capacity() % PAGE), (0, 0));
            }
        }
    });
}

#[test]
fn many_direct_writes_and_reads_in_flight_land_where_they_belong() {
    on_every_context(|ctx| {
        let (scratch, bytes) = (Scratch::new(b""), pattern(64 * PAGE));
        let Some(file) = open_direct(&ctx, &scratch) else { return };
        let pages = || bytes.chunks(PAGE).zip((0..).step_by(PAGE));
        let writes = pages().map(|(page, at)| file.write_all_at(AlignedBuf::from(page), at));
        assert!(ctx.block_on(join_all(writes)).iter().all(Result::is_ok));
        assert!(scratch.contents() == bytes);
        let reads = pages().map(|(_, at)| file.read_some_at(AlignedBuf::with_capacity(PAGE), at));
        for (read, (page, _)) in ctx.block_on(join_all(reads)).into_iter().zip(pages()) {
            assert!(read.unwrap().1[..] == *page);
        }
    });
}

#[test]
fn a_direct_read_grows_its_buffer_and_reaches_an_end_inside_a_block() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        let scratch = Scratch::new(&bytes);
        let Some(file) = open_direct(&ctx, &scratch) else { return };
        let read = file.read_exact_at(AlignedBuf::default(), 1024 * PAGE, 0);
        let error = ctx.block_on(read).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{error}");
        assert!(error.into_buffer()[..] == bytes);
    });
}

#[test]
fn an_error_says_what_is_misaligned() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(&pattern(4 * PAGE));
        let Some(file) = open_direct(&ctx, &scratch) else { return };
        let Err(offset) = ctx.block_on(file.read_exact_at(AlignedBuf::default(), PAGE, 1)) else {
            return skip("this file system needs no alignment");
        };
        let length = ctx.block_on(file.write_all_at(AlignedBuf::zeroed(100), 0)).unwrap_err();
        let odd = bytes::Bytes::from(AlignedBuf::zeroed(PAGE + 1)).slice(1..);
        let address = ctx.block_on(file.write_all_at(odd, 0)).unwrap_err();
        for (error, part) in
            [(&*offset, "offset 1"), (&*length, "length 100"), (&*address, "`AlignedBuf`")]
        {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(
                [part, "not aligned"].iter().all(|it| error.to_string().contains(it)),
                "{error}"
            );
        }
    });
}
