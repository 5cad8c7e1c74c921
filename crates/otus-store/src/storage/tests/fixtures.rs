//! Data folders that released versions wrote, each file gzipped. Every later version must open
//! them, so they are never written again: a new format adds its own.

use super::*;
use crate::storage::folder::{DATA_FILE, FORMAT_VERSION, VERSION_FILE};
use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use std::fs::{self, File};
use std::{io, path::Path, path::PathBuf};
use tempfile::tempdir;

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

fn unpack(fixture: &Path, folder: &Path) {
    for name in [VERSION_FILE, DATA_FILE] {
        let packed = File::open(fixture.join(format!("{name}.gz"))).unwrap();
        io::copy(&mut GzDecoder::new(packed), &mut File::create(folder.join(name)).unwrap())
            .unwrap();
    }
}

fn pack(folder: &Path, fixture: &Path) {
    fs::create_dir_all(fixture).unwrap();
    for name in [VERSION_FILE, DATA_FILE] {
        let plain = File::open(folder.join(name)).unwrap();
        let mut packed = File::create_new(fixture.join(format!("{name}.gz"))).unwrap();
        io::copy(&mut GzEncoder::new(plain, Compression::best()), &mut packed).unwrap();
    }
}

#[test]
fn folders_of_every_format_open_and_carry_on() {
    (1..=FORMAT_VERSION).for_each(|version| check(&fixture(version)));
}

/// The first run with a new format keeps what it wrote, as that format's fixture.
#[test]
fn a_folder_written_now_holds_what_the_fixtures_do() {
    let (kept, scratch) = (fixture(FORMAT_VERSION), tempdir().unwrap());
    let place = if kept.exists() { scratch.path() } else { &kept };
    write_fixture(place);
    check(place);
}

fn check(fixture: &Path) {
    let (primary_folder, mirror_folder) = (tempdir().unwrap(), tempdir().unwrap());
    unpack(&fixture.join("primary"), primary_folder.path());
    unpack(&fixture.join("mirror"), mirror_folder.path());
    let primary = Storage::open(primary_folder.path(), &Options::default()).unwrap();
    let mirror = Storage::open(mirror_folder.path(), &as_mirror()).unwrap();

    let expected = Records::from([
        ("bytes".into(), (0..=255).collect()),
        ("empty".into(), Vec::new()),
        ("plant/größe".into(), "42".into()),
    ]);
    assert_eq!(records(&primary), expected);
    assert_eq!(write(&primary, put("new", "")), Ok(11));

    let updates = catch_up(&mirror, &primary, 1);
    assert!(!updates.iter().any(Update::starts_copy));
    assert_eq!(mirror.users().unwrap().len(), 3);
    for (name, role) in [("r", Role::Reader), ("w", Role::Writer), ("admin", Role::Admin)] {
        assert_eq!(mirror.role(&mirror.log_in(name, "fixture").unwrap()), Ok(role));
    }
}

/// Leaves the mirror in the middle of a copy, and every kind of change in the log ahead of it.
fn write_fixture(fixture: &Path) {
    let (primary_folder, mirror_folder) = (tempdir().unwrap(), tempdir().unwrap());
    let primary = Storage::open(primary_folder.path(), &Options::default()).unwrap();
    let mirror = Storage::open(mirror_folder.path(), &as_mirror()).unwrap();
    let bytes = put("bytes", Vec::from_iter(0..=255));
    write_all(&primary, [add_user_with("admin", Role::Admin, "fixture"), bytes, put("gone", "")]);
    pull(&mirror, &primary, 1);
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
    drop((primary, mirror));
    pack(primary_folder.path(), &fixture.join("primary"));
    pack(mirror_folder.path(), &fixture.join("mirror"));
}
