//! The calls on paths, held to what `std::fs` does.

use std::error::Error;
use std::ffi::OsStr;
use std::fs::{Metadata, Permissions};
use std::io::{self, ErrorKind, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use otus::fs::{self, File};

use crate::scratch::*;
use crate::support::*;

/// A value as text, or else an error's kind and, on a real disk, the system's number for it.
type Outcome = Result<String, (ErrorKind, Option<i32>)>;

fn outcome(result: io::Result<impl std::fmt::Debug>) -> Outcome {
    result.map(|value| format!("{value:?}")).map_err(|error| {
        let cause = error.source().and_then(|cause| cause.downcast_ref()).unwrap_or(&error);
        (error.kind(), cause.raw_os_error().filter(|_| !is_simulated()))
    })
}

fn summary(metadata: Metadata) -> (u32, u64, u64) {
    (metadata.mode(), metadata.nlink(), if metadata.is_file() { metadata.len() } else { 0 })
}

/// Makes the call of that number with Otus under one root, and with `std` under the other.
fn play(ctx: &Ctx, roots: [&Path; 2], call: u8, names: [&Path; 2], len: usize) -> [Outcome; 2] {
    let [[one, two], [std_one, std_two]] = roots.map(|root| names.map(|name| root.join(name)));
    macro_rules! both {
        ($name:ident($($own:expr),*), $theirs:expr $(, $view:expr)?) => {
            [outcome(ctx.block_on(fs::$name(ctx, $($own),*))$(.map($view))?), outcome($theirs$(.map($view))?)]
        };
    }
    let within_root = |path: PathBuf| {
        roots.iter().find_map(|root| path.strip_prefix(root).ok().map(Path::to_owned))
    };
    let mode = || Permissions::from_mode([0o700, 0o755][len % 2]);
    let identity = |path: &Path| path.metadata().ok().map(|it| it.ino());
    match call {
        0 | 1 => both!(write(&one, pattern(len)), std::fs::write(std_one, pattern(len))),
        2 => both!(read(&one), std::fs::read(std_one)),
        3 => both!(read_to_string(&one), std::fs::read_to_string(std_one)),
        // Here `std` would empty the file.
        4 if identity(&std_one).is_some() && identity(&std_one) == identity(&std_two) => {
            [outcome(ctx.block_on(fs::copy(ctx, one, two))), Err((ErrorKind::InvalidInput, None))]
        }
        4 => both!(copy(&one, &two), std::fs::copy(std_one, std_two)),
        5 => both!(rename(&one, &two), std::fs::rename(std_one, std_two)),
        6 => both!(hard_link(&one, &two), std::fs::hard_link(std_one, std_two)),
        7 => both!(symlink(names[0], &two), std::os::unix::fs::symlink(names[0], std_two)),
        8 => both!(read_link(&one), std::fs::read_link(std_one)),
        9 => both!(canonicalize(&one), std::fs::canonicalize(std_one), within_root),
        10 => both!(metadata(&one), std::fs::metadata(std_one), summary),
        11 => both!(symlink_metadata(&one), std::fs::symlink_metadata(std_one), summary),
        12 => both!(try_exists(&one), std::fs::exists(std_one)),
        13 => both!(set_permissions(&one, mode()), std::fs::set_permissions(std_one, mode())),
        14 => both!(create_dir_all(&one), std::fs::create_dir_all(std_one)),
        15 => both!(remove_dir_all(&one), std::fs::remove_dir_all(std_one)),
        16 => both!(remove_file(&one), std::fs::remove_file(std_one)),
        17 => both!(create_dir(&one), std::fs::create_dir(std_one)),
        18 => both!(remove_dir(&one), std::fs::remove_dir(std_one)),
        _ => [
            outcome(ctx.block_on(File::open(ctx, one)).map(drop)),
            outcome(std::fs::File::open(std_one).map(drop)),
        ],
    }
}

#[test]
fn random_calls_give_what_std_gives_with_the_same_numbers_in_their_errors() {
    on_every_context(|ctx| {
        // A simulated disk has no links and no permissions.
        let is_possible = |call: &u8| !is_simulated() || !matches!(call, 6..=11 | 13);
        let calls = Vec::from_iter((0..20).filter(is_possible));
        let names = [&b"a"[..], b"b", b"caf\xe9", b"a/b", b"a/", b"caf\xe9/x y", b"nul\0"];
        let names = names.map(|name| Path::new(OsStr::from_bytes(name)));
        for seed in 0..rounds(8, 200) as u64 {
            let mut random = fastrand::Rng::with_seed(seed);
            let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let roots = folders.each_ref().map(|folder| folder.path().canonicalize().unwrap());
            ctx.block_on(fs::create_dir_all(&ctx, &roots[0])).unwrap();
            for step in 0..150 {
                let names = [(); 2].map(|()| random.choice(names).unwrap());
                let (call, len) = (*random.choice(&calls).unwrap(), random.usize(..40));
                let [own, theirs] = play(&ctx, [&roots[0], &roots[1]], call, names, len);
                assert_eq!(own, theirs, "seed {seed}, step {step}: call {call} on {names:?}");
            }
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_sparse_file_past_four_gibibytes_is_copied_with_its_holes_and_permissions() {
    use std::os::unix::fs::FileExt;

    on_every_context(|ctx| {
        needs_real("sparse files");
        let (from, to, bytes) = (Scratch::new(b"near"), Scratch::new(&[1; 9000]), pattern(9000));
        let (far, len) = (5 << 30, 6 << 30);
        let source = std::fs::File::options().write(true).open(&from.path).unwrap();
        source.write_all_at(&bytes, far).unwrap();
        source.set_len(len).unwrap();
        source.set_permissions(Permissions::from_mode(0o640)).unwrap();

        assert_eq!(ctx.block_on(fs::copy(&ctx, &from.path, &to.path)).unwrap(), len);
        let metadata = ctx.block_on(fs::metadata(&ctx, &to.path)).unwrap();
        assert_eq!((metadata.len(), metadata.mode() & 0o777), (len, 0o640));
        assert!(metadata.blocks() * 512 < 16 << 20);
        let copy = std::fs::File::open(&to.path).unwrap();
        for (offset, expected) in [(0, &b"near\0\0"[..]), (far, &bytes), (len - 2, b"\0\0")] {
            let mut found = vec![9; expected.len()];
            copy.read_exact_at(&mut found, offset).unwrap();
            assert_eq!(found, expected);
        }
    });
}

#[test]
fn streamed_operations_and_a_copy_between_files_work_past_four_gibibytes() {
    on_every_context(|ctx| {
        let (from, to, bytes) = (Scratch::new(b""), Scratch::new(b""), pattern(300_000));
        let (source, target, far) = (from.open(&ctx), to.open(&ctx), (4 << 30) - 100_000);
        ctx.block_on(async {
            source.write_all_at(bytes.clone(), far).await.unwrap();
            source.seek(SeekFrom::Start(far)).await.unwrap();
            target.seek(SeekFrom::Start(2 * far)).await.unwrap();
            assert_eq!(otus::io::copy(&source, &target).await.unwrap(), 300_000);
            assert_eq!(target.seek(SeekFrom::Current(-300_001)).await.unwrap(), 2 * far - 1);
            let (_, found) = target.read_exact(Vec::new(), 300_001).await.unwrap();
            assert!(found == [&[0], &bytes[..]].concat());
            assert_eq!(fs::stat(&ctx, &to.path).await.unwrap().len(), 2 * far + 300_000);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_device_with_no_space_fails_every_kind_of_write_as_it_does_in_std() {
    on_every_context(|ctx| {
        needs_real("devices");
        let (scratch, full) = (Scratch::new(&pattern(200_000)), "/dev/full");
        let expected = outcome(std::fs::write(full, "x"));
        assert_eq!(expected, Err((ErrorKind::StorageFull, Some(libc::ENOSPC))));
        ctx.block_on(async {
            assert_eq!(outcome(fs::write(&ctx, full, "x").await), expected);
            assert_eq!(outcome(fs::copy(&ctx, &scratch.path, full).await), expected);
            let from = File::open(&ctx, &scratch.path).await.unwrap();
            let to = File::options().write(true).open(&ctx, full).await.unwrap();
            assert_eq!(outcome(otus::io::copy(&from, &to).await.map_err(Into::into)), expected);
            assert_eq!(outcome(to.write_all_at("x", 0).await.map_err(Into::into)), expected);
            to.queue("x").await.unwrap();
            assert_eq!(outcome(to.flush().await), expected);
        });
    });
}

#[test]
fn a_copy_of_several_steps_is_whole() {
    let (from, to) = (Scratch::new(&pattern(9 * LARGE)), Scratch::new(b""));
    otus::run(async |io| fs::copy(&io, &from.path, &to.path).await).unwrap();
    assert!(to.contents() == from.contents());
}

#[test]
fn a_full_disk_fails_a_write_and_a_copy_as_it_does_in_std() {
    in_child_process(|| {
        let sources = [10_000, 9 * LARGE].map(|len| Scratch::new(&vec![7; len]));
        limit_file_size(5000);
        on_every_context(move |ctx| {
            let to = Scratch::new(b"");
            let expected = outcome(std::fs::write(&to.path, pattern(10_000)));
            assert_eq!(expected, Err((ErrorKind::FileTooLarge, Some(libc::EFBIG))));
            assert_eq!(outcome(ctx.block_on(fs::write(&ctx, &to.path, pattern(10_000)))), expected);
            for from in &sources {
                assert_eq!(outcome(ctx.block_on(fs::copy(&ctx, &from.path, &to.path))), expected);
            }
        });
    });
}
