use crate::support::*;
use futures_util::future::try_join_all;
use otus::IoContext;
use otus_store::limits::*;
use otus_store::{CallError, Client, Edit, Error, ListRequest};

#[test]
fn records_are_put_replaced_and_deleted() {
    let store = Store::new();
    let client = store.admin();
    let every_byte = Vec::from_iter(0..=255);
    for value in [&every_byte[..], b"", b"last"] {
        client.put("../größe\0\n", value).unwrap();
        assert_eq!(client.get("../größe\0\n").unwrap(), value);
    }
    client.delete("../größe\0\n").unwrap();
    let missing = Error::NotFound("../größe\0\n".into());
    assert_eq!(refusal(client.get("../größe\0\n")), missing);
    assert_eq!(refusal(client.delete("../größe\0\n")), missing);
}

#[test]
fn a_batch_happens_whole_or_not_at_all() {
    let store = Store::new();
    let client = store.admin();
    client.batch(vec![put("a", "1"), put("b", "2"), Edit::Delete { key: "a".into() }]).unwrap();
    assert_eq!(refusal(client.batch(vec![put("c", "3"), put("", "4")])), Error::EmptyKey);
    assert_eq!(records(&client), [("b".into(), "2".into())].into());
}

#[test]
fn a_listing_folds_folders_and_comes_in_pages() {
    let store = Store::new();
    let client = store.admin();
    client.batch(["a/1", "a/b/1", "a/b/2", "a/c", "b"].map(|key| put(key, "")).into()).unwrap();
    let mut request = ListRequest::new("a/");
    request.limit = 2;
    let first = client.list(request.clone()).unwrap();
    request.start = first.next.unwrap();
    let second = client.list(request).unwrap();
    let names = first.entries.iter().chain(&second.entries).map(|entry| entry.name());
    assert_eq!(Vec::from_iter(names), ["a/1", "a/b/", "a/c"]);
    assert_eq!((first.entries.len(), second.next), (2, None));
}

#[test]
fn input_at_a_limit_is_taken_and_input_past_it_changes_nothing() {
    let store = Store::new();
    let client = store.admin();
    let (key, value) = ("k".repeat(MAX_KEY_BYTES), vec![7; MAX_VALUE_BYTES]);
    client.put(&key, &value).unwrap();

    let refused = [
        (client.put(&format!("{key}k"), b""), MAX_KEY_BYTES),
        (client.put(&key, &vec![8; MAX_VALUE_BYTES + 1]), MAX_VALUE_BYTES),
        (client.batch(vec![put(&key, value.clone()); 2]), MAX_BATCH_BYTES),
        (client.batch(vec![put("k", ""); MAX_BATCH_EDITS + 1]), MAX_BATCH_EDITS),
    ];
    for (result, expected) in refused {
        assert!(
            matches!(refusal(result), Error::TooLarge { limit, .. } if limit == expected as u64)
        );
    }
    let unsendable = client.batch(vec![put(&key, value.clone()); 5]);
    assert!(matches!(unsendable, Err(CallError::BadArguments(_))));
    assert!(records(&client) == [(key, value)].into());
}

#[test]
fn concurrent_writes_share_commits() {
    let store = Store::new();
    let ctx = IoContext::new().unwrap();
    let client = ctx.block_on(Client::open(&ctx, &store.endpoint())).unwrap().unwrap();
    let puts = (0..500).map(|number| client.put(&number.to_string(), b"value"));
    ctx.block_on(try_join_all(puts)).unwrap().unwrap();

    let info = ctx.block_on(client.info()).unwrap().unwrap();
    assert_eq!((info.records, info.counters["writes"]), (500, 500));
    assert!(info.counters["commits"] < 250, "{info:?}");
}

#[test]
fn info_describes_the_server() {
    let store = Store::new();
    let (client, _other) = (store.admin(), store.admin());
    client.put("key", b"").unwrap();
    client.get("key").unwrap();
    let info = client.info().unwrap();
    assert_eq!(info.version, env!("CARGO_PKG_VERSION"));
    assert_eq!(info.backend, IoContext::new().unwrap().backend().to_string());
    assert_eq!((info.clients, info.records, info.users, info.sequence), (2, 1, 1, 2));
    assert_eq!((info.counters["gets"], info.mirrors.len(), info.primary), (1, 0, None));
    assert!(client.info().unwrap().uptime > info.uptime);
}

#[test]
fn a_dropped_server_releases_its_folder_with_the_data_in_it() {
    let store = Store::new();
    let client = store.admin();
    client.put("key", b"kept").unwrap();
    drop(store.server);
    assert!(matches!(client.get("key"), Err(CallError::Disconnected(_))));
    let server = start(store.folder.path(), |builder| builder);
    assert_eq!(admin(server.local_addr()).get("key").unwrap(), "kept");
}

#[test]
fn size_gives_the_length_of_a_value() {
    let store = Store::new();
    let client = store.admin();
    client.put("greeting", b"hello").unwrap();
    assert_eq!(client.size("greeting").unwrap(), 5);
    assert_eq!(refusal(client.size("missing")), otus_store::Error::NotFound("missing".into()));
}
