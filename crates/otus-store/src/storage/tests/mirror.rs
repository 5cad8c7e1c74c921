use super::*;
use crate::limits::{MAX_BATCH_BYTES, MAX_BATCH_EDITS, MAX_NAME_BYTES, MAX_USERS};
use crate::storage::{MAX_UPDATE_BYTES, UPDATE_BYTES, schema::encode};
use fastrand::Rng;

fn mirror() -> Storage {
    Disk::default().open(&as_mirror())
}

fn copies(updates: &[Update]) -> usize {
    updates.iter().filter(|update| update.starts_copy()).count()
}

#[test]
fn a_mirror_copies_once_and_then_follows_the_log() {
    let (primary, mirror) = (primary(), mirror());
    assert_eq!(copies(&catch_up(&mirror, &primary, 1)), 1);
    write_all(&primary, [put("a", "1"), add_user_with("ops", Role::Admin, "secret"), delete("a")]);

    let updates = catch_up(&mirror, &primary, 1);
    assert_eq!((updates.len(), copies(&updates), updates[0].primary_sequence()), (3, 0, 3));
    assert_eq!(mirror.role(&mirror.log_in("ops", "secret").unwrap()), Ok(Role::Admin));
    assert_eq!(mirror.status().id, primary.status().id);
}

#[test]
fn a_mirror_answers_nothing_until_its_first_copy_is_whole() {
    let (primary, disk) = (primary(), Disk::default());
    write_all(&primary, [put("a", "1"), put("b", "2"), put("c", "3"), add_user("u", Role::Admin)]);
    pull(&disk.open(&as_mirror()), &primary, 1);

    let mirror = disk.after_power_cut().open(&as_mirror());
    assert!(mirror.status().copying);
    assert_eq!(mirror.get("a"), Err(Error::NotReady));
    assert_eq!(mirror.list(&ListRequest::new("")), Err(Error::NotReady));
    assert_eq!(mirror.log_in("u", "secret").unwrap_err(), Error::NotReady);

    let rest = catch_up(&mirror, &primary, 1);
    assert_eq!((rest.len(), copies(&rest)), (2, 0), "the copy resumes where it stopped");
    assert!(!mirror.status().copying);
}

#[test]
fn a_mirror_copies_again_exactly_when_the_log_no_longer_reaches_it() {
    // The log has room for three of these writes.
    let primary = Disk::default().open(&short_log(3500));
    let mirror = mirror();
    catch_up(&mirror, &primary, 1);
    for (behind, expected) in [(3, 0), (4, 1)] {
        for n in 0..behind {
            write(&primary, put(&n.to_string(), vec![behind; 1000])).unwrap();
        }
        assert_eq!(copies(&catch_up(&mirror, &primary, 1)), expected);
    }
}

#[test]
fn a_copy_finishes_though_the_log_turns_over_many_times_during_it() {
    let primary = Disk::default().open(&short_log(400));
    write_all(&primary, (0..40).map(|n| put(&n.to_string(), [n; 100])));
    let mirror = mirror();
    assert!(pull(&mirror, &primary, 300).starts_copy());
    for n in 0..40 {
        write(&primary, put("0", [n; 100])).unwrap();
        assert!(!pull(&mirror, &primary, 300).starts_copy());
    }
    assert_eq!(records(&mirror), records(&primary));
}

#[test]
fn a_copy_ends_however_much_faster_than_the_mirror_the_writes_are() {
    // The log lasts for many updates, for a few, and for none.
    for (log_bytes, writes_per_update) in [(1 << 20, 3), (3000, 6), (0, 1)] {
        let primary = Disk::default().open(&short_log(log_bytes));
        write_all(&primary, (0..12).map(|n| put(&n.to_string(), [n; 100])));
        let (mirror, mut source) = (mirror(), CopySource::default());
        let (mut history, mut updates) = (BTreeMap::from([(12, records(&primary))]), Vec::new());
        while mirror.status().copying {
            assert!(updates.len() < 200, "the copy does not end with a log of {log_bytes}");
            let update = primary.next_update(&mirror.position(), 400, &mut source).unwrap();
            assert_eq!(update.primary_sequence(), primary.position().sequence());
            mirror.apply(&update).unwrap();
            updates.push(update);
            write_all(
                &primary,
                (0..writes_per_update).map(|n| put(&n.to_string(), [updates.len() as u8; 100])),
            );
            history.insert(primary.position().sequence(), records(&primary));
        }
        assert_eq!(records(&mirror), history[&mirror.position().sequence()]);
        assert!(copies(&updates) == 1 && !source.holds_snapshot());
    }
}

#[test]
fn a_mirror_refuses_a_primary_other_than_its_own() {
    let (own, other, mirror) = (primary(), primary(), mirror());
    write(&own, put("k", "own")).unwrap();
    let foreign = other.update_for(&mirror.position(), 1).unwrap();
    catch_up(&mirror, &own, 1);

    let id = |storage: &Storage| storage.status().id.unwrap().to_string();
    let wrong = Error::WrongPrimary { expected: id(&own), found: id(&other) };
    assert_eq!(other.update_for(&mirror.position(), 1).unwrap_err(), wrong);
    assert_eq!(mirror.apply(&foreign), Err(wrong));
    assert_eq!(mirror.get("k").unwrap(), b"own");
}

#[test]
fn a_primary_restored_from_a_backup_is_noticed_even_after_it_overtakes_the_mirror() {
    let (disk, mirror) = (Disk::default(), mirror());
    let primary = disk.open(&Options::default());
    write(&primary, put("k", "backed up")).unwrap();
    let restored = disk.after_power_cut().open(&Options::default());
    write(&primary, put("k", "only on the mirror")).unwrap();
    catch_up(&mirror, &primary, 1);

    for _ in 0..3 {
        assert_eq!(restored.update_for(&mirror.position(), 1).unwrap_err(), Error::Diverged);
        write(&restored, put("k", "another history")).unwrap();
    }
}

#[test]
fn updates_go_one_way_and_apply_once() {
    let (primary, mirror) = (primary(), mirror());
    let update = pull(&mirror, &primary, 1);
    assert_eq!(mirror.apply(&update), Err(Error::OutOfOrder));
    assert_eq!(primary.apply(&update), Err(Error::FolderOfPrimary));
    assert_eq!(write(&mirror, put("k", "v")), Err(Error::ReadOnly));
    assert_eq!(mirror.update_for(&primary.position(), 1).unwrap_err(), Error::ReadOnly);
}

#[test]
fn the_largest_update_is_within_its_stated_size() {
    let (primary, mirror) = (primary(), mirror());
    let users = (0..MAX_USERS).map(|n| add_user(&format!("{n:0MAX_NAME_BYTES$}"), Role::Reader));
    write_all(&primary, users.chain([put("a", ""), put("b", "")]));
    pull(&mirror, &primary, 1);
    let edit = put_edit("a", vec![0; MAX_BATCH_BYTES / MAX_BATCH_EDITS - 1]);
    let batch = Write::Batch(vec![edit; MAX_BATCH_EDITS]);
    write_all(&primary, [put("a", vec![0; UPDATE_BYTES - 100]), batch.clone(), batch]);

    let size = encode(&primary.update_for(&mirror.position(), usize::MAX).unwrap()).len();
    assert!((MAX_BATCH_BYTES + UPDATE_BYTES..=MAX_UPDATE_BYTES).contains(&size), "{size}");
}

fn random_write(rng: &mut Rng) -> Write {
    let [key, other] = [(); 2].map(|()| rng.u8(..12).to_string());
    let value = vec![rng.u8(..); rng.usize(..60)];
    match rng.u8(..8) {
        0 => add_user(&key, Role::Reader),
        1 => Write::RemoveUser { name: key },
        2 | 3 => delete(&key),
        4 => Write::Batch(vec![put_edit(&key, value), Edit::Delete { key: other }]),
        _ => put(&key, value),
    }
}

#[test]
fn through_writes_lag_and_power_cuts_a_mirror_shows_only_what_its_primary_once_did() {
    let options = short_log(400);
    let contents = |storage: &Storage| (records(storage), storage.users().unwrap());
    let mut copies = 0;
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (mut primary_disk, mut mirror_disk) = (Disk::default(), Disk::default());
        let mut primary = primary_disk.open(&options);
        let mut mirror = mirror_disk.open(&as_mirror());
        let mut history = BTreeMap::from([(0, contents(&primary))]);
        let mut served = None;

        for _ in 0..120 {
            match rng.u8(..20) {
                0 => {
                    primary_disk = primary_disk.after_power_cut();
                    primary = primary_disk.open(&options);
                }
                1 => {
                    mirror_disk = mirror_disk.after_power_cut();
                    mirror = mirror_disk.open(&as_mirror());
                }
                2..8 => {
                    for _ in 0..rng.u8(1..5) {
                        if let Ok(sequence) = write(&primary, random_write(&mut rng)) {
                            history.insert(sequence, contents(&primary));
                        }
                    }
                }
                _ => copies += usize::from(pull(&mirror, &primary, rng.usize(..250)).starts_copy()),
            }
            let status = mirror.status();
            if !status.copying {
                served = Some(status.sequence);
            }
            match served {
                Some(sequence) => assert_eq!(contents(&mirror), history[&sequence], "seed {seed}"),
                None => assert_eq!(mirror.users(), Err(Error::NotReady), "seed {seed}"),
            }
        }
        catch_up(&mirror, &primary, 100);
    }
    assert!(copies > 12, "only {copies} copies: the mirrors hardly fell behind");
}
