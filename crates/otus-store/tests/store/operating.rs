//! What an operator does: backups, failover, health checks, compaction and new certificates.

use crate::process::*;
use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use tempfile::tempdir;

#[test]
fn a_backup_of_a_primary_or_a_mirror_restores_its_records_and_users() {
    let primary = Store::new();
    let writer = primary.admin();
    writer.batch((0..9).map(|n| put(&n.to_string(), vec![n; 200_000])).collect()).unwrap();
    let mirror = Store::with(|builder| builder.mirror_of(primary.endpoint()));
    catch_up(&mirror.admin(), &writer);
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let restore = |file: &str, data: &str| {
        let mut command = program();
        command.env_remove("OTUS_STORE_PASSWORD").args(["restore", file, "--data", data]);
        command
    };

    succeeds(&mut call(primary.server.local_addr(), &["backup", &path("file")]), b"");
    succeeds(&mut restore(&path("file"), &path("a")), b"");
    let piped = succeeds(&mut call(mirror.server.local_addr(), &["backup", "-"]), b"");
    succeeds(&mut restore("-", &path("b")), &piped);
    for name in ["a", "b"] {
        let server = start(path(name).as_ref(), |builder| builder);
        assert!(records(&admin(server.local_addr())) == records(&writer));
        fails(&mut restore(&path("file"), &path(name)), b"", "in use");
    }
    fails(&mut restore("-", &path("c")), &piped[..piped.len() / 2], "the backup is damaged");

    succeeds(&mut call(primary.server.local_addr(), &["backup", &path("file")]), b"");
    let slip = ["backup", &path("a/data.redb")];
    fails(&mut call(primary.server.local_addr(), &slip), b"", "is not a backup");

    // A backup that fails leaves the last one, and nothing else.
    let before = fs::read(path("file")).unwrap();
    let other = Store::new();
    fails(&mut call(other.server.local_addr(), &["backup", &path("file")]), b"", "another store");
    writer.add_user("ann", otus_store::Role::Writer, PASSWORD).unwrap();
    let mut refused = call(primary.server.local_addr(), &["backup", &path("file")]);
    fails(refused.env("OTUS_STORE_USER", "ann"), b"", "takes the role admin");
    assert!(fs::read(path("file")).unwrap() == before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[cfg(unix)]
#[test]
fn a_backup_that_is_interrupted_leaves_nothing_behind() {
    use std::io::{Read, copy};
    use std::net::{TcpListener, TcpStream};
    const PING_AND_LOGIN_REPLY_BYTES: u64 = 24 + 28;
    let (store, folder) = (Store::new(), tempdir().unwrap());
    // The relay passes on no reply after the login's, so the backup cannot end.
    let relay = TcpListener::bind(own_address()).unwrap();
    let backup =
        Process::spawn(call(relay.local_addr().unwrap(), &["backup", "file"]).current_dir(&folder));
    let server = TcpStream::connect(store.server.local_addr()).unwrap();
    std::thread::spawn(move || {
        let (client, _) = relay.accept().unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| copy(&mut (&server).take(PING_AND_LOGIN_REPLY_BYTES), &mut &client));
            copy(&mut &client, &mut &server)
        })
    });
    let files = || fs::read_dir(&folder).unwrap().count();
    eventually("the draft", || (files() == 1).then_some(()));
    backup.signal("TERM");
    let output = backup.wait();
    assert_eq!((output.status.code(), files()), (Some(1), 0), "{}", text(&output.stderr));
}

#[test]
fn the_manual_s_procedure_for_losing_the_primary_works() {
    let primary = Store::with(|builder| builder.mirror_timeout(SHORT_TIMEOUT));
    let (writer, folder) = (primary.admin(), tempdir().unwrap());
    let mut addresses = Vec::new();
    // Mirror b is stopped first, so it needs writes that the new primary has no log of.
    for name in ["mirror-b", "mirror-a"] {
        writer.put(name, b"before").unwrap();
        let mirror =
            start(&folder.path().join(name), |builder| builder.mirror_of(primary.endpoint()));
        catch_up(&admin(mirror.local_addr()), &writer);
        addresses.insert(0, mirror.local_addr());
        fails(program().args(["promote", "--data"]).arg(folder.path().join(name)), b"", "in use");
    }
    drop(primary.server);
    fails(
        program().args(["promote", "--data"]).arg(primary.folder.path()),
        b"",
        "a primary's already",
    );
    fails(
        program().args(["promote", "--data"]).arg(folder.path().join("typo")),
        b"",
        "no data.redb",
    );

    let manual = include_str!("../../README.md");
    let section = manual.split_once("## Losing the primary").unwrap().1;
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
    let script = script
        .replace("a:7400", &addresses[0].to_string())
        .replace("b:7400", &addresses[1].to_string());
    let mut servers = Vec::new();
    for line in script.lines() {
        let words = Vec::from_iter(line.split('#').next().unwrap().split_whitespace().skip(1));
        let mut command = program();
        command.current_dir(folder.path()).args(&words);
        match words[0] {
            "serve" => servers.push(Process::listen(&mut command)),
            "health" => eventually(line, || run(&mut command, b"").status.success().then_some(())),
            _ => drop(succeeds(&mut command, b"")),
        }
    }
    let (writer, reader) = (admin(addresses[0]), admin(addresses[1]));
    writer.put("after", b"").unwrap();
    catch_up(&reader, &writer);
    assert_eq!(Vec::from_iter(records(&reader).into_keys()), ["after", "mirror-a", "mirror-b"]);
}

#[test]
fn a_mirror_that_has_lost_its_primary_is_unhealthy_and_does_not_know_its_lag() {
    let primary = Store::new();
    let mirror = Store::with(|builder| builder.mirror_of(primary.endpoint()));
    let (reader, address) = (mirror.admin(), mirror.server.local_addr());
    let described = || {
        let info: Value =
            serde_json::from_slice(&succeeds(&mut call(address, &["info", "--json"]), b""))
                .unwrap();
        json!([info["role"], info["healthy"], info["primary"]["lag"], info["users"]])
    };
    assert_eq!(succeeds(&mut call(address, &["health", "--max-lag", "0"]), b""), b"healthy\n");
    assert_eq!(described(), json!(["mirror", true, 0, 1]));

    drop(primary);
    eventually("a problem", || reader.info().unwrap().problems().pop());
    fails(&mut call(address, &["health"]), b"", "unhealthy: not following");
    assert_eq!(described(), json!(["mirror", false, null, 1]));
    assert!(text(&succeeds(&mut call(address, &["info"]), b"")).contains("\nlag: unknown\n"));
}

#[test]
fn a_server_that_does_not_answer_in_time_is_unhealthy() {
    let silent = std::net::TcpListener::bind(own_address()).unwrap();
    fails(
        &mut call(silent.local_addr().unwrap(), &["health", "--timeout", "0.05"]),
        b"",
        "timed out",
    );
}

#[test]
fn compacting_shrinks_the_file_while_clients_and_watches_stay() {
    let store = Store::new();
    let client = store.admin().with_timeout(PATIENCE);
    client.batch((0..20).map(|n| put(&n.to_string(), vec![n; 200_000])).collect()).unwrap();
    (1..20).for_each(|n| client.delete(&n.to_string()).unwrap());
    let events = client.watch("", None);
    succeeds(&mut call(store.server.local_addr(), &["compact"]), b"");
    assert!(fs::metadata(store.folder.path().join("data.redb")).unwrap().len() < 1 << 20);
    client.put("k", b"v").unwrap();
    assert_eq!(events.flat_map(|event| event.unwrap().edits).next(), Some(put("k", "v")));
    assert_eq!(client.get("0").unwrap().len(), 200_000);
}

#[cfg(unix)]
#[test]
fn a_hangup_reloads_the_certificate_and_keeps_the_old_one_if_the_new_is_bad() {
    let (folder, address) = (tempdir().unwrap(), own_address());
    let path = |name: &str| folder.path().join(name).display().to_string();
    let renew = |authority| {
        let made = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
        for name in ["cert", authority] {
            fs::write(path(name), made.cert.pem()).unwrap();
        }
        fs::write(path("key"), made.signing_key.serialize_pem()).unwrap();
    };
    renew("old");
    let flags = ["--cert", &path("cert"), "--key", &path("key")];
    let (mut server, address) = Process::listen(serve(path("data").as_ref(), address).args(flags));
    let log = server.log_lines();
    let reload = |outcome| {
        server.signal("HUP");
        while !log.recv_timeout(PATIENCE).unwrap().contains(outcome) {}
    };
    let trusting = |authority| call(address, &["health", "--ca", &path(authority)]);

    fs::write(path("key"), "half a key").unwrap();
    reload("keeping the old certificate");
    succeeds(&mut trusting("old"), b"");
    renew("new");
    reload("reloaded the certificate");
    succeeds(&mut trusting("new"), b"");
    fails(&mut trusting("old"), b"", "certificate");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_logins_nor_with_clients_that_read_nothing() {
    use otus_rpc::__wire::{Header, encode_frame};
    use std::io::{Read, Write};

    let folder = tempdir().unwrap();
    let (server, address) = Process::listen(&mut serve(folder.path(), own_address()));
    let resident_mib = || {
        let status = fs::read_to_string(format!("/proc/{}/status", server.0.id())).unwrap();
        let kib = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() >> 10
    };
    let client = admin(address);
    client.batch((0..300).map(|n| put(&format!("l/{n:0900}"), "")).collect()).unwrap();
    let before = resident_mib();
    let (mut login, mut listings) = (Vec::new(), Vec::new());
    encode_frame(&mut login, Header::call(1, 1), &("admin", PASSWORD), u32::MAX).unwrap();
    for id in 2..200 {
        let request = otus_store::ListRequest::new("l/");
        encode_frame(&mut listings, Header::call(11, id), &request, u32::MAX).unwrap();
    }
    let _stalled = Vec::from_iter((0..8).map(|n| {
        let mut socket = std::net::TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(&login).unwrap();
        socket.read_exact(&mut [0; 28]).unwrap();
        socket.write_all(&listings).unwrap();
        client.put(&n.to_string(), b"").unwrap();
        socket
    }));
    // These take turns with the stalled clients' listings, which so have time to pile up.
    for _ in 0..40 {
        client.list(otus_store::ListRequest::new("l/")).unwrap();
    }
    let after = resident_mib();
    assert!(after < before + 40, "from {before} to {after} MiB");
}
