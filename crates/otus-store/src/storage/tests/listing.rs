use super::*;
use crate::Entry;
use crate::limits::{MAX_KEY_BYTES, MAX_PAGE_BYTES, MAX_PAGE_ENTRIES, MAX_VALUE_BYTES};
use std::collections::BTreeSet;

fn page_sizes(storage: &Storage, request: ListRequest) -> Vec<usize> {
    pages(storage, request).iter().map(Vec::len).collect()
}

#[test]
fn keys_below_the_next_slash_fold_into_a_folder() {
    let storage = primary();
    write_all(&storage, ["a", "a/", "a/b", "a/b/c", "a/b/d/e", "a/b0", "b"].map(|k| put(k, "xyz")));
    let record = |key: &str| Entry::Record { key: key.into(), size: 3 };
    assert_eq!(
        storage.list(&ListRequest::new("a/")).unwrap().entries,
        [record("a/"), record("a/b"), Entry::Folder { prefix: "a/b/".into() }, record("a/b0")]
    );
}

#[test]
fn pages_of_any_size_add_up_to_the_whole_listing() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |len: usize| -> String {
        (0..len).map(|_| rng.choice(['/', '/', '.', '0', '\0', 'é', char::MAX]).unwrap()).collect()
    };
    let keys: BTreeSet<String> = (0..300).map(|n| text(1 + n % 5)).collect();
    let storage = primary();
    write_all(&storage, keys.iter().map(|key| put(key, "")));

    for case in 0..120 {
        let (prefix, recursive, limit) = (text(case % 3), case % 4 == 0, case as u32 % 7);
        let name = |key: &String| match key[prefix.len()..].find('/') {
            Some(slash) if !recursive => key[..=prefix.len() + slash].to_owned(),
            _ => key.clone(),
        };
        let expected: BTreeSet<_> =
            keys.iter().filter(|k| k.starts_with(&prefix)).map(name).collect();
        let pages = pages(&storage, ListRequest { recursive, limit, ..ListRequest::new(&prefix) });
        assert!(pages.iter().all(|page| page.len() <= limit.max(1) as usize));
        assert_eq!(pages.concat(), Vec::from_iter(expected), "under {prefix:?}");
    }
}

#[test]
fn a_page_is_bounded_in_entries_and_in_bytes() {
    let storage = primary();
    write_all(&storage, (0..=MAX_PAGE_ENTRIES).map(|n| put(&format!("s{n}"), "")));
    let greedy = ListRequest { limit: u32::MAX, ..ListRequest::new("s") };
    assert_eq!(page_sizes(&storage, greedy), [MAX_PAGE_ENTRIES, 1]);

    let fit = MAX_PAGE_BYTES / MAX_KEY_BYTES;
    write_all(&storage, (0..=fit).map(|n| put(&format!("{n:l>MAX_KEY_BYTES$}"), "")));
    assert_eq!(page_sizes(&storage, ListRequest::new("l")), [fit, 1]);
}

#[test]
fn large_values_end_a_page_early() {
    let storage = Disk::default().open(&short_log(0));
    write_all(&storage, (0..11).map(|n| put(&n.to_string(), vec![0; MAX_VALUE_BYTES * 3 / 4])));
    assert_eq!(page_sizes(&storage, ListRequest::new("")), [10, 1]);
}

#[test]
fn a_prefix_longer_than_any_key_is_refused() {
    let listed = primary().list(&ListRequest::new("k".repeat(MAX_KEY_BYTES + 1)));
    assert!(matches!(listed, Err(Error::TooLarge { size: 1025, .. })));
}
