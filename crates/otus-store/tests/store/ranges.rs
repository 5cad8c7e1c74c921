use crate::process::*;
use crate::support::*;
use futures_util::future::join_all;
use otus_store::limits::{MAX_BATCH_EDITS, MAX_PAGE_BYTES, MAX_PAGE_ENTRIES};
use otus_store::{BlockingClient, Client, KeyRange, ScanRequest};
use std::collections::BTreeSet;

fn pages(client: &BlockingClient, request: ScanRequest) -> Vec<Vec<String>> {
    let first = client.scan(request).unwrap();
    let pages =
        std::iter::successors(Some(first), |page| Some(client.scan(page.next.clone()?).unwrap()));
    pages.map(|page| page.records.into_iter().map(|record| record.key).collect()).collect()
}

#[test]
fn a_scan_gives_the_keys_of_any_range_in_either_direction() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |len: usize| -> String {
        (0..len)
            .map(|_| rng.choice(['\0', 'a', 'b', '\u{d7ff}', '\u{e000}', char::MAX]).unwrap())
            .collect()
    };
    let keys = BTreeSet::from_iter((0..150).map(|n| text(1 + n % 4)));
    let store = Store::new();
    let client = store.admin();
    // Three records fill a page.
    client
        .batch(
            keys.iter()
                .map(|key| put(key, vec![0; MAX_PAGE_BYTES / 4 * (key.len() % 3 / 2)]))
                .collect(),
        )
        .unwrap();
    for case in 0..120 {
        let (prefix, from, to) = (text(case % 3), text(case / 3 % 3), text(2));
        let (has_end, reverse, limit) =
            (case % 5 < 3, case % 2 == 0, [0, 1, 7, usize::MAX][case % 7 % 4]);
        let is_in =
            |key: &&String| key.starts_with(&prefix) && **key >= from && (!has_end || **key < to);
        let mut expected = Vec::from_iter(keys.iter().filter(is_in).cloned());
        if reverse {
            expected.reverse();
        }
        expected.truncate(limit);
        let range = KeyRange::new(&prefix).from(&from);
        let range = if has_end { range.to(&to) } else { range };
        let request = ScanRequest::new(range).reverse(reverse).limit(limit as u64);
        assert_eq!(pages(&client, request.clone()).concat(), expected, "{request:?}");
    }
}

#[test]
fn a_range_is_read_and_deleted_in_pages_and_its_neighbours_stay() {
    let store = Store::new();
    let client = store.admin();
    let keys = Vec::from_iter((0..MAX_BATCH_EDITS + 7).map(|number| format!("a/{number:05}")));
    for keys in keys.chunks(MAX_BATCH_EDITS) {
        client.batch(keys.iter().map(|key| put(key, "")).collect()).unwrap();
    }
    client.batch(vec![put("a", ""), put("a0", vec![0; 2 * MAX_PAGE_BYTES])]).unwrap();
    let sizes = |limit| {
        let request = ScanRequest::new(KeyRange::new("")).reverse(true).limit(limit);
        Vec::from_iter(pages(&client, request).iter().map(Vec::len))
    };
    assert_eq!(sizes(1500), [1, MAX_PAGE_ENTRIES, 499]);

    let before = client.info().unwrap().sequence;
    let range = KeyRange::new("a/").from(&keys[1]).to(keys.last().unwrap());
    assert_eq!(client.delete_range(range.clone()).unwrap(), keys.len() as u64 - 2);
    assert_eq!(client.delete_range(range).unwrap(), 0);
    assert_eq!(Vec::from_iter(records(&client).into_keys()), ["a", "a/00000", "a/10006", "a0"]);
    assert_eq!(client.info().unwrap().sequence, before + 2);
}

#[test]
fn the_writes_of_a_connection_take_effect_in_their_order() {
    let store = Store::new();
    let context = otus::IoContext::new().unwrap();
    let writing = async {
        let client = Client::open(&context, &store.endpoint()).await.unwrap();
        let mut events = client.watch("", None);
        events.next().await.unwrap();
        // Large values wait for room, which small ones need not.
        let values =
            Vec::from_iter((0..600).map(|n| vec![n as u8; if n % 7 == 0 { 9000 } else { 1 }]));
        let puts = join_all(values.iter().map(|value| client.put("level", value)));
        let (puts, deleted) =
            futures_util::future::join(puts, client.delete_range(KeyRange::new("l"))).await;
        assert!(puts.iter().all(Result::is_ok));
        assert_eq!(deleted.unwrap(), 1);
        let mut seen = Vec::new();
        while seen.len() < values.len() {
            seen.extend(events.next().await.unwrap().unwrap().edits);
        }
        assert!(seen.into_iter().eq(values.into_iter().map(|value| put("level", value))));
    };
    context.block_on(writing).unwrap();
    assert_eq!(store.admin().info().unwrap().records, 0);
}

#[test]
fn the_program_scans_and_deletes_ranges() {
    let store = Store::new();
    let call = |words: &[&str]| call(store.server.local_addr(), words);
    let run = |words: &[&str]| text(&succeeds(&mut call(words), b""));
    let edits = vec![put("t/1", "a"), put("t/2", "b\n"), put("t/3", "c"), put("u", "d")];
    store.admin().batch(edits).unwrap();
    assert_eq!(run(&["scan", "t/", "--from", "t/2"]), "t/2\tb\\n\nt/3\tc\n");
    assert_eq!(run(&["scan", "t/", "--to", "t/3", "--reverse", "--limit", "1"]), "t/2\tb\\n\n");
    fails(
        &mut call(&["delete-range", "t/", "--from", "2"]),
        b"",
        "whole key, which starts with the prefix, such as t/2",
    );
    fails(&mut call(&["delete-range", ""]), b"", "every record");
    run(&["delete-range", "t/", "--to", "t/3"]);
    assert_eq!(run(&["scan"]), "t/3\tc\nu\td\n");
}
