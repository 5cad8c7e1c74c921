//! Names, directories and `stat`.

use std::io::ErrorKind;

use otus::fs::{self, File};
use otus::{CancelToken, FutureExt, is_cancelled};

use crate::scratch;
use crate::scratch::*;
use crate::support::*;

#[test]
fn a_rename_replaces_the_file_that_had_the_name() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"old");
        let draft = scratch.path.with_extension("new");
        let file = ctx.block_on(File::create(&ctx, &draft)).unwrap();
        ctx.block_on(file.write_all("new")).unwrap();
        ctx.block_on(fs::rename(&ctx, &draft, &scratch.path)).unwrap();
        ctx.block_on(fs::sync_dir(&ctx, scratch.folder.path())).unwrap();
        assert_eq!((scratch.contents(), scratch::exists(&draft)), (b"new".to_vec(), false));
    });
}

#[test]
fn directories_are_created_listed_in_order_and_removed() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let root = scratch.folder.path();
        let listing = || {
            let entries = ctx.block_on(fs::read_dir(&ctx, root)).unwrap();
            let describe = |it: &fs::DirEntry| {
                assert_ne!(it.is_dir(), it.is_file());
                format!("{}{}", it.file_name().display(), if it.is_dir() { "/" } else { "" })
            };
            entries.iter().map(describe).collect::<Vec<_>>()
        };
        ctx.block_on(fs::create_dir(&ctx, root.join("z z"))).unwrap();
        for _ in 0..2 {
            ctx.block_on(fs::create_dir_all(&ctx, root.join("a/b/c"))).unwrap();
        }
        assert!(scratch::is_dir(&root.join("a/b/c")) == Some(true));
        assert_eq!(listing(), ["a/", "scratch", "z z/"]);
        ctx.block_on(fs::remove_dir(&ctx, root.join("z z"))).unwrap();
        ctx.block_on(fs::remove_file(&ctx, &scratch.path)).unwrap();
        assert_eq!(listing(), ["a/"]);
    });
}

#[test]
fn the_parent_of_a_bare_name_can_be_synced() {
    on_every_context(|ctx| {
        let parent = std::path::Path::new("name").parent().unwrap();
        ctx.block_on(fs::sync_dir(&ctx, parent)).unwrap();
    });
}

#[test]
fn stat_agrees_with_std_and_follows_earlier_writes() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"abc");
        let stat = ctx.block_on(fs::stat(&ctx, &scratch.path)).unwrap();
        assert_eq!((stat.len(), stat.is_file(), stat.is_dir()), (3, true, false));
        assert_eq!(stat.modified(), scratch.path.metadata().unwrap().modified().ok());
        assert!(ctx.block_on(fs::stat(&ctx, scratch.folder.path())).unwrap().is_dir());
        let file = scratch.open(&ctx);
        assert_eq!(ctx.block_on(file.stat()).unwrap(), stat);
        let _write = started(file.write_all(pattern(LARGE)));
        assert_eq!(ctx.block_on(file.stat()).unwrap().len(), LARGE as u64);
        let cancelled = file.stat();
        file.cancel();
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
    });
}

#[cfg(unix)]
#[test]
fn stat_follows_a_link_and_a_listing_does_not() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"abc");
        let link = scratch.folder.path().join("link");
        std::os::unix::fs::symlink(&scratch.path, &link).unwrap();
        assert_eq!(ctx.block_on(fs::stat(&ctx, &link)).unwrap().len(), 3);
        let entry = &ctx.block_on(fs::read_dir(&ctx, scratch.folder.path())).unwrap()[0];
        assert!(entry.is_symlink() && !entry.is_file());
    });
}

#[test]
fn an_error_keeps_its_kind_and_names_the_path() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let root = scratch.folder.path();
        for (name, kind) in [("missing", ErrorKind::NotFound), ("nul\0", ErrorKind::InvalidInput)] {
            let path = root.join(name).join("x");
            for error in [
                ctx.block_on(fs::rename(&ctx, &path, &scratch.path)).unwrap_err(),
                ctx.block_on(fs::rename(&ctx, &scratch.path, &path)).unwrap_err(),
                ctx.block_on(fs::remove_file(&ctx, &path)).unwrap_err(),
                ctx.block_on(fs::remove_dir(&ctx, &path)).unwrap_err(),
                ctx.block_on(fs::create_dir(&ctx, &path)).unwrap_err(),
                ctx.block_on(fs::sync_dir(&ctx, &path)).unwrap_err(),
                ctx.block_on(fs::read_dir(&ctx, &path)).unwrap_err(),
                ctx.block_on(fs::stat(&ctx, &path)).unwrap_err(),
            ] {
                assert_eq!(error.kind(), kind, "{error}");
                assert!(error.to_string().contains(name.trim_end_matches('\0')), "{error}");
            }
        }
        let kind = |change| ctx.block_on::<fs::Call<()>>(change).unwrap_err().kind();
        assert_eq!(kind(fs::create_dir(&ctx, root)), ErrorKind::AlreadyExists);
        assert_eq!(kind(fs::remove_dir(&ctx, root)), ErrorKind::DirectoryNotEmpty);
        assert_eq!(kind(fs::sync_dir(&ctx, &scratch.path)), ErrorKind::NotADirectory);
    });
}

#[test]
fn a_cancelled_change_reports_whether_it_was_made() {
    on_every_context(|ctx| {
        for is_started in [false, true] {
            let (scratch, token) = (Scratch::new(b""), CancelToken::new());
            let mut remove = Box::pin(fs::remove_file(&ctx, &scratch.path).with_cancel(&token));
            if is_started {
                remove = started(remove);
            }
            token.cancel();
            match ctx.block_on(remove) {
                Ok(()) => assert!(is_started && !scratch::exists(&scratch.path)),
                Err(error) => {
                    assert!(is_cancelled(&error) && scratch::exists(&scratch.path), "{error}")
                }
            }
        }
    });
}

#[test]
fn a_dropped_change_is_made_whole_or_not_at_all_before_run_returns() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let other = scratch.path.with_extension("other");
        drop(fs::rename(&ctx, &scratch.path, &other));
        ctx.poll();
        assert!(scratch::exists(&scratch.path));
        drop(started(fs::rename(&ctx, &scratch.path, &other)));
        ctx.restart();
        ctx.run();
        assert_ne!(scratch::exists(&scratch.path), scratch::exists(&other));
    });
}
