//! Handing a file back to `std`.

use std::io::{Seek, Write};

use otus::fs::File;
use otus::is_cancelled;

use crate::support::*;

fn file_of(ctx: &Ctx, contents: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents).unwrap();
    file.rewind().unwrap();
    File::from_std(ctx, file).unwrap()
}

#[test]
fn a_file_goes_back_at_its_first_unread_byte_and_is_closed_for_its_clones() {
    on_every_context(|ctx| {
        let file = file_of(&ctx, b"first\nsecond");
        ctx.block_on(file.read_until(Vec::new(), b'\n', 99)).unwrap();
        let plain = ctx.block_on(file.clone().into_std()).unwrap();
        assert_eq!(read_to_end(plain).unwrap(), b"second");
        assert!(is_cancelled(&ctx.block_on(file.recv()).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(file.into_std()).unwrap_err()));
    });
}

#[test]
fn a_file_goes_back_after_its_earlier_writes() {
    on_every_context(|ctx| {
        let (file, bytes) = (file_of(&ctx, b""), pattern(3 << 20));
        let _write = started(file.write_all(bytes.clone()));
        let mut plain = ctx.block_on(file.into_std()).unwrap();
        assert_eq!(plain.stream_position().unwrap(), bytes.len() as u64);
        plain.rewind().unwrap();
        assert!(read_to_end(plain).unwrap() == bytes);
    });
}

#[test]
fn dropping_the_handover_closes_the_file() {
    on_every_context(|ctx| {
        let file = file_of(&ctx, b"");
        drop(file.clone().into_std());
        ctx.block_on(file.closed()).unwrap();
        assert!(is_cancelled(&ctx.block_on(file.recv()).unwrap_err()));
    });
}
