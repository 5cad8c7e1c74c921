use crate::process::*;
use crate::support::*;
use otus_store::limits::{MAX_KEY_BYTES, MAX_PAGE_ENTRIES, MAX_VALUE_BYTES};
use std::fs;
use tempfile::tempdir;

#[test]
fn records_go_in_and_come_out_unchanged() {
    let store = Store::new();
    let run = |words: &[&str], input| succeeds(&mut call(store.server.local_addr(), words), input);
    let value = b"\xff\0line\r\nno newline at the end";
    assert_eq!(run(&["put", "a/größe"], value), b"");
    assert_eq!(run(&["get", "a/größe"], b""), value);
    store.admin().put("b\n\x1b[2J", b"").unwrap();
    assert_eq!(text(&run(&["list"], b"")), "a/\n\"b\\n\\u{1b}[2J\"\n");
    assert_eq!(text(&run(&["list", "a/"], b"")), "a/größe\n");
    run(&["delete", "a/größe"], b"");
    let info = text(&run(&["info"], b""));
    assert!(info.contains("\nrole: primary\n") && info.contains("\nrecords: 1\n"), "{info}");
}

#[test]
fn each_key_that_a_listing_prints_can_be_given_to_get() {
    let store = Store::new();
    let run = |words: &[&str]| text(&succeeds(&mut call(store.server.local_addr(), words), b""));
    let mut keys =
        ["it's", r"C:\new", "\"quoted\"", "a\nb", r"a\nb", r#""a\nb""#, "\0", "\u{301}", " é"];
    keys.sort_unstable();
    store.admin().batch(keys.map(|key| put(key, key)).into()).unwrap();
    let listing = run(&["list"]);
    assert_eq!(Vec::from_iter(listing.lines().map(|line| run(&["get", line]))), keys);
    assert!(listing.contains("\nC:\\new\n") && listing.contains("\nit's\n"), "{listing}");
}

#[cfg(unix)]
#[test]
fn the_manual_s_update_fails_without_a_server_and_a_missing_key_has_its_own_status() {
    let manual = include_str!("../../README.md");
    let section = manual.split_once("## Conditional puts").unwrap().1;
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
    let store = Store::new();
    let address = store.server.local_addr();
    let mut shell = std::process::Command::new("sh");
    let script = script.replace("otus-store", &format!("'{PROGRAM}' --server {address}"));
    shell.args(["-c", &script]).env("OTUS_STORE_PASSWORD", PASSWORD);
    succeeds(&mut shell, b"");
    assert_eq!(store.admin().get("count").unwrap(), "1");
    let status = || run(&mut call(address, &["get", "missing"]), b"").status.code();
    assert_eq!(status(), Some(4));
    drop(store);
    fails(&mut shell, b"", "cannot log in");
    assert_eq!(status(), Some(1));
}

#[test]
fn a_listing_goes_on_past_its_first_page() {
    let store = Store::new();
    let keys = Vec::from_iter((0..MAX_PAGE_ENTRIES + 5).map(|number| format!("a/{number:04}")));
    store.admin().batch(keys.iter().map(|key| put(key, "")).collect()).unwrap();
    let listed = succeeds(&mut call(store.server.local_addr(), &["list", "--recursive"]), b"");
    assert_eq!(Vec::from_iter(text(&listed).lines()), keys);
}

#[test]
fn bad_calls_say_what_is_wrong() {
    let store = Store::new();
    let call = |words: &[&str]| call(store.server.local_addr(), words);
    fails(&mut call(&["get", "no\nsuch"]), b"", r#"no record has the key "no\nsuch""#);
    fails(&mut call(&["delete", "missing"]), b"", "no record has the key");
    fails(&mut call(&["put", ""]), b"", "must not be empty");
    fails(&mut call(&["put", &"k".repeat(MAX_KEY_BYTES + 1)]), b"", "the limit is 1024");
    fails(&mut call(&["put", "k"]), &vec![0; MAX_VALUE_BYTES + 1], "the limit is 4194304");
    fails(call(&["info"]).env("OTUS_STORE_PASSWORD", "wrong"), b"", "wrong user name or password");
    fails(call(&["info"]).env_remove("OTUS_STORE_PASSWORD"), b"", "set OTUS_STORE_PASSWORD");
    fails(&mut call(&["user", "add", "ann", "boss"]), b"", "reader, writer or admin");
    fails(&mut call(&["user", "add", "ann", "reader"]), b"\n", "password must not be empty");
    fails(&mut call(&["user", "add", "ann", "reader"]), b"secret \n", "ends with a space");
    fails(&mut call(&["user", "add", "ann", "reader"]), b"secret\nmore\n", "more than one line");
    assert_eq!(store.admin().info().unwrap().sequence, 1);

    let (address, mut late) = (store.server.local_addr(), call(&["info"]));
    drop(store);
    fails(&mut late, b"", &format!("cannot log in to {address}"));
}

#[test]
fn users_are_managed() {
    let store = Store::new();
    let as_admin = |words: &[&str]| call(store.server.local_addr(), words);
    let as_ann = |password: &str, words: &[&str]| {
        let mut command = as_admin(words);
        command.env("OTUS_STORE_USER", "ann").env("OTUS_STORE_PASSWORD", password);
        command
    };
    succeeds(&mut as_admin(&["user", "add", "ann", "Reader"]), b"\xef\xbb\xbffirst\r\n");
    fails(&mut as_ann("first", &["put", "key"]), b"", "takes the role writer");
    succeeds(&mut as_ann("first", &["user", "password"]), b"second\n");
    succeeds(&mut as_admin(&["user", "role", "ann", "writer"]), b"");
    succeeds(&mut as_ann("second", &["put", "key"]), b"");
    succeeds(&mut as_admin(&["user", "password", "ann"]), b"third");
    succeeds(&mut as_ann("third", &["get", "key"]), b"");
    assert_eq!(succeeds(&mut as_admin(&["user", "list"]), b""), b"admin\tadmin\nann\twriter\n");
    succeeds(&mut as_admin(&["user", "remove", "ann"]), b"");
    assert_eq!(store.admin().users().unwrap().len(), 1);
}

#[test]
fn a_password_file_means_the_same_on_standard_input_in_the_variable_and_at_a_first_start() {
    // As the shell's $(cat file) leaves a file from Windows.
    let (folder, variable) = (tempdir().unwrap(), "\u{feff}secret\r");
    let mut first = serve(folder.path(), own_address());
    let (_server, address) = Process::listen(first.env("OTUS_STORE_PASSWORD", variable));
    let as_user = |user: &str, password: &str, words: &[&str]| {
        let mut command = call(address, words);
        command.env("OTUS_STORE_USER", user).env("OTUS_STORE_PASSWORD", password);
        command
    };
    let add = || as_user("admin", "secret", &["user", "add", "ann", "reader"]);
    fails(&mut add(), b"s\0e\0c\0r\0e\0t\0", "UTF-16");
    succeeds(&mut add(), format!("{variable}\n").as_bytes());
    succeeds(&mut as_user("ann\r", variable, &["list"]), b"");
    let client = otus_store::BlockingClient::connect(address).unwrap();
    client.log_in("admin", "secret").unwrap();
    assert_eq!(client.info().unwrap().counters["failed_logins"], 0);
}

#[test]
fn a_lost_password_is_reset_in_the_folder_of_a_stopped_primary() {
    let store = Store::new();
    store.admin().put("key", b"kept").unwrap();
    let folder = store.folder.path();
    let reset = |folder: &std::path::Path, name: &[&str]| {
        let mut command = program();
        command.env_remove("OTUS_STORE_PASSWORD").arg("reset-password").args(name);
        command.arg("--data").arg(folder);
        command
    };
    fails(&mut reset(folder, &[]), b"new", "in use");
    drop(store.server);
    fails(&mut reset(folder, &["ann"]), b"new", r#"there is no user "ann""#);
    fails(&mut reset(&folder.join("typo"), &[]), b"new", "there is no data.redb");
    succeeds(&mut reset(folder, &[]), b"new\r\n");

    let server = start(folder, |builder| builder);
    let get = || call(server.local_addr(), &["get", "key"]);
    assert_eq!(succeeds(get().env("OTUS_STORE_PASSWORD", "new"), b""), b"kept");
    fails(&mut get(), b"", "wrong user name or password");
}

#[test]
fn a_generated_password_is_shown_once_and_stays() {
    let folder = tempdir().unwrap();
    let mut first = serve(folder.path(), own_address());
    let log = Process::listen(first.env_remove("OTUS_STORE_PASSWORD")).0.log();
    let password = log.split_once("once: ").unwrap().1.lines().next().unwrap();
    assert_eq!(password.len(), 32);
    assert!(log.contains("a new and empty one"), "{log}");

    let (server, address) = Process::listen(&mut serve(folder.path(), own_address()));
    succeeds(call(address, &["info"]).env("OTUS_STORE_PASSWORD", password), b"");
    fails(&mut call(address, &["info"]), b"", "wrong user name or password");
    fails(call(address, &["info"]).env("OTUS_STORE_USER", "a\nforged"), b"", "wrong user name");
    let log = server.log();
    assert!(!log.contains(password) && !log.contains(PASSWORD), "{log}");
    assert!(!log.contains("a new and empty one"), "{log}");
    assert!(log.contains(r#"failed login as "a\nforged""#), "{log}");
}

#[test]
fn clients_and_mirrors_reach_a_server_over_tls_only_if_they_trust_it() {
    let folder = tempdir().unwrap();
    let (path, address) = (|name| folder.path().join(name), own_address());
    for (cert, key) in [("cert", "key"), ("other-cert", "other-key")] {
        let made = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
        fs::write(path(cert), made.cert.pem()).unwrap();
        fs::write(path(key), made.signing_key.serialize_pem()).unwrap();
    }
    let mut primary = serve(&path("primary"), address);
    primary.arg("--cert").arg(path("cert")).arg("--key").arg(path("key"));
    let (_primary, address) = Process::listen(&mut primary);

    succeeds(call(address, &["put", "key"]).arg("--ca").arg(path("cert")), b"secret");
    fails(call(address, &["get", "key"]).arg("--ca").arg(path("other-cert")), b"", "certificate");
    fails(&mut call(address, &["get", "key"]), b"", "may take TLS only");

    let mut mirror = serve(&path("mirror"), own_address());
    mirror.args(["--mirror-of", &address.to_string(), "--ca"]).arg(path("cert"));
    let (_mirror, address) = Process::listen(&mut mirror);
    assert_eq!(admin(address).get("key").unwrap(), "secret");
    let info = text(&succeeds(&mut call(address, &["info"]), b""));
    assert!(info.contains("\nrole: mirror\n") && info.contains("\nlag: 0 writes\n"), "{info}");
}

#[test]
fn no_password_goes_to_a_peer_that_has_not_answered_as_a_server() {
    use std::io::Read;
    let peer = std::net::TcpListener::bind(own_address()).unwrap();
    fails(&mut call(peer.local_addr().unwrap(), &["info", "--timeout", "0.5"]), b"", "timed out");
    let mut sent = Vec::new();
    // A reset after the bytes is as good as an end.
    _ = peer.accept().unwrap().0.read_to_end(&mut sent);
    assert!(!sent.is_empty() && !text(&sent).contains(PASSWORD));
}
