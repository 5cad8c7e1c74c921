//! Data folders that released versions wrote, each file gzipped. Every later version must open
//! them, so they are never written again: a new format adds its own.

use super::*;
use crate::storage::folder::{DATA_FILE, FORMAT_VERSION, RESERVE_FILE, VERSION_FILE};
use crate::storage::migration::LAST_COMMIT_FILE;
use crate::storage::offline::restore_with;
use crate::storage::{FileSystem, Followed, KnownMirror};
use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use std::fs::{self, File};
use std::{io, path::Path, path::PathBuf};
use tempfile::tempdir;

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

/// Release c6473c7 was killed after the same writes. Unlike the first, it leaves a `last-commit`.
fn killed_in_format_1() -> PathBuf {
    fixture(1).with_file_name("format-1-killed")
}

fn unpack(fixture: &Path) -> Records {
    let files = fs::read_dir(fixture).unwrap().map(|entry| {
        let (path, mut bytes) = (entry.unwrap().path(), Vec::new());
        io::copy(&mut GzDecoder::new(File::open(&path).unwrap()), &mut bytes).unwrap();
        (path.file_stem().unwrap().to_str().unwrap().to_owned(), bytes)
    });
    files.collect()
}

fn pack(disk: &Disk, fixture: &Path) {
    fs::create_dir_all(fixture).unwrap();
    for (name, bytes) in disk.files().into_iter().filter(|(name, _)| name != RESERVE_FILE) {
        let mut packed = File::create_new(fixture.join(format!("{name}.gz"))).unwrap();
        io::copy(&mut GzEncoder::new(&bytes[..], Compression::best()), &mut packed).unwrap();
    }
}

fn expected_records() -> Records {
    Records::from([
        ("bytes".into(), (0..=255).collect()),
        ("empty".into(), Vec::new()),
        ("plant/größe".into(), "42".into()),
    ])
}

fn last_commit(sequence: u64) -> Vec<u8> {
    format!("{sequence:020} {:08x}\n", crc32fast::hash(&sequence.to_le_bytes())).into()
}

#[test]
fn folders_of_every_format_open_and_carry_on() {
    (1..=FORMAT_VERSION).for_each(|version| check(&fixture(version)));
    check(&killed_in_format_1());
}

#[test]
fn the_backup_of_a_release_is_restored_whole() {
    let (backup, disk) =
        (File::open(killed_in_format_1().join("backup")).unwrap(), Disk::default());
    let options = disk.options(&Options::default());
    assert_eq!(restore_with(backup, Path::new(disk::FOLDER), &options).unwrap(), 10);
    let storage = disk.after_power_cut().open(&Options::default());
    assert_eq!(records(&storage), expected_records());
    check_users(&storage);
}

/// The first run with a new format keeps what it wrote, as that format's fixture.
#[test]
fn a_folder_written_now_holds_what_the_fixtures_do() {
    let (kept, scratch) = (fixture(FORMAT_VERSION), tempdir().unwrap());
    let place = if kept.exists() { scratch.path() } else { &kept };
    write_fixture(place);
    check(place);
}

#[test]
fn a_migration_that_ends_at_any_step_leaves_a_whole_folder_of_one_format_or_the_other() {
    let old = unpack(&killed_in_format_1().join("primary"));
    for steps in 0.. {
        let disk = Disk::holding(old.clone());
        disk.platter().steps_left = Some(steps);
        let is_done = disk.try_open(&short_log(1 << 20)).is_ok_and(|it| it.checkpoint().is_ok());
        for disk in [Disk::holding(disk.files()), disk.after_power_cut()] {
            let files = disk.files();
            if files[VERSION_FILE] == old[VERSION_FILE] {
                assert!(old.iter().all(|(name, bytes)| files[name] == *bytes), "step {steps}");
            }
            let storage = disk.open(&short_log(1 << 20));
            assert_eq!(records(&storage), expected_records(), "step {steps}");
            assert_eq!(storage.watch_page("", 0).unwrap().events.len(), 4, "step {steps}");
            assert_eq!(write(&storage, put("new", "")), Ok(11));
            assert_eq!(disk.after_power_cut().open(&Options::default()).get("new"), Ok(vec![]));
            assert!(!disk.files().contains_key(LAST_COMMIT_FILE));
        }
        if is_done {
            return assert!(steps > 20, "the faults did not reach the migration");
        }
    }
}

#[test]
fn a_folder_of_the_first_format_is_migrated_on_a_full_disk() {
    let disk = Disk::holding(unpack(&killed_in_format_1().join("primary")));
    let reserve = FileSystem::open(&disk, Path::new(RESERVE_FILE)).unwrap();
    reserve.write(0, &vec![1; 1 << 20]).unwrap();
    disk.set_free_bytes(0);
    let storage = disk.open(&Options::default());
    assert_eq!(records(&storage), expected_records());
    assert!(matches!(storage.start_watch("", Some(9), None), Err(Error::TooFarBehind { .. })));
    assert_eq!(write(&storage, delete("bytes")), Ok(11));
    assert_eq!(disk.after_power_cut().open(&Options::default()).status().records, 2);
}

#[test]
fn a_folder_of_the_first_format_that_is_damaged_or_lacks_a_write_is_not_migrated() {
    let sound = unpack(&fixture(1).join("primary"));
    let (mut short, mut flipped, mut torn) = (sound.clone(), sound.clone(), sound);
    short.insert(LAST_COMMIT_FILE.into(), last_commit(11));
    let data = flipped.get_mut(DATA_FILE).unwrap();
    for at in 0..data.len() - 6 {
        data[at] ^= u8::from(data[at..].starts_with(b"plant/"));
    }
    for (files, cause) in [(short, "write 11 was acknowledged"), (flipped, "fails its check")] {
        let disk = Disk::holding(files.clone());
        let error = disk.try_open(&Options::default()).unwrap_err().to_string();
        assert!(error.contains(cause) && disk.files() == files, "{error}");
    }
    torn.insert(LAST_COMMIT_FILE.into(), b"00000000000000000011 00000000\n".into());
    assert_eq!(records(&Disk::holding(torn).open(&Options::default())), expected_records());
}

#[test]
fn a_version_that_is_set_back_by_hand_costs_no_write() {
    let mut files = unpack(&fixture(2).join("primary"));
    files.insert(VERSION_FILE.into(), "1".into());
    assert_eq!(records(&Disk::holding(files).open(&Options::default())), expected_records());
}

fn check(fixture: &Path) {
    let primary = Disk::holding(unpack(&fixture.join("primary"))).open(&Options::default());
    let mirror = Disk::holding(unpack(&fixture.join("mirror"))).open(&as_mirror());
    assert_eq!((records(&primary), primary.status().records), (expected_records(), 3));
    if !fixture.file_name().unwrap().to_str().unwrap().starts_with("format-1") {
        let notes = mirror.notes();
        assert_eq!(notes.followed.as_ref().unwrap().address, "primary:7400");
        assert_eq!(primary.log_in_mirror(notes.secret.unwrap().id()).unwrap().name(), "admin");
    }
    assert_eq!(write(&primary, put("new", "")), Ok(11));

    let updates = catch_up(&mirror, &primary, 1);
    assert!(!updates.iter().any(Update::starts_copy));
    check_users(&mirror);
}

fn check_users(storage: &Storage) {
    assert_eq!(storage.users().unwrap().len(), 3);
    for (name, role) in [("r", Role::Reader), ("w", Role::Writer), ("admin", Role::Admin)] {
        assert_eq!(storage.role(&storage.log_in(name, "fixture").unwrap()), Ok(role));
    }
}

/// Leaves the mirror in the middle of a copy, and every kind of change in the log ahead of it. The
/// primary is killed while its tree lacks those changes.
fn write_fixture(fixture: &Path) {
    let (primary_disk, mirror_disk) = (Disk::default(), Disk::default());
    let (primary, mirror) =
        (primary_disk.open(&Options::default()), mirror_disk.open(&as_mirror()));
    let bytes = put("bytes", Vec::from_iter(0..=255));
    write_all(&primary, [add_user_with("admin", Role::Admin, "fixture"), bytes, put("gone", "")]);
    pull(&mirror, &primary, 1);
    let (id, address) = (mirror.mirror_secret().unwrap().id(), "mirror:7400".into());
    let known = KnownMirror { address, user: "admin".into(), is_distant: false, is_expected: true };
    primary.change_notes(|notes| _ = notes.mirrors.insert(id, known.clone())).unwrap();
    let followed = Followed { address: "primary:7400".into(), has_tls: true };
    mirror.change_notes(|notes| notes.followed = Some(followed.clone())).unwrap();
    primary.checkpoint().unwrap();
    let batch = vec![put_edit("plant/größe", "42"), Edit::Delete { key: "gone".into() }];
    let writes = [
        Write::Batch(batch),
        put("empty", ""),
        add_user_with("r", Role::Reader, "fixture"),
        add_user_with("w", Role::Reader, "fixture"),
        Write::SetRole { name: "w".into(), role: Role::Writer },
        add_user("gone", Role::Reader),
        Write::RemoveUser { name: "gone".into() },
    ];
    write_all(&primary, writes);
    pack(&primary_disk, &fixture.join("primary"));
    pack(&mirror_disk, &fixture.join("mirror"));
}
