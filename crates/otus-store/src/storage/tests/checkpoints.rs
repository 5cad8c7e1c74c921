//! The tree and the writes that it has yet to take, which readers must see as one.

use super::*;
use crate::{KeyRange, ScanRequest};
use fastrand::Rng;
use std::thread;

fn scan(storage: &Storage, range: KeyRange, reverse: bool) -> Vec<(String, Vec<u8>)> {
    let page = storage.scan(&ScanRequest::new(range).reverse(reverse)).unwrap();
    page.records.into_iter().map(|record| (record.key, record.value)).collect()
}

#[test]
fn reads_and_the_count_of_records_are_the_same_wherever_checkpoints_and_power_cuts_fall() {
    let (mut rng, mut disk, mut model) = (Rng::with_seed(1), Disk::default(), Records::new());
    let options = short_log(4000);
    let mut storage = disk.open(&options);
    for round in 0..300 {
        let edits = Vec::from_iter((0..rng.usize(..5)).map(|_| match rng.u8(..30).to_string() {
            key if rng.bool() => Edit::Delete { key },
            key => put_edit(&key, vec![rng.u8(..); rng.usize(..9)]),
        }));
        for edit in edits.clone() {
            match edit {
                Edit::Put { key, value } => model.insert(key, value),
                Edit::Delete { key } => model.remove(&key),
            };
        }
        write(&storage, Write::Batch(edits)).unwrap();
        if rng.u8(..15) == 0 {
            disk = disk.after_power_cut();
            storage = disk.open(&options);
        }
        assert_eq!((&records(&storage), storage.status().records), (&model, model.len() as u64));
        let [from, to] = [(); 2].map(|()| rng.u8(..30).to_string());
        let mut expected = Vec::from_iter(model.clone());
        expected.retain(|(key, _)| (&from..&to).contains(&key));
        let range = KeyRange::new("").from(from).to(to);
        assert_eq!(scan(&storage, range.clone(), false), expected, "round {round}");
        expected.reverse();
        assert_eq!(scan(&storage, range, true), expected, "round {round}");
    }
}

#[test]
fn writes_and_reads_go_on_beside_checkpoints_and_each_read_shows_one_moment() {
    let disk = Disk::default();
    let storage = &disk.open(&short_log(20_000));
    // Each write moves a record on to the next key, and sets a second one to its number.
    let key = |number: u8| format!("at {number:03}");
    let check = |storage: &Storage| match &scan(storage, KeyRange::new(""), false)[..] {
        [] => 0,
        [(moved, _), (_, number)] if *moved == key(number[0]) => number[0],
        other => panic!("a read saw {other:?}"),
    };
    thread::scope(|threads| {
        let writer = threads.spawn(|| {
            for number in 1..=u8::MAX {
                let gone = Edit::Delete { key: key(number - 1) };
                let batch = vec![gone, put_edit(&key(number), ""), put_edit("number", [number])];
                storage.commit([Write::Batch(batch)]).remove(0).unwrap();
                assert_eq!(check(storage), number);
                thread::yield_now();
            }
        });
        while !writer.is_finished() {
            let before = check(storage);
            storage.checkpoint().unwrap();
            assert!(check(storage) >= before);
        }
    });
    assert_eq!(check(&disk.after_power_cut().open(&Options::default())), u8::MAX);
}

#[test]
fn a_write_does_not_wait_for_a_checkpoint_and_is_not_lost_to_it() {
    let disk = Disk::default();
    let storage = disk.open(&Options::default());
    write_all(&storage, [put("k", "old"), put("gone", "")]);
    let during = |_: &_, _: &mut _| Ok(storage.commit([put("k", "new"), delete("gone")]));
    assert_eq!(storage.engine.write(during).unwrap(), [Ok(3), Ok(4)]);
    storage.probe();
    for storage in [disk.after_power_cut().open(&Options::default()), storage] {
        assert_eq!(records(&storage), [("k".into(), "new".into())].into());
    }
}

#[test]
fn without_a_checkpointer_the_backlog_stays_bounded() {
    let storage = Disk::default().open(&short_log(40_000));
    for number in 0..200 {
        storage.commit([put(&number.to_string(), [0; 1000])]).remove(0).unwrap();
        assert!(storage.engine.backlog() < 22_000 && storage.status().log_bytes <= 40_000);
    }
}

#[test]
fn a_checkpoint_that_fails_at_any_step_loses_nothing() {
    let template = Disk::default();
    let storage = template.open(&Options::default());
    write_all(&storage, (0..20).map(|n| put(&n.to_string(), vec![n; 1000])));
    storage.checkpoint().unwrap();
    write_all(&storage, (10..30).map(|n| put(&n.to_string(), [n])).chain([delete("3")]));
    let expected = records(&storage);
    for steps in 0.. {
        let disk = template.after_power_cut();
        let storage = disk.open(&short_log(0));
        disk.platter().steps_left = Some(steps);
        let outcome = storage.checkpoint();
        let restarted = [disk.after_power_cut(), Disk::holding(disk.files())];
        disk.platter().steps_left = None;
        for storage in restarted.map(|disk| disk.open(&short_log(0))).into_iter().chain([storage]) {
            assert!(records(&storage) == expected, "step {steps}");
            assert_eq!(write(&storage, put("k", "v")), Ok(42));
        }
        if outcome.is_ok() {
            return assert!(steps > 10, "the faults did not reach the checkpoint");
        }
    }
}

#[test]
fn a_store_is_unhealthy_from_a_failed_checkpoint_until_one_succeeds() {
    let disk = Disk::default();
    let storage = disk.open(&Options::default());
    write(&storage, put("k", "v")).unwrap();
    disk.platter().sync_failures = [true].into();
    storage.checkpoint().unwrap_err();
    storage.probe();
    assert!(storage.status().has_failed && storage.is_checkpoint_due());
    storage.checkpoint().unwrap();
    assert!(!storage.status().has_failed && !storage.is_checkpoint_due());
}
