//! Reads and writes at an offset, and the calls on a whole file.

use std::io::ErrorKind;

use bytes::BytesMut;
use futures_util::future::join_all;
use otus::buf::Chain;

use crate::scratch::*;
use crate::support::*;

#[test]
fn a_read_gives_the_bytes_at_its_offset_for_every_chunk_size() {
    on_every_context(|ctx| {
        let bytes = pattern(3000);
        let scratch = Scratch::new(&bytes);
        let file = scratch.open(&ctx);
        for (offset, size) in [0, 1234].into_iter().flat_map(|it| [1, 10, 1000].map(|n| (it, n))) {
            scratch.evict();
            let read = ctx.block_on(async {
                let mut read = Vec::new();
                loop {
                    let at = (offset + read.len()) as u64;
                    match file.read_some_at(Vec::with_capacity(size), at).await.unwrap() {
                        (0, _) => return read,
                        (count, chunk) => {
                            assert!(count == chunk.len() && count <= size);
                            read.extend(chunk);
                        }
                    }
                }
            });
            assert!(read == bytes[offset..]);
        }
    });
}

#[test]
fn an_exact_read_appends_and_grows_only_as_far_as_the_file_goes() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        let scratch = Scratch::new(&bytes);
        let file = scratch.open(&ctx);
        scratch.evict();
        let read = file.read_exact_at(BytesMut::from("head"), LARGE - 5, 5);
        let (count, buffer) = ctx.block_on(read).unwrap();
        assert!(count == LARGE - 5 && buffer == [b"head", &bytes[5..]].concat());

        let error = ctx.block_on(file.read_exact_at(Vec::new(), usize::MAX, 7)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::UnexpectedEof, LARGE - 7));
        assert!(error.into_buffer() == bytes[7..]);
    });
}

#[test]
fn more_writes_than_a_ring_holds_all_land_where_they_belong() {
    on_every_context_with(Settings { ring_entries: Some(8), ..DEFAULTS }, |ctx| {
        let (bytes, scratch) = (pattern(300 * 100), Scratch::new(b""));
        let file = scratch.open(&ctx);
        let writes = bytes.chunks(100).enumerate().rev();
        let writes = writes.map(|(index, it)| file.write_all_at(it.to_vec(), index as u64 * 100));
        assert!(ctx.block_on(join_all(writes)).into_iter().all(|it| it.unwrap().0 == 100));
        assert!(scratch.contents() == bytes);
        assert!(ctx.block_on(file.read_exact(Vec::new(), 9)).unwrap().1 == bytes[..9]);
    });
}

#[test]
fn a_chain_of_many_pieces_is_written_whole() {
    on_every_context(|ctx| {
        let (bytes, scratch) = (pattern(1_200_000), Scratch::new(b"ab"));
        let mut chain = Chain::new();
        bytes.chunks(1000).for_each(|piece| chain.push_back(piece.to_vec()));
        let (count, chain) = ctx.block_on(scratch.open(&ctx).write_all_at(chain, 2)).unwrap();
        assert_eq!((count, chain.len()), (bytes.len(), bytes.len()));
        assert!(scratch.contents() == [b"ab", &bytes[..]].concat());
    });
}

#[test]
#[cfg(unix)] // Elsewhere the gap would be written out.
fn offsets_past_four_gibibytes_work() {
    on_every_context(|ctx| {
        let (scratch, far) = (Scratch::new(b"near"), 1 << 32);
        let file = scratch.open(&ctx);
        assert_eq!(ctx.block_on(file.write_some_at("far", far)).unwrap().0, 3);
        assert_eq!(ctx.block_on(file.read_exact_at(Vec::new(), 4, far - 1)).unwrap().1, b"\0far");
        assert_eq!(ctx.block_on(file.metadata()).unwrap().len(), far + 3);
    });
}

#[test]
fn impossible_offsets_and_lengths_are_refused() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"kept");
        let file = scratch.open(&ctx);
        for offset in [1 << 63, u64::MAX - 1, u64::MAX] {
            let read = ctx.block_on(file.read_some_at(Vec::new(), offset));
            assert_eq!(read.unwrap_err().kind(), ErrorKind::InvalidInput);
            let write = ctx.block_on(file.write_all_at("x", offset));
            assert_eq!(write.unwrap_err().kind(), ErrorKind::InvalidInput);
            let cut = ctx.block_on(file.set_len(offset));
            assert_eq!(cut.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(scratch.contents(), b"kept");
    });
}

#[test]
fn set_len_cuts_and_extends() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"abcdef");
        let file = scratch.open(&ctx);
        ctx.block_on(file.set_len(2)).unwrap();
        ctx.block_on(file.set_len(4)).unwrap();
        ctx.block_on(file.sync_all()).unwrap();
        let metadata = ctx.block_on(file.metadata()).unwrap();
        assert!(metadata.is_file() && metadata.len() == 4);
        assert_eq!(scratch.contents(), b"ab\0\0");
    });
}
