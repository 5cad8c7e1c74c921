use super::*;
use crate::storage::folder::{DATA_FILE, FORMAT_VERSION, VERSION_FILE};
use std::{fs, path::Path};
use tempfile::{TempDir, tempdir};

fn open(path: &Path) -> Result<Storage, Error> {
    Storage::open(path, &Options::default())
}

fn used_folder() -> TempDir {
    let folder = tempdir().unwrap();
    write(&open(folder.path()).unwrap(), put("k", "precious")).unwrap();
    folder
}

fn files(path: &Path) -> Records {
    let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
    entries.map(|e| (e.file_name().into_string().unwrap(), fs::read(e.path()).unwrap())).collect()
}

#[test]
fn records_and_identity_outlast_a_restart() {
    let folder = tempdir().unwrap();
    let storage = open(folder.path()).unwrap();
    write(&storage, put("../k", "v")).unwrap();
    let status = storage.status().unwrap();
    drop(storage);

    let storage = open(folder.path()).unwrap();
    assert_eq!(storage.status().unwrap(), status);
    assert_eq!(storage.get("../k").unwrap(), b"v");
    assert_ne!(primary().status().unwrap().id, status.id);
}

#[test]
fn a_folder_in_use_is_refused_and_its_server_undisturbed() {
    let folder = used_folder();
    let first = open(folder.path()).unwrap();
    assert_eq!(open(folder.path()).unwrap_err(), Error::FolderInUse);
    assert_eq!(open(folder.path()).unwrap_err(), Error::FolderInUse);
    assert_eq!(write(&first, put("k", "v")), Ok(2));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = used_folder();
    let (found, supported) = (FORMAT_VERSION + 1, FORMAT_VERSION);
    fs::write(folder.path().join(VERSION_FILE), format!("{found}\r\n")).unwrap();
    let before = files(folder.path());
    assert_eq!(open(folder.path()).unwrap_err(), Error::NewerFormat { found, supported });
    assert!(files(folder.path()) == before);
}

#[test]
fn damaged_files_are_reported_and_not_replaced() {
    type Damage = fn(&mut Vec<u8>);
    let flip_value: Damage = |bytes| {
        let value = bytes.windows(8).position(|window| window == b"precious").unwrap();
        bytes[value] ^= 1;
    };
    let cases: [(&str, Damage); 6] = [
        (VERSION_FILE, Vec::clear),
        (VERSION_FILE, |bytes| bytes.fill(0xff)),
        (DATA_FILE, Vec::clear),
        (DATA_FILE, |bytes| bytes.fill(b'x')),
        (DATA_FILE, |bytes| bytes.truncate(5000)),
        (DATA_FILE, flip_value),
    ];
    for (case, (name, damage)) in cases.into_iter().enumerate() {
        let folder = used_folder();
        let mut bytes = fs::read(folder.path().join(name)).unwrap();
        damage(&mut bytes);
        fs::write(folder.path().join(name), bytes).unwrap();
        let before = files(folder.path());
        let opened = open(folder.path());
        assert!(matches!(opened, Err(Error::Damaged(_))), "case {case}: {opened:?}");
        assert!(files(folder.path()) == before, "case {case}");
    }
}

#[test]
fn a_first_start_that_was_cut_short_is_finished_by_the_next() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(VERSION_FILE), FORMAT_VERSION.to_string()).unwrap();
    fs::write(folder.path().join("data.new"), "half a database").unwrap();
    assert_eq!(write(&open(folder.path()).unwrap(), put("k", "v")), Ok(1));
    assert_eq!(Vec::from_iter(files(folder.path()).keys()), [DATA_FILE, VERSION_FILE]);
}

#[test]
fn a_folder_stays_a_primary_or_a_mirror() {
    let folder = used_folder();
    assert_eq!(Storage::open(folder.path(), &as_mirror()).unwrap_err(), Error::FolderOfPrimary);
    assert_eq!(open(folder.path()).unwrap().get("k").unwrap(), b"precious");

    let folder = tempdir().unwrap();
    Storage::open(folder.path(), &as_mirror()).unwrap();
    assert_eq!(open(folder.path()).unwrap_err(), Error::FolderOfMirror);
}

#[cfg(unix)]
#[test]
fn a_new_folder_and_its_files_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempdir().unwrap();
    let folder = parent.path().join("new/data");
    open(&folder).unwrap();
    let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", DATA_FILE, VERSION_FILE].map(mode), [0o700, 0o600, 0o600]);
}
