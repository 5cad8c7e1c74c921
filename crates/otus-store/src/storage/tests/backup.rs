use super::*;
use crate::storage::{Backup, restore};
use std::fs;
use tempfile::tempdir;

fn finish(mut backup: Backup) -> Vec<u8> {
    let parts = std::iter::from_fn(|| backup.next_part().unwrap());
    parts.flat_map(|part| Vec::from(part.bytes)).collect()
}

fn restored(file: &[u8]) -> (Storage, tempfile::TempDir) {
    let folder = tempdir().unwrap();
    restore(file, folder.path()).unwrap();
    (Storage::open(folder.path(), &Options::default()).unwrap(), folder)
}

pub(super) fn small_backup() -> Vec<u8> {
    let primary = primary();
    write_all(&primary, [put("k", "v"), put("größe", ""), add_user("ops", Role::Admin)]);
    finish(primary.start_backup().unwrap())
}

#[test]
fn a_backup_shows_one_moment_whatever_is_written_meanwhile() {
    let (primary, mirror) = (primary(), Disk::default().open(&as_mirror()));
    write_all(&primary, (0..8).map(|n| put(&n.to_string(), vec![n; 100_000])));
    write(&primary, add_user("ops", Role::Admin)).unwrap();
    catch_up(&mirror, &primary, usize::MAX);
    let expected = (records(&primary), primary.users(), primary.position());
    let backups = [&primary, &mirror].map(|storage| storage.start_backup().unwrap());
    for n in 0..4 {
        write_all(&primary, [put("7", [n]), delete(&n.to_string())]);
        catch_up(&mirror, &primary, usize::MAX);
    }
    for backup in backups {
        let (copy, _folder) = restored(&finish(backup));
        assert!((records(&copy), copy.users(), copy.position()) == expected);
        assert_eq!(copy.update_for(&mirror.position(), 1).unwrap_err(), Error::Diverged);
        assert_eq!(write(&copy, put("k", "v")), Ok(10));
    }
}

#[test]
fn a_compaction_fails_a_backup_instead_of_spoiling_it() {
    let primary = primary();
    let mut backup = primary.start_backup().unwrap();
    primary.compact(u64::MAX).unwrap();
    assert!(matches!(backup.next_part(), Err(Error::Interrupted(_))));
}

#[test]
fn any_damage_to_a_backup_is_refused() {
    let file = small_backup();
    let flipped = (0..file.len()).map(|at| {
        let mut file = file.clone();
        file[at] ^= 1 << (at % 8);
        file
    });
    let cut = (0..file.len()).map(|len| file[..len].to_vec());
    let database =
        redb::Builder::new().create_with_backend(redb::backends::InMemoryBackend::new()).unwrap();
    for (case, damaged) in flipped.chain(cut).chain([[&file[..], b"\n"].concat()]).enumerate() {
        let error = crate::storage::backup::restore(&damaged[..], &database).unwrap().unwrap_err();
        assert!(error.to_string().contains("damaged"), "case {case}: {error}");
    }
}

#[test]
fn a_restore_that_is_refused_changes_nothing() {
    let (file, parent) = (small_backup(), tempdir().unwrap());
    restore(&file[..file.len() - 1], parent.path().join("new")).unwrap_err();
    restore(&file[..file.len() - 1], parent.path()).unwrap_err();
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);

    let (storage, folder) = restored(&file);
    write(&storage, put("later", "kept")).unwrap();
    assert!(restore(&file[..], folder.path()).unwrap_err().to_string().contains("in use"));
    drop(storage);
    assert!(restore(&file[..], folder.path()).unwrap_err().to_string().contains("holds a store"));
    assert_eq!(
        Storage::open(folder.path(), &Options::default()).unwrap().get("later").unwrap(),
        b"kept"
    );
}

#[test]
fn a_folder_that_lost_its_data_or_a_restore_that_was_cut_short_can_be_restored() {
    let file = small_backup();
    let (storage, folder) = restored(&file);
    write(&storage, put("later", "lost")).unwrap();
    drop(storage);
    fs::rename(folder.path().join("data.redb"), folder.path().join("restore.new")).unwrap();
    let open = || Storage::open(folder.path(), &Options::default());
    assert!(open().unwrap_err().to_string().contains("a restore was cut short"));
    assert_eq!(restore(&file[..], folder.path()).unwrap(), 3);
    assert_eq!(open().unwrap().get("k").unwrap(), b"v");
}

/// Every later version must restore it, so it is never written again.
#[test]
fn a_backup_of_the_first_format_is_restored() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/backup-1");
    let (storage, _folder) = restored(&fs::read(path).unwrap());
    assert_eq!(records(&storage), [("größe".into(), vec![]), ("k".into(), "v".into())].into());
    assert_eq!((storage.users().unwrap().len(), storage.position().sequence()), (1, 3));
}
