use super::*;

const DISK_BYTES: usize = 3 << 20;

/// Puts records of each size in turn until one is refused, and returns their keys.
fn fill(storage: &Storage, prefix: &str, sizes: &[(usize, usize)]) -> Vec<String> {
    let mut keys = Vec::new();
    for &(size, per_batch) in sizes {
        let refusal = (0..10_000).find_map(|_| {
            let batch =
                Vec::from_iter((0..per_batch).map(|n| format!("{prefix}{:06}", keys.len() + n)));
            let edits = batch.iter().map(|key| put_edit(key, vec![7; size])).collect();
            write(storage, Write::Batch(edits)).map(|_| keys.extend(batch)).err()
        });
        assert!(matches!(refusal, Some(Error::DiskFull(_))), "{refusal:?}");
    }
    keys
}

#[test]
fn deletes_go_on_when_not_even_a_small_put_fits_and_the_room_comes_back() {
    for (size, per_batch) in [(50_000, 1), (900, 50)] {
        for disk in [Disk::of_size(DISK_BYTES), Disk::with_file_limit(DISK_BYTES)] {
            let mut storage = disk.open(&Options::default());
            for round in ["a", "b"] {
                let keys = fill(&storage, round, &[(size, per_batch), (size, 1), (900, 1)]);
                assert!(keys.len() * size > DISK_BYTES / 8, "{round}: only {} fit", keys.len());
                assert!(storage.status().is_disk_full);
                if round == "b" {
                    drop(storage);
                    storage = disk.open(&Options::default());
                }
                let (singly, together) = keys.split_at(10);
                for key in singly {
                    write(&storage, delete(key)).unwrap();
                }
                for keys in together.chunks(200) {
                    let edits = keys.iter().map(|key| Edit::Delete { key: key.clone() });
                    write(&storage, Write::Batch(edits.collect())).unwrap();
                }
                assert_eq!(storage.status().records, 0);
            }
        }
    }
}

#[test]
fn deletes_that_touch_every_page_go_on_while_the_disk_is_full() {
    const TAGS: usize = 300;
    let disk = Disk::of_size(4 * DISK_BYTES);
    let storage = disk.open(&Options::default());
    let keys = |time: usize| (0..TAGS).map(move |tag| format!("plant/{tag:04}/{time:06}"));
    let store = |time| Write::Batch(keys(time).map(|key| put_edit(&key, vec![7; 64])).collect());
    let times = (0..).take_while(|&time| write(&storage, store(time)).is_ok()).count();
    assert!(storage.status().is_disk_full);
    for time in 0..times {
        write(&storage, Write::Batch(keys(time).map(|key| Edit::Delete { key }).collect()))
            .unwrap();
        if time == times / 5 {
            storage.compact(u64::MAX).unwrap();
        }
    }
    assert_eq!(storage.status().records, 0);
}

#[test]
fn making_holes_of_the_free_pages_gives_their_room_back_and_loses_nothing() {
    let disk = Disk::of_size(10 * DISK_BYTES);
    let storage = disk.open(&short_log(0));
    // Some values take several pages.
    let value = |n: usize| vec![n as u8; if n.is_multiple_of(50) { 70_000 } else { 900 }];
    write_all(&storage, (0..3000).map(|n| put(&format!("{n:04}"), value(n))));
    storage.checkpoint().unwrap();
    write_all(&storage, (0..3000).filter(|n| n % 200 < 150).map(|n| delete(&format!("{n:04}"))));
    storage.checkpoint().unwrap();
    let expected = records(&storage);

    disk.set_free_bytes(0);
    assert!(storage.engine.discard_free_pages().unwrap());
    assert!(records(&storage) == expected);
    assert!(records(&disk.after_power_cut().open(&Options::default())) == expected);
    write(&storage, put("large", vec![0; 500_000])).unwrap();
    assert!(!storage.status().has_damage);
}

#[test]
fn deletes_go_ahead_of_the_puts_in_their_group_when_another_program_fills_the_disk() {
    let disk = Disk::of_size(DISK_BYTES);
    let storage = disk.open(&Options::default());
    write_all(&storage, [put("a", "1"), put("b", "2")]);
    disk.set_free_bytes(0);
    let results = storage.commit(vec![delete("a"), put("large", vec![0; 900_000]), delete("b")]);
    assert!(matches!(results[..], [Ok(3), Err(Error::DiskFull(_)), Ok(4)]), "{results:?}");

    storage.probe();
    assert!(storage.status().is_disk_full);
    disk.set_free_bytes(DISK_BYTES);
    storage.probe();
    assert!(!storage.status().is_disk_full);
}

#[test]
fn a_compaction_gives_back_the_space_of_deleted_records_and_keeps_what_a_mirror_needs() {
    let (primary, mirror) = (primary(), Disk::default().open(&as_mirror()));
    write_all(&primary, (0..100).map(|n| put(&n.to_string(), vec![n; 60_000])));
    primary.checkpoint().unwrap();
    catch_up(&mirror, &primary, usize::MAX);
    write_all(&primary, (0..30).map(|n| put("0", vec![n; 60_000])));
    write_all(&primary, (1..95).map(|n| delete(&n.to_string())));
    let expected = records(&primary);

    let (before, after) = primary.compact(mirror.position().sequence()).unwrap();
    assert!(after < before && after < 1 << 20, "{before} to {after}");
    assert!(!catch_up(&mirror, &primary, usize::MAX).iter().any(Update::starts_copy));
    for storage in [primary, mirror] {
        let (_, after) = storage.compact(u64::MAX).unwrap();
        assert!(after + storage.status().log_bytes < 2 << 20, "{after}");
        assert!(records(&storage) == expected);
    }
}

#[test]
fn a_compaction_that_fails_at_any_step_loses_nothing() {
    let template = Disk::default();
    let storage = template.open(&short_log(0));
    write_all(&storage, (0..40).map(|n| put(&n.to_string(), vec![n; 3000])));
    write_all(&storage, (0..30).map(|n| delete(&n.to_string())));
    let expected = records(&storage);
    for steps in (0..1000).step_by(3) {
        let disk = template.after_power_cut();
        let storage = disk.open(&Options::default());
        disk.platter().steps_left = Some(steps);
        let outcome = storage.compact(u64::MAX);
        assert!(records(&storage) == expected, "step {steps}");
        assert!(records(&disk.after_power_cut().open(&Options::default())) == expected);
        disk.platter().steps_left = None;
        assert_eq!(write(&storage, put("k", "v")), Ok(71));
        if outcome.is_ok() {
            return assert!(steps > 10, "the faults did not reach the compaction");
        }
    }
    panic!("the compaction never succeeded");
}

#[test]
fn a_few_deletes_let_a_full_disk_take_puts_again_and_a_compaction_needs_no_room() {
    let disk = Disk::of_size(DISK_BYTES);
    let storage = disk.open(&Options::default());
    let keys = fill(&storage, "a", &[(100, 500), (100, 20)]);
    // A refusal that can gain nothing costs nothing.
    let syncs = disk.platter().syncs;
    write(&storage, put("large", vec![0; 500_000])).unwrap_err();
    assert_eq!(disk.platter().syncs, syncs);

    let (old, kept) = keys.split_at(keys.len() / 4);
    let edits = old.iter().map(|key| Edit::Delete { key: key.clone() });
    write(&storage, Write::Batch(edits.collect())).unwrap();
    storage.compact(u64::MAX).unwrap();
    write(&storage, put("b", vec![0; 20_000])).unwrap();
    let restarted = disk.after_power_cut().open(&Options::default());
    assert!(records(&restarted).into_keys().eq(kept.iter().cloned().chain(["b".into()])));
}

#[test]
fn the_tree_takes_what_was_acknowledged_even_after_another_program_has_filled_the_disk() {
    let disk = Disk::of_size(20 * DISK_BYTES);
    let storage = disk.open(&Options::default());
    write_all(&storage, (0..3000).map(|n| put(&format!("{n:04}"), [7; 1000])));
    disk.set_free_bytes(0);
    storage.checkpoint().unwrap();
    assert_eq!(storage.engine.backlog(), 0);
    storage.compact(u64::MAX).unwrap();
    assert!(storage.status().log_bytes < 1000);
    assert_eq!(records(&disk.after_power_cut().open(&Options::default())).len(), 3000);
}
