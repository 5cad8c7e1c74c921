use crate::support::*;
use otus_store::Role::{self, Admin, Reader, Writer};
use otus_store::{BlockingClient, CallError, Client, Error, KeyRange, ListRequest, ScanRequest};
use std::collections::BTreeSet;

type Call = fn(&BlockingClient) -> Result<(), CallError<Error>>;

/// Each call, the least role that may make it, and arguments with which it succeeds in this order.
const CALLS: &[(&str, Role, Call)] = &[
    ("info", Reader, |client| client.info().map(drop)),
    ("get", Reader, |client| client.get("fixed").map(drop)),
    ("size", Reader, |client| client.size("fixed").map(drop)),
    ("list", Reader, |client| client.list(ListRequest::new("")).map(drop)),
    ("watch", Reader, |client| client.watch("", None).next().unwrap().map(drop)),
    ("resume_watch", Reader, |client| {
        let anywhere = "1@1".parse().unwrap();
        unless(
            Error::AnotherHistory(1),
            client.resume_watch("", anywhere).next().unwrap().map(drop),
        )
    }),
    ("scan", Reader, |client| client.scan(ScanRequest::new(KeyRange::new(""))).map(drop)),
    ("delete_page", Writer, |client| client.delete_page(KeyRange::new("none")).map(drop)),
    ("put", Writer, |client| client.put("key", b"")),
    ("put_if", Writer, |client| client.put_if("key", Some(b""), b"")),
    ("batch", Writer, |client| client.batch(vec![put("key", "")])),
    ("delete", Writer, |client| client.delete("key")),
    ("users", Admin, |client| client.users().map(drop)),
    ("add_user", Admin, |client| client.add_user("new", Reader, "first")),
    ("set_role", Admin, |client| client.set_role("new", Writer)),
    ("set_password", Admin, |client| client.set_password("new", "second")),
    ("remove_user", Admin, |client| client.remove_user("new")),
    ("pull", Admin, |client| client.pull(Default::default()).map(drop)),
    ("runs", Admin, |client| client.runs().map(drop)),
    ("forget_mirror", Admin, |client| {
        unless(Error::NoSuchMirror("x".into()), client.forget_mirror("x"))
    }),
    ("backup", Admin, |client| client.backup().try_for_each(|part| part.map(drop))),
    ("compact", Admin, |client| client.compact().map(drop)),
    ("change_password", Reader, |client| client.change_password(PASSWORD)),
];

/// For a call whose arguments make it fail once it has been allowed.
fn unless(expected: Error, result: Result<(), CallError<Error>>) -> Result<(), CallError<Error>> {
    match result {
        Err(CallError::Service(error)) if error == expected => Ok(()),
        other => other,
    }
}

#[test]
fn the_table_has_every_call_but_those_that_bring_a_credential() {
    let declared = BTreeSet::from_iter(Client::MESSAGES.iter().map(|message| message.name()));
    assert_eq!(
        declared,
        CALLS.iter().map(|(name, ..)| *name).chain(["log_in", "join", "replace"]).collect()
    );
}

#[test]
fn each_role_may_make_its_own_calls_and_no_others() {
    let store = Store::new();
    let admin = store.admin();
    admin.put("fixed", b"").unwrap();
    for held in [Reader, Writer, Admin] {
        let user = format!("a-{held}");
        admin.add_user(&user, held, PASSWORD).unwrap();
        let client = store.user(&user);
        for &(name, needed, call) in CALLS {
            let before = admin.info().unwrap().sequence;
            if held >= needed {
                call(&client).unwrap_or_else(|error| panic!("{held} calling {name}: {error}"));
            } else {
                assert_eq!(refusal(call(&client)), Error::Forbidden { needed, held }, "{name}");
                assert_eq!(admin.info().unwrap().sequence, before, "{held} calling {name}");
            }
        }
        for (name, _, call) in CALLS {
            assert_eq!(refusal(call(&client)), Error::LoginRevoked, "{name} after a new password");
        }
    }
}

#[test]
fn a_stranger_may_only_ping() {
    let store = Store::new();
    let stranger = store.stranger();
    assert_eq!(stranger.channel().ping("hello").unwrap(), "hello");
    assert_eq!(refusal(stranger.join(Default::default(), 1, false)), Error::NotLoggedIn);
    assert_eq!(refusal(stranger.replace(Default::default())), Error::NotLoggedIn);
    for (name, _, call) in CALLS {
        assert_eq!(refusal(call(&stranger)), Error::NotLoggedIn, "{name}");
    }
}

#[test]
fn a_mirror_s_secret_is_good_for_mirroring_alone_and_only_until_it_is_forgotten() {
    let (store, secret) = (Store::new(), Default::default());
    let admin = store.admin();
    admin.join(secret, 1, true).unwrap();
    let mirror = store.stranger();
    mirror.join(secret, 1, true).unwrap();
    for (name, _, call) in CALLS {
        match *name {
            "pull" | "runs" => call(&mirror).unwrap(),
            _ => assert_eq!(refusal(call(&mirror)), Error::NotLoggedIn, "{name}"),
        }
    }
    admin.forget_mirror(&admin.info().unwrap().mirrors[0].address).unwrap();
    assert_eq!(refusal(mirror.runs()), Error::LoginRevoked);
    assert_eq!(refusal(store.stranger().join(secret, 1, true)), Error::NotLoggedIn);
}

#[test]
fn a_mirror_takes_no_write_from_anybody() {
    let primary = Store::new();
    primary.admin().put("fixed", b"").unwrap();
    let mirror = Store::with(|builder| builder.mirror_of(primary.endpoint()));
    let client = mirror.admin();
    for (name, role, call) in CALLS {
        match (*name, role) {
            ("watch" | "resume_watch" | "change_password", _) => {
                assert_eq!(refusal(call(&client)), Error::ReadOnly)
            }
            ("users" | "runs" | "backup" | "compact", _) | (_, Reader) => call(&client).unwrap(),
            _ => assert_eq!(refusal(call(&client)), Error::ReadOnly, "{name}"),
        }
    }
}

#[test]
fn a_change_to_a_user_reaches_their_open_connections() {
    let store = Store::new();
    let admin = store.admin();
    admin.add_user("ann", Writer, PASSWORD).unwrap();
    let ann = store.user("ann");
    ann.put("key", b"").unwrap();
    admin.set_role("ann", Reader).unwrap();
    assert_eq!(refusal(ann.put("key", b"")), Error::Forbidden { needed: Writer, held: Reader });
    admin.remove_user("ann").unwrap();
    assert_eq!(refusal(ann.get("key")), Error::LoginRevoked);
    assert_eq!(refusal(admin.remove_user("admin")), Error::LastAdmin);
}
