use super::*;
use crate::storage::folder::{
    CHECKSUM_FILE, DATA_FILE, FORMAT_VERSION, RESERVE_FILE, VERSION_FILE,
};
use std::{fs, path::Path};
use tempfile::{TempDir, tempdir};

const FIRST_SEGMENT: &str = "log-00000000000000000001";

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
    let status = storage.status();
    drop(storage);

    let storage = open(folder.path()).unwrap();
    assert_eq!(storage.status(), status);
    assert_eq!(storage.get("../k").unwrap(), b"v");
    assert_ne!(primary().status().id, status.id);
}

#[test]
fn a_first_start_goes_on_after_a_power_cut_that_left_zeros_for_the_version() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("data.new"), []).unwrap();
    fs::write(folder.path().join(VERSION_FILE), [0; 2]).unwrap();
    assert_eq!(write(&open(folder.path()).unwrap(), put("k", "v")), Ok(1));
    assert_eq!(open(folder.path()).unwrap().get("k").unwrap(), b"v");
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
    let cases: [(&str, Damage); 8] = [
        (VERSION_FILE, Vec::clear),
        (VERSION_FILE, |bytes| bytes.fill(0xff)),
        (DATA_FILE, Vec::clear),
        (DATA_FILE, |bytes| bytes.fill(b'x')),
        (DATA_FILE, |bytes| bytes.truncate(5000)),
        (CHECKSUM_FILE, Vec::clear),
        (FIRST_SEGMENT, Vec::clear),
        (FIRST_SEGMENT, |bytes| bytes.fill(0)),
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
fn a_folder_that_has_lost_its_data_file_is_refused() {
    // A folder of the first release has only the version file to show that it was used.
    for also_lost in
        [&[][..], &[CHECKSUM_FILE, FIRST_SEGMENT, RESERVE_FILE], &[VERSION_FILE, RESERVE_FILE]]
    {
        let folder = used_folder();
        for name in also_lost.iter().chain(&[DATA_FILE]) {
            fs::remove_file(folder.path().join(name)).unwrap();
        }
        for _ in 0..2 {
            let error = open(folder.path()).unwrap_err().to_string();
            assert!(error.contains("data.redb is missing"), "{also_lost:?}: {error}");
        }
    }
}

#[test]
fn a_first_start_that_was_cut_short_is_finished_by_the_next() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(VERSION_FILE), FORMAT_VERSION.to_string()).unwrap();
    fs::write(folder.path().join("data.new"), "half a database").unwrap();
    assert_eq!(write(&open(folder.path()).unwrap(), put("k", "v")), Ok(1));
    assert_eq!(
        Vec::from_iter(files(folder.path()).keys()),
        [CHECKSUM_FILE, DATA_FILE, VERSION_FILE, FIRST_SEGMENT, RESERVE_FILE]
    );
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
    assert_eq!(
        [".", DATA_FILE, VERSION_FILE, FIRST_SEGMENT].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
}
