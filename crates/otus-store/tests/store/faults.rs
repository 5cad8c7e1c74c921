//! Servers that cannot start, or cannot write.

use crate::process::*;
use crate::support::*;
use std::fs;
use tempfile::tempdir;

#[test]
fn a_folder_or_an_address_in_use_is_refused_and_its_server_goes_on() {
    let store = Store::new();
    let in_use = format!("{}: the data folder is in use", store.folder.path().display());
    fails(&mut serve(store.folder.path(), own_address()), b"", &in_use);
    let address = store.server.local_addr();
    fails(&mut serve(tempdir().unwrap().path(), address), b"", &format!("listen on {address}"));
    store.admin().put("key", b"").unwrap();
}

#[test]
fn a_folder_of_a_newer_format_or_another_kind_is_refused_and_loses_nothing() {
    let store = Store::new();
    store.admin().put("key", b"kept").unwrap();
    let (folder, former_address) = (store.folder.path(), store.server.local_addr().to_string());
    drop(store.server);
    let as_mirror = ["--mirror-of", &former_address];
    fails(serve(folder, own_address()).args(as_mirror), b"", "belongs to a primary");

    let version = fs::read(folder.join("format-version")).unwrap();
    fs::write(folder.join("format-version"), "999\n").unwrap();
    fails(&mut serve(folder, own_address()), b"", "format version 999");
    fs::write(folder.join("format-version"), version).unwrap();
    let server = start(folder, |builder| builder);
    assert_eq!(admin(server.local_addr()).get("key").unwrap(), "kept");
}

#[test]
fn bad_settings_are_named() {
    let folder = tempdir().unwrap();
    let missing = folder.path().join("missing.pem").display().to_string();
    let unused = own_address().to_string();
    let cases: [(&[&str], &str); 8] = [
        (&["--log-bytes", "lots"], "such as 500000 or 64MiB"),
        (&["--distant"], "--mirror-of"),
        (&["--mirror-of", "nowhere"], "expected HOST:PORT"),
        (&["--threads", "0"], "--threads"),
        (&["--cert", &missing], "--key"),
        (&["--cert", &missing, "--key", &missing], "missing.pem"),
        (&["--tls"], "use --cert and --key"),
        (&["--server", &unused], "use --listen"),
    ];
    for (flags, cause) in cases {
        fails(serve(folder.path(), own_address()).args(flags), b"", cause);
    }
    let mut mirror = serve(folder.path(), own_address());
    mirror.args(["--mirror-of", &unused]).env_remove("OTUS_STORE_PASSWORD");
    fails(&mut mirror, b"", "set OTUS_STORE_PASSWORD");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn a_full_disk_refuses_the_write_and_loses_nothing() {
    let folder = tempdir().unwrap();
    // A limit on file size stands in for the disk: 4 or 8 MiB, depending on the shell's unit.
    let script = r#"ulimit -f 8192 && exec "$0" serve --listen "$1" --data "$2""#;
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", script, PROGRAM, &own_address().to_string()]).arg(folder.path());
    let (server, address) = Process::listen(limited.env("OTUS_STORE_PASSWORD", PASSWORD));
    let client = admin(address);

    let mut acknowledged = std::collections::BTreeMap::new();
    let failure = (0..100).find_map(|number| {
        let (key, value) = (number.to_string(), vec![number; 200 << 10]);
        let result = client.batch(vec![put(&key, value.clone())]);
        acknowledged.extend(result.is_ok().then_some((key, value)));
        result.err()
    });
    let failure = refusal::<()>(Err(failure.unwrap()));
    assert!(matches!(failure, otus_store::Error::DiskFull(_)), "{failure}");
    assert!(!acknowledged.is_empty() && records(&client) == acknowledged);
    assert!(server.log().contains("the disk is full"));

    let server = start(folder.path(), |builder| builder);
    assert!(records(&admin(server.local_addr())) == acknowledged);
}

#[test]
fn a_damaged_last_write_stops_a_start_until_its_loss_is_accepted() {
    let folder = tempdir().unwrap();
    let (server, address) = Process::listen(&mut serve(folder.path(), own_address()));
    let client = admin(address);
    client.put("kept", b"").unwrap();
    client.put("last", b"the newest value").unwrap();
    drop(server);
    let segment = folder.path().join("log-00000000000000000001");
    let mut bytes = fs::read(&segment).unwrap();
    let at = bytes.windows(6).position(|window| window == b"newest").unwrap();
    bytes[at] ^= 1;
    fs::write(segment, bytes).unwrap();

    let verify = |flags: &[&str]| {
        let mut command = program();
        command.arg("verify").args(flags).arg("--data").arg(folder.path());
        command
    };
    fails(&mut serve(folder.path(), own_address()), b"", "lacks acknowledged writes");
    fails(&mut verify(&[]), b"", "--accept-loss");
    succeeds(&mut verify(&["--accept-loss"]), b"");
    succeeds(&mut verify(&[]), b"");
    let server = start(folder.path(), |builder| builder);
    assert_eq!(Vec::from_iter(records(&admin(server.local_addr())).into_keys()), ["kept"]);
}
