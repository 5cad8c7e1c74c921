//! Files, and what a crash leaves of them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use otus::Handle;
use otus::fs::{self, File};
use otus::sim::Sim;

use crate::rig::*;

/// `None` if there is no such file.
async fn read(io: &Handle, path: &str) -> io::Result<Option<Vec<u8>>> {
    let file = match File::open(io, path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let len = file.stat().await?.len() as usize;
    Ok(Some(file.read_exact(Vec::new(), len).await?.1))
}

async fn write_durably(io: &Handle, path: &str, bytes: Vec<u8>) -> io::Result<File> {
    let file = File::create(io, path).await?;
    file.write_all(bytes).await?;
    file.sync_all().await?;
    fs::sync_dir(io, "/").await.map(|()| file)
}

/// All that `look` finds, over many seeds, after `work` and a crash.
fn outcomes<T: Ord + 'static>(
    work: impl AsyncFn(&Handle) -> io::Result<()> + 'static,
    look: impl AsyncFn(&Handle) -> io::Result<T> + 'static,
) -> BTreeSet<T> {
    let (steps, (log, seen)) = (Rc::new((work, look)), Log::new());
    on_seeds(100, |sim| {
        let (steps, log, has_run) = (steps.clone(), log.clone(), std::cell::Cell::new(false));
        sim.host("host", move |io| {
            let (steps, log, has_run) = (steps.clone(), log.clone(), has_run.replace(true));
            async move {
                if has_run { steps.1(&io).await.map(|it| log.push(it)) } else { steps.0(&io).await }
            }
        });
        sim.run_for(SECOND)?;
        sim.restart("host");
        sim.run_for(SECOND)
    });
    let seen = seen.take();
    assert_eq!(seen.len(), 100);
    seen.into_iter().collect()
}

#[test]
fn what_was_synced_survives_every_crash() {
    let work = async |io: &Handle| write_durably(io, "file", pattern(10_000)).await.map(drop);
    assert!(outcomes(work, async |io| read(io, "file").await) == [Some(pattern(10_000))].into());
}

#[test]
fn an_unsynced_overwrite_is_lost_kept_or_torn_between_sectors() {
    let work = async |io: &Handle| {
        let file = write_durably(io, "file", vec![b'o'; 1024]).await?;
        Ok(file.write_all_at(vec![b'n'; 1024], 0).await.map(drop)?)
    };
    let sectors = |one, two| Some([[one; 512], [two; 512]].concat());
    let all = [(b'o', b'o'), (b'o', b'n'), (b'n', b'o'), (b'n', b'n')].map(|(a, b)| sectors(a, b));
    assert!(outcomes(work, async |io| read(io, "file").await) == all.into());
}

#[test]
fn an_unsynced_append_may_end_anywhere() {
    let work = async |io: &Handle| {
        Ok(write_durably(io, "log", b"a".into()).await?.write_all("bcd").await.map(drop)?)
    };
    let starts = ["a", "ab", "abc", "abcd"].map(|text| Some(text.as_bytes().to_vec()));
    assert_eq!(outcomes(work, async |io| read(io, "log").await), starts.into());
}

#[test]
fn a_synced_file_may_lose_its_name_unless_its_directory_was_synced() {
    let work = async |io: &Handle| {
        let file = File::create(io, "file").await?;
        file.write_all("x").await?;
        file.sync_all().await
    };
    assert_eq!(outcomes(work, async |io| read(io, "file").await), [None, Some(b"x".into())].into());
}

#[test]
fn a_rename_is_kept_whole_or_not_at_all_and_for_sure_once_synced() {
    for syncs in [false, true] {
        let work = async move |io: &Handle| {
            fs::create_dir_all(io, "a/b").await?;
            fs::sync_dir(io, "a").await?;
            write_durably(io, "file", b"x".into()).await?;
            fs::rename(io, "file", "a/b/../b/file").await?;
            if syncs { File::open(io, "a/b").await?.sync_all().await } else { Ok(()) }
        };
        let look = async |io: &Handle| {
            Ok((read(io, "file").await?.is_some(), read(io, "/a/b/file").await?.is_some()))
        };
        assert_eq!(outcomes(work, look), [(false, true), (!syncs, syncs)].into());
    }
}

#[test]
fn after_a_failed_sync_the_next_succeeds_and_a_crash_may_still_lose_the_bytes() {
    let (log, seen) = Log::new();
    on_seeds(100, |sim| {
        let log = log.clone();
        sim.host("host", move |io| {
            let log = log.clone();
            async move {
                if let Some(found) = read(&io, "file").await? {
                    log.push(found);
                    return Ok(());
                }
                let file = write_durably(&io, "file", b"old".into()).await?;
                file.write_all_at("new", 0).await?;
                otus::time::sleep(&io, 2 * SECOND).await?;
                file.sync_all().await.unwrap_err();
                otus::time::sleep(&io, 2 * SECOND).await?;
                file.sync_all().await?;
                assert_eq!(read(&io, "file").await?.unwrap(), b"new");
                Ok(())
            }
        });
        sim.run_for(SECOND)?;
        for rate in [1.0, 0.0] {
            sim.set_disk_error_rate("host", rate);
            sim.run_for(2 * SECOND)?;
        }
        sim.restart("host");
        sim.run_for(SECOND)
    });
    assert_eq!(BTreeSet::from_iter(seen.take()), [b"new".into(), b"old".into()].into());
}

#[test]
fn a_full_disk_takes_what_fits_and_has_room_again_after_a_removal() -> io::Result<()> {
    let mut sim = Sim::builder().disk_capacity(8192).build(1);
    sim.client("host", |io| async move {
        let file = File::create(&io, "large").await?;
        let full = file.write_all(pattern(10_000)).await.unwrap_err();
        assert_eq!(
            (full.transferred(), io::Error::from(full).kind()),
            (8192, ErrorKind::StorageFull)
        );
        fs::remove_file(&io, "large").await?;
        let other = File::create(&io, "other").await?;
        other.write_all("the removed file is still open").await.unwrap_err();
        drop(file);
        other.write_all_at("a hole takes no room", 1 << 50).await?;
        Ok(())
    });
    sim.run()
}

#[test]
fn each_host_has_a_disk_of_its_own_and_the_real_one_is_out_of_sight() -> io::Result<()> {
    let mut sim = Sim::new(1);
    for name in ["one", "two"] {
        sim.client(name, move |io| async move {
            assert_eq!(read(&io, "Cargo.toml").await?, None);
            write_durably(&io, name, name.into()).await?;
            otus::time::sleep(&io, SECOND).await?;
            let entries = fs::read_dir(&io, ".").await?;
            assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.file_name())), [name]);
            Ok(())
        });
    }
    sim.run()?;
    assert!(!std::path::Path::new("one").exists());
    Ok(())
}
