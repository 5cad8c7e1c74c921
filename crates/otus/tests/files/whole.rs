//! The calls on whole files and trees that a simulated disk has too.

use std::io::ErrorKind;

use otus::fs;

use crate::scratch;
use crate::scratch::*;
use crate::support::*;

#[test]
fn what_is_written_is_read_and_copied_whether_or_not_it_is_cached() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(&pattern(5000));
        let spare = scratch.path.with_extension("spare");
        for len in [0, 1, 4096, 256 * 1024, LARGE, 2000] {
            let bytes = pattern(len);
            ctx.block_on(fs::write(&ctx, &scratch.path, &bytes)).unwrap();
            assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes);
            scratch.evict();
            assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes);
            assert_eq!(ctx.block_on(fs::copy(&ctx, &scratch.path, &spare)).unwrap(), len as u64);
            assert!(ctx.block_on(fs::read(&ctx, &spare)).unwrap() == bytes);
        }
    });
}

#[test]
fn text_that_is_not_utf_8_is_refused_with_its_path_and_its_place() {
    on_every_context(|ctx| {
        let scratch = Scratch::new("café".as_bytes());
        assert_eq!(ctx.block_on(fs::read_to_string(&ctx, &scratch.path)).unwrap(), "café");
        scratch.write(b"caf\xe9!");
        let error = ctx.block_on(fs::read_to_string(&ctx, &scratch.path)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
        assert!(["scratch", "index 3"].iter().all(|it| error.to_string().contains(it)), "{error}");
    });
}

#[test]
fn a_copy_onto_itself_is_refused_and_loses_nothing() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"kept");
        let error = ctx.block_on(fs::copy(&ctx, &scratch.path, &scratch.path)).unwrap_err();
        assert!(error.to_string().contains("the same file"), "{error}");
        assert_eq!(scratch.contents(), b"kept");
    });
}

#[test]
fn a_tree_is_removed_whole() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let tree = scratch.folder.path().join("tree");
        ctx.block_on(fs::create_dir_all(&ctx, tree.join("a/b"))).unwrap();
        ctx.block_on(fs::write(&ctx, tree.join("a/leaf"), "leaf")).unwrap();
        assert!(ctx.block_on(fs::try_exists(&ctx, &tree)).unwrap());
        ctx.block_on(fs::remove_dir_all(&ctx, &tree)).unwrap();
        assert!(!ctx.block_on(fs::try_exists(&ctx, &tree)).unwrap());
        assert!(!scratch::exists(&tree) && scratch::exists(&scratch.path));
    });
}

#[test]
fn a_simulated_disk_says_that_it_has_no_links() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        match ctx.block_on(fs::canonicalize(&ctx, &scratch.path)) {
            Err(error) if is_simulated() => assert_eq!(error.kind(), ErrorKind::Unsupported),
            result => assert!(result.unwrap().is_absolute() && !is_simulated()),
        }
    });
}
