//! Damage to the log and to the tree, which must never pass unnoticed, nor be taken for a crash.

use super::disk::FOLDER;
use super::*;
use crate::storage::folder::{CHECKSUM_FILE, DATA_FILE};
use crate::storage::offline::verify_with;
use std::path::Path;

const FIRST_SEGMENT: &str = "log-00000000000000000001";

fn lean() -> Options {
    Options { reserve_bytes: 0, ..Options::default() }
}

fn verify(disk: &Disk, accepts_loss: bool) -> Result<u64, Error> {
    verify_with(Path::new(FOLDER), &disk.options(&Options { accepts_loss, ..lean() }))
}

fn flip(text: &'static str) -> impl Fn(&mut Vec<u8>) {
    move |bytes| {
        let at = bytes.windows(text.len()).position(|window| window == text.as_bytes());
        bytes[at.unwrap()] ^= 1;
    }
}

/// The files of a server that was killed with three commits in its log alone.
fn killed() -> Records {
    let disk = Disk::default();
    let storage = disk.open(&short_log(1 << 14));
    for key in ["first", "second", "last"] {
        write(&storage, put(key, "")).unwrap();
    }
    disk.files()
}

#[test]
fn damage_to_any_byte_of_a_logged_write_stops_the_start_and_leaves_the_files_alone() {
    let sound = killed();
    let end = sound[FIRST_SEGMENT].windows(4).position(|window| window == b"last").unwrap() + 6;
    for at in 0..end + 20 {
        let mut files = sound.clone();
        files.get_mut(FIRST_SEGMENT).unwrap()[at] ^= 1 << (at % 8);
        let disk = Disk::holding(files.clone());
        match disk.try_open(&lean()) {
            Ok(storage) => assert!(at >= end && records(&storage).len() == 3, "byte {at}"),
            Err(error) => {
                assert!(at < end && matches!(error, Error::Damaged(_)) && disk.files() == files)
            }
        }
    }
}

#[test]
fn an_operator_can_accept_the_loss_of_the_writes_from_a_damaged_one_on() {
    let disk = Disk::holding(killed());
    let mirror = Disk::default().open(&as_mirror());
    catch_up(&mirror, &Disk::holding(disk.files()).open(&lean()), 1);
    disk.damage(FIRST_SEGMENT, flip("second"));
    let error = verify(&disk, false).unwrap_err().to_string();
    assert!(error.contains("after write 1") && error.contains("--accept-loss"), "{error}");
    assert_eq!(verify(&disk, true), Ok(1));

    let storage = disk.after_power_cut().open(&lean());
    write_all(&storage, [put("a", ""), put("b", "")]);
    assert_eq!(Vec::from_iter(records(&storage).into_keys()), ["a", "b", "first"]);
    assert_eq!(storage.update_for(&mirror.position(), 1).unwrap_err(), Error::Diverged);
    assert_eq!(storage.start_watch("", Some(3), None), Err(Error::AmbiguousWrite(3)));
}

#[test]
fn an_append_that_is_torn_anywhere_leaves_its_first_writes_or_none() {
    let disk = Disk::default();
    let storage = disk.open(&lean());
    write(&storage, put("0", "")).unwrap();
    let before = disk.files();
    write_all(&storage, (1..4).map(|n| put(&n.to_string(), vec![n; 40_000])));
    // As of its sync, and so without the mark that vouches for it.
    let appended = disk.after_power_cut().files().remove(FIRST_SEGMENT).unwrap();
    for (lost, kept) in [(0, 1), (20_000, 1), (60_000, 2), (119_000, 3), (200_000, 4)] {
        let (mut files, mut torn) = (before.clone(), appended.clone());
        let sector = lost / 512 * 512..lost / 512 * 512 + 512;
        torn[sector.clone()].copy_from_slice(&before[FIRST_SEGMENT][sector]);
        files.insert(FIRST_SEGMENT.into(), torn);
        let disk = Disk::holding(files);
        let storage = disk.open(&lean());
        assert_eq!(write(&storage, put("new", vec![9; 40_000])), Ok(kept + 1));
        assert_eq!(disk.after_power_cut().open(&lean()).status().records, kept + 1);
    }
}

#[test]
fn a_segment_that_is_needed_and_missing_stops_the_start() {
    let disk = Disk::default();
    let storage = disk.open(&short_log(1 << 16));
    for key in ["a", "b"] {
        storage.commit([put(key, [0; 9000])]).remove(0).unwrap();
    }
    storage.commit([put("c", "")]).remove(0).unwrap();
    let segments = Vec::from_iter(disk.files().into_keys().filter(|name| name.starts_with("log-")));
    assert_eq!(segments.len(), 3);
    for lost in segments.chunks(1).chain([&segments[..]]) {
        let mut files = disk.files();
        files.retain(|name, _| !lost.contains(name));
        let disk = Disk::holding(files);
        assert!(matches!(disk.try_open(&lean()), Err(Error::Damaged(_))), "{lost:?}");
        let kept = segments.iter().position(|name| *name == lost[0]).unwrap() as u64;
        assert_eq!(verify(&disk, true), Ok(kept));
        assert_eq!(write(&disk.open(&lean()), put("k", "")), Ok(kept + 1));
    }
}

#[test]
fn damage_to_writes_that_the_tree_has_costs_only_a_full_copy_and_a_watch() {
    let (disk, mirror) = (Disk::default(), Disk::default().open(&as_mirror()));
    let storage = disk.open(&lean());
    catch_up(&mirror, &storage, 1);
    write(&storage, put("old", "")).unwrap();
    storage.checkpoint().unwrap();
    write(&storage, put("new", "")).unwrap();
    let disk = Disk::holding(disk.files());
    disk.damage(FIRST_SEGMENT, flip("old"));

    assert!(matches!(verify(&Disk::holding(disk.files()), false), Err(Error::Damaged(_))));
    let storage = disk.open(&lean());
    assert!(matches!(storage.watch_page("", 0), Err(Error::Damaged(_))));
    assert!(catch_up(&mirror, &storage, 1)[0].starts_copy());
    assert_eq!(records(&mirror).len(), 2);
}

#[test]
fn a_damaged_page_is_an_error_for_a_read_and_for_verify() {
    let disk = Disk::default();
    let storage = disk.open(&uncached());
    write_all(
        &storage,
        (0..9).map(|n| put(&n.to_string(), [0; 3000])).chain([put("k", "precious")]),
    );
    storage.checkpoint().unwrap();
    disk.damage(DATA_FILE, flip("precious"));
    assert!(matches!(storage.get("k"), Err(Error::Damaged(_))) && storage.status().has_damage);
    let files = disk.files();
    let copy = Disk::holding(files.clone());
    assert!(matches!(verify(&copy, true), Err(Error::Damaged(_))) && copy.files() == files);
}

#[test]
fn verify_makes_lost_checksums_afresh() {
    let disk = Disk::holding(killed());
    disk.damage(CHECKSUM_FILE, Vec::clear);
    assert!(disk.try_open(&lean()).unwrap_err().to_string().contains("run `verify`"));
    assert_eq!(verify(&disk, false), Ok(3));
    assert_eq!(records(&disk.open(&lean())).len(), 3);
}

#[test]
fn damage_to_any_byte_of_the_header_of_the_tree_stops_the_start() {
    let sound = killed();
    for at in 0..512 {
        let mut files = sound.clone();
        files.get_mut(DATA_FILE).unwrap()[at] ^= 1;
        let refusal = Disk::holding(files).try_open(&lean()).err();
        assert!(matches!(refusal, Some(Error::Damaged(_))), "byte {at}: {refusal:?}");
    }
}
