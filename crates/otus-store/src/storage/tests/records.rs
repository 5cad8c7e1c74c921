use super::*;
use crate::limits::{MAX_BATCH_BYTES, MAX_BATCH_EDITS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use std::thread;

#[test]
fn a_record_is_put_replaced_and_deleted() {
    let storage = primary();
    assert_eq!(write(&storage, put("k", "old")), Ok(1));
    assert_eq!(storage.get("k").unwrap(), b"old");
    assert_eq!(write(&storage, put("k", "")), Ok(2));
    assert_eq!(storage.get("k").unwrap(), b"");
    assert_eq!(write(&storage, delete("k")), Ok(3));
    assert_eq!(storage.get("k"), Err(Error::NotFound("k".into())));
}

#[test]
fn an_error_shows_its_key_escaped() {
    let error = primary().get("a\n\x1b[2J").unwrap_err();
    assert_eq!(error.to_string(), r#"no record has the key "a\n\u{1b}[2J""#);
}

#[test]
fn each_write_of_a_group_gets_its_own_result_and_sees_those_before_it() {
    let storage = primary();
    let group = vec![put("a", "1"), put("", "2"), delete("a"), delete("a"), put("b", "3")];
    let missing = Err(Error::NotFound("a".into()));
    assert_eq!(storage.commit(group), [Ok(1), Err(Error::EmptyKey), Ok(2), missing, Ok(3)]);
    assert_eq!(records(&storage), Records::from([("b".into(), "3".into())]));
}

#[test]
fn a_group_syncs_once_and_not_at_all_if_nothing_changes() {
    let disk = Disk::default();
    let storage = disk.open(&Options::default());
    let before = disk.platter().syncs;
    write_all(&storage, (0..50).map(|n| put(&n.to_string(), "v")));
    assert_eq!(disk.platter().syncs, before + 1);
    write(&storage, delete("missing")).unwrap_err();
    assert_eq!(storage.commit([]), []);
    assert_eq!(disk.platter().syncs, before + 1);
}

#[test]
fn a_batch_applies_in_order_and_may_delete_what_is_missing() {
    let storage = primary();
    let remove = |key: &str| Edit::Delete { key: key.into() };
    let edits = vec![put_edit("a", "1"), remove("a"), remove("none"), put_edit("b", "2")];
    assert_eq!(write(&storage, Write::Batch(edits)), Ok(1));
    assert_eq!(records(&storage), Records::from([("b".into(), "2".into())]));
}

#[test]
fn input_at_the_limits_is_stored() {
    let storage = primary();
    let (key, value) = ("é".repeat(MAX_KEY_BYTES / 2), vec![7; MAX_VALUE_BYTES]);
    let many = Write::Batch(vec![Edit::Delete { key: "none".into() }; MAX_BATCH_EDITS]);
    write_all(&storage, [put(&key, value.clone()), many]);
    assert!(storage.get(&key).unwrap() == value);
}

#[test]
fn input_past_a_limit_is_refused_whole_and_the_limit_named() {
    let storage = primary();
    let long_key = "k".repeat(MAX_KEY_BYTES + 1);
    let key_error = "too many bytes in the key: 1025, where the limit is 1024";
    let cases = [
        (put(&long_key, ""), key_error),
        (delete(&long_key), key_error),
        (Write::Batch(vec![put_edit("fine", ""), put_edit(&long_key, "")]), key_error),
        (
            put("k", vec![0; MAX_VALUE_BYTES + 1]),
            "too many bytes in the value: 4194305, where the limit is 4194304",
        ),
        (
            Write::Batch(vec![put_edit("k", ""); MAX_BATCH_EDITS + 1]),
            "too many edits in the batch: 10001, where the limit is 10000",
        ),
        (
            Write::Batch(vec![put_edit("k", vec![0; MAX_BATCH_BYTES / 2]); 2]),
            "too many bytes in the batch: 8388610, where the limit is 8388608",
        ),
    ];
    for (refused, message) in cases {
        assert_eq!(write(&storage, refused).unwrap_err().to_string(), message);
    }
    assert_eq!(storage.get(&long_key).unwrap_err().to_string(), key_error);
    assert_eq!(records(&storage), Records::new());
    assert_eq!(storage.position().sequence(), 0);
}

#[test]
fn writers_on_many_threads_each_read_their_own_writes() {
    let storage = &primary();
    thread::scope(|threads| {
        for key in ["a", "b", "c", "d"] {
            threads.spawn(move || {
                for n in 0..25 {
                    write(storage, put(key, [n])).unwrap();
                    assert_eq!(storage.get(key).unwrap(), [n]);
                }
            });
        }
    });
    assert_eq!(storage.position().sequence(), 100);
}

#[test]
fn a_get_does_not_wait_for_a_transaction() {
    let storage = primary();
    write(&storage, put("k", "v")).unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let seen = thread::scope(|threads| {
        storage.engine.write(|_, _| {
            threads.spawn(|| sender.send(storage.get("k")));
            Ok(receiver.recv_timeout(std::time::Duration::from_secs(30)))
        })
    });
    assert_eq!(seen.unwrap(), Ok(Ok(b"v".to_vec())));
}

#[test]
fn rewriting_a_record_grows_neither_the_log_nor_the_folder() {
    let disk = Disk::default();
    let storage = disk.open(&short_log(50_000));
    for _ in 0..200 {
        write(&storage, put("k", vec![1; 10_000])).unwrap();
    }
    assert!((40_000..=50_000).contains(&storage.status().log_bytes));
    assert!(disk.files().values().map(Vec::len).sum::<usize>() < 200 * 10_000 / 2);
}
