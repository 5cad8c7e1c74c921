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
        for len in [0, 1, 4096, 65_535, 65_536, 65_537, 256 * 1024, LARGE, 2000] {
            let bytes = pattern(len);
            ctx.block_on(fs::write(&ctx, &scratch.path, &bytes)).unwrap();
            assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes);
            scratch.evict();
            assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes);
            let count = ctx.block_on(fs::copy(&ctx, &scratch.path, &spare)).unwrap();
            // Wine 8 gives `std` a count of 0 for every copy.
            assert!(count == len as u64 || is_wine() && count == 0, "{count} of {len}");
            assert!(ctx.block_on(fs::read(&ctx, &spare)).unwrap() == bytes);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_of_which_only_the_start_is_cached_is_read_whole() {
    use std::os::unix::fs::FileExt;

    on_every_context(|ctx| {
        needs_real("the system's cache");
        let bytes = pattern(200_000);
        let scratch = Scratch::new(&bytes);
        let file = std::fs::File::open(&scratch.path).unwrap();
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random).unwrap();
        for cached in [1, 4096, 65_536, 100_000] {
            scratch.evict();
            file.read_exact_at(&mut vec![0; cached], 0).unwrap();
            assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes, "{cached}");
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn files_on_other_mounts_are_read_and_copied_too() {
    on_every_context(|ctx| {
        needs_real("mounts");
        let Ok(folder) = tempfile::tempdir_in("/dev/shm") else {
            return skip("there is no /dev/shm");
        };
        let elsewhere = folder.path().join("copy");
        for len in [2000, LARGE] {
            let bytes = pattern(len);
            let scratch = Scratch::new(&bytes);
            let to = ctx.block_on(fs::File::create(&ctx, &elsewhere)).unwrap();
            assert_eq!(ctx.block_on(otus::io::copy(&scratch.open(&ctx), &to)).unwrap(), len as u64);
            assert!(ctx.block_on(fs::read(&ctx, &elsewhere)).unwrap() == bytes);
        }
        // Its size is given as 0.
        let version = ctx.block_on(fs::read(&ctx, "/proc/version")).unwrap();
        assert_eq!(version, std::fs::read("/proc/version").unwrap());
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

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_not_cached_is_read_whole_at_any_length() {
    on_every_context(|ctx| {
        needs_real("the system's cache");
        for len in [0, 1, 2000, 4096, 65_535, 65_536, 65_537, 300_000] {
            let bytes = pattern(len);
            let scratch = Scratch::new(&bytes);
            // The first read has the mount's type learned.
            for _ in 0..2 {
                scratch.evict();
                assert!(ctx.block_on(fs::read(&ctx, &scratch.path)).unwrap() == bytes, "{len}");
            }
        }
    });
}
