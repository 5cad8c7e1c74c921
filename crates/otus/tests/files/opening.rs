//! What opens, and what does not.

use std::io::ErrorKind;

use otus::fs::File;

use crate::scratch::*;
use crate::support::*;

#[test]
fn every_combination_of_options_does_what_it_does_in_std() {
    on_every_backend(|backend| {
        let (ctx, scratch) = (shared(backend), Scratch::new(b""));
        for bits in 0..128 {
            let [read, write, append, truncate, create, create_new, exists] =
                std::array::from_fn(|bit| bits >> bit & 1 == 1);
            let in_std = |open: &dyn Fn() -> Result<(bool, bool), ErrorKind>| {
                _ = std::fs::remove_file(&scratch.path);
                if exists {
                    std::fs::write(&scratch.path, "old").unwrap();
                }
                (open(), std::fs::read(&scratch.path).ok())
            };
            let outcome = |open: &dyn Fn() -> _| {
                if !is_simulated() {
                    return in_std(open);
                }
                scratch.write(b"old");
                if !exists {
                    ctx.block_on(otus::fs::remove_file(&ctx, &scratch.path)).unwrap().unwrap();
                }
                (open(), crate::scratch::exists(&scratch.path).then(|| scratch.contents()))
            };
            let expected = in_std(&|| {
                use std::io::{Read, Write};
                let mut options = std::fs::File::options();
                options.read(read).write(write).append(append).truncate(truncate).create(create);
                let mut file =
                    options.create_new(create_new).open(&scratch.path).map_err(|it| it.kind())?;
                Ok((file.read(&mut [0]).is_ok(), file.write(b"N").is_ok()))
            });
            let actual = outcome(&|| {
                let options = File::options().read(read).write(write).append(append);
                let options = options.truncate(truncate).create(create).create_new(create_new);
                let open = options.open(&ctx, &scratch.path);
                let file = ctx.block_on(open).unwrap().map_err(|it| it.kind())?;
                let read = ctx.block_on(file.read_some(Vec::with_capacity(1))).unwrap();
                Ok((read.is_ok(), ctx.block_on(file.write_some("N")).unwrap().is_ok()))
            });
            assert_eq!(actual, expected, "{bits:07b}");
        }
    });
}

#[test]
fn a_bad_path_is_named_in_an_error_of_the_right_kind() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        for (name, kind) in [("missing", ErrorKind::NotFound), ("nul\0", ErrorKind::InvalidInput)] {
            let open = File::open(&ctx, scratch.folder.path().join(name));
            let error = ctx.block_on(open).unwrap_err();
            assert_eq!(error.kind(), kind);
            assert!(error.to_string().contains(name.trim_end_matches('\0')), "{error}");
        }
    });
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::PermissionsExt;

    use rustix::io::{FdFlags, fcntl_getfd};

    use super::*;

    #[test]
    fn mode_and_flags_reach_the_system() {
        on_every_context(|ctx| {
            let scratch = Scratch::new(b"");
            let (secret, link) =
                (scratch.path.with_extension("a"), scratch.path.with_extension("b"));
            let open = File::options().write(true).create(true).mode(0o600).open(&ctx, &secret);
            let file = ctx.block_on(open).unwrap();
            assert_eq!(ctx.block_on(file.metadata()).unwrap().permissions().mode() & 0o777, 0o600);
            assert!(
                fcntl_getfd(file.try_clone_to_std().unwrap()).unwrap().contains(FdFlags::CLOEXEC)
            );
            std::os::unix::fs::symlink(secret, &link).unwrap();
            let open = File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(&ctx, link);
            assert!(ctx.block_on(open).is_err());
        });
    }

    #[test]
    fn a_folder_can_be_synced_but_not_read() {
        on_every_context(|ctx| {
            let scratch = Scratch::new(b"");
            let folder = ctx.block_on(File::open(&ctx, scratch.folder.path())).unwrap();
            ctx.block_on(folder.sync_all()).unwrap();
            assert_eq!(ctx.block_on(folder.recv()).unwrap_err().kind(), ErrorKind::IsADirectory);
        });
    }

    #[test]
    fn the_null_device_takes_everything_and_gives_nothing() {
        on_every_context(|ctx| {
            let open = File::options().read(true).write(true).open(&ctx, "/dev/null");
            let null = ctx.block_on(open).unwrap();
            assert_eq!(ctx.block_on(null.write_all(pattern(LARGE))).unwrap().0, LARGE);
            assert_eq!(ctx.block_on(null.recv()).unwrap(), None);
        });
    }
}
