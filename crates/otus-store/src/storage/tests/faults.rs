use super::*;
use std::thread;

#[test]
fn an_acknowledged_write_outlasts_a_power_cut() {
    let disk = Disk::default();
    let storage = disk.open(&Options::default());
    for n in 0..5 {
        write_all(&storage, [put("k", [n]), add_user(&format!("u{n}"), Role::Admin)]);
        let restarted = disk.after_power_cut().open(&Options::default());
        assert_eq!(restarted.get("k").unwrap(), [n]);
        assert_eq!(restarted.status(), storage.status());
        if n == 2 {
            storage.checkpoint().unwrap();
        }
    }
}

#[test]
fn a_full_disk_fails_writes_but_no_reads_until_there_is_room() {
    let disk = Disk::default();
    let storage = disk.open(&uncached());
    write_all(&storage, (0..20).map(|n| put(&n.to_string(), vec![n; 3000])));
    let (before, size) = (records(&storage), 2 << 20);
    disk.set_free_bytes(0);

    let large = || put("large", vec![1; size]);
    thread::scope(|threads| {
        let writer = threads.spawn(|| {
            for _ in 0..10 {
                let results = storage.commit(vec![put("small", ""), large()]);
                assert!(matches!(results[..], [Err(Error::DiskFull(_)), Err(Error::DiskFull(_))]));
            }
        });
        while !writer.is_finished() {
            assert!(records(&storage) == before);
        }
    });
    assert!(records(&storage) == before);

    disk.set_free_bytes(10 * size);
    assert_eq!(write(&storage, large()), Ok(21));
    assert_eq!(storage.get("large").unwrap().len(), size);
}

#[test]
fn a_disk_that_fails_at_any_step_of_a_commit_loses_nothing_and_recovers() {
    for steps in 0..100 {
        let disk = Disk::default();
        let storage = disk.open(&Options::default());
        write(&storage, put("old", "kept")).unwrap();
        disk.platter().steps_left = Some(steps);
        let batch = vec![put_edit("a", vec![1; 100_000]), put_edit("b", vec![2; 5000])];
        let Err(error) = write(&storage, Write::Batch(batch)) else {
            assert!(steps > 1, "the faults did not reach the commit");
            return;
        };
        assert!(matches!(error, Error::DiskFull(_)), "{error}");
        assert!(matches!(write(&storage, put("c", "")), Err(Error::DiskFull(_))));
        let restarted = disk.after_power_cut().open(&Options::default());
        disk.platter().steps_left = None;

        for storage in [storage, restarted] {
            assert_eq!(storage.get("old").unwrap(), b"kept");
            let applied = storage.get("a").is_ok();
            assert_eq!(storage.get("b").is_ok(), applied, "half a batch at step {steps}");
            assert_eq!(write(&storage, put("new", "")), Ok(2 + u64::from(applied)));
        }
    }
    panic!("the commit never succeeded");
}

#[test]
fn a_failed_read_is_reported_and_the_next_one_works() {
    let disk = Disk::default();
    let storage = disk.open(&uncached());
    write_all(&storage, (0..20).map(|n| put(&n.to_string(), vec![n; 3000])));
    storage.checkpoint().unwrap();
    disk.platter().fail_next_read = true;
    assert_eq!(storage.get("7"), Err(Error::Io("bad sector".into())));
    assert_eq!(storage.get("7").unwrap(), [7; 3000]);
    assert_eq!(write(&storage, put("k", "v")), Ok(21));
}

#[test]
fn a_mirror_that_fails_at_any_step_of_ending_a_copy_serves_the_old_data_or_the_new() {
    let primary = Disk::default().open(&short_log(0));
    let template = Disk::default();
    let mirror = template.open(&as_mirror());
    write_all(&primary, [put("old", "1"), add_user("old", Role::Reader)]);
    catch_up(&mirror, &primary, 1);
    let contents = |storage: &Storage| (records(storage), storage.users().unwrap());
    let old = contents(&primary);
    write_all(
        &primary,
        [delete("old"), put("a", "2"), put("b", "3"), add_user("new", Role::Admin)],
    );
    assert!(pull(&mirror, &primary, 1).starts_copy());
    let last_page = primary.update_for(&mirror.position(), 1).unwrap();

    for steps in 0..100 {
        let disk = template.after_power_cut();
        let mirror = disk.open(&as_mirror());
        disk.platter().steps_left = Some(steps);
        if mirror.apply(&last_page).is_ok() {
            assert_eq!(contents(&mirror), contents(&primary));
            assert!(steps > 3, "the faults did not reach the commit");
            return;
        }
        disk.platter().steps_left = None;
        mirror.probe();
        for mirror in [disk.after_power_cut().open(&as_mirror()), mirror] {
            assert!([&old, &contents(&primary)].contains(&&contents(&mirror)), "step {steps}");
            catch_up(&mirror, &primary, 1);
        }
    }
    panic!("the commit never succeeded");
}

#[test]
fn no_failed_sync_costs_an_acknowledged_write() {
    let cases = (0..8).flat_map(|sound| (1..4).map(move |failing| (sound, failing)));
    for ((sound, failing), restarts) in cases.flat_map(|case| [(case, false), (case, true)]) {
        let disk = Disk::default();
        let mut storage = disk.open(&Options::default());
        write_all(&storage, (0..50).map(|n| put(&format!("old{n:02}"), vec![n; 1000])));
        let mut expected = records(&storage);
        disk.platter().sync_failures = [vec![false; sound], vec![true; failing]].concat().into();
        for n in 0..8 {
            let (key, value) = (format!("new{n}"), vec![n; 20_000 >> n]);
            let is_written = write(&storage, put(&key, value.clone())).is_ok();
            if is_written {
                expected.insert(key, value);
            }
            let has_failed = !is_written || n % 2 == 1 && storage.checkpoint().is_err();
            if has_failed && restarts {
                // As a killed process does, it leaves the cache as it is.
                std::mem::forget(storage);
                disk.platter().sync_failures.clear();
                storage = disk.open(&Options::default());
            }
            assert!(records(&storage) == expected, "{sound} {failing} {restarts} {n}");
        }
        assert!((55..=58).contains(&expected.len()));
        assert!(records(&disk.after_power_cut().open(&Options::default())) == expected);
    }
}

#[test]
fn a_disk_that_takes_no_writes_is_still_read_even_after_a_restart_or_a_failed_read() {
    let disk = Disk::default();
    let mut storage = disk.open(&uncached());
    write_all(&storage, (0..20).map(|n| put(&n.to_string(), vec![n; 3000])));
    storage.checkpoint().unwrap();
    let before = records(&storage);
    disk.platter().steps_left = Some(0);
    for _ in 0..2 {
        assert!(matches!(write(&storage, put("k", "v")), Err(Error::DiskFull(_))));
        assert!(records(&storage) == before && storage.status().has_failed);
        disk.platter().fail_next_read = true;
        storage.get("7").unwrap_err();
        assert!(records(&storage) == before);
        drop(storage);
        storage = disk.open(&uncached());
    }
    disk.platter().steps_left = None;
    storage.probe();
    assert!(!storage.status().has_failed);
    assert_eq!(write(&storage, put("k", "v")), Ok(21));
}
