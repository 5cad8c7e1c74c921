//! This version against the first release's own program, in both directions.

use crate::builds::RELEASE;
use crate::c_interface::{compile, own_libraries, run_client};
use crate::process::*;
use crate::support::*;
use otus_rpc::FaultCode;
use otus_store::{BlockingClient, CallError};
use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use tempfile::tempdir;

fn released(words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(RELEASE.join("otus-store"));
    command.env_remove("OTUS_STORE_USER").env("OTUS_STORE_PASSWORD", PASSWORD).args(words);
    command
}

fn released_server(folder: &Path, address: SocketAddr) -> Command {
    released(&Vec::from_iter(serve(folder, address).get_args()))
}

#[test]
#[ignore = "builds the first release, from git's history"]
fn released_clients_and_mirrors_use_this_server() {
    let store = Store::new();
    let address = store.server.local_addr().to_string();
    let call = |words: &[&str]| released(&[words, &["--server", &address]].concat());
    let sources = RELEASE.join("crates/otus-store");
    let (c_program, _folder) =
        compile(&sources, &sources.join("tests/store/client.c"), &own_libraries());
    run_client(&c_program, store.server.local_addr());

    succeeds(&mut call(&["put", "key"]), b"old client");
    assert_eq!(succeeds(&mut call(&["get", "key"]), b""), b"old client");
    assert_eq!(text(&succeeds(&mut call(&["list"]), b"")), "from C\nkey\nmany/\n");
    assert!(text(&succeeds(&mut call(&["info"]), b"")).contains("records: 1007\n"));
    assert_eq!(succeeds(&mut call(&["user", "list"]), b""), b"admin\tadmin\n");
    fails(&mut call(&["get", "missing"]), b"", "no record has the key");

    let folder = tempdir().unwrap();
    let mut command = released_server(folder.path(), own_address());
    let (mirror, address) = Process::listen(command.args(["--mirror-of", &address]));
    let (reader, writer) = (admin(address), store.admin());
    writer.put_if("key", Some(b"old client"), b"new call").unwrap();
    catch_up(&reader, &writer);
    assert_eq!(reader.get("key").unwrap(), "new call");

    drop(mirror);
    otus_store::promote(folder.path()).unwrap();
    let server = start(folder.path(), |builder| builder);
    assert!(records(&admin(server.local_addr())) == records(&writer));
}

#[test]
#[ignore = "builds the first release, from git's history"]
fn these_clients_and_mirrors_use_a_released_server() {
    let folder = tempdir().unwrap();
    let (_server, address) = Process::listen(&mut released_server(folder.path(), own_address()));
    // With a timeout, a control frame goes before the login, and a cancel is another.
    let client = BlockingClient::open(&endpoint(address, "admin").timeout(PATIENCE)).unwrap();
    let hasty = client.with_timeout(std::time::Duration::from_millis(2));
    assert!(matches!(
        hasty.add_user("slow", otus_store::Role::Reader, "x"),
        Ok(()) | Err(CallError::TimedOut)
    ));
    client.put("key", b"new client").unwrap();
    let unknown = client.watch("", None).next().unwrap();
    assert!(
        matches!(unknown, Err(CallError::Fault(fault)) if fault.code() == FaultCode::UNKNOWN_MESSAGE)
    );
    assert_eq!(succeeds(&mut call(address, &["health"]), b""), b"healthy\n");

    let mirror = Store::with(|builder| builder.mirror_of(endpoint(address, "admin")));
    let reader = mirror.admin();
    client.put("later", b"").unwrap();
    catch_up(&reader, &client);
    assert_eq!(records(&reader), records(&client));
    assert_eq!(reader.info().unwrap().counters["full_copies"], 1);
}

#[test]
#[ignore = "builds the first release, from git's history"]
fn each_version_opens_the_folder_that_the_other_was_killed_in() {
    let folder = tempdir().unwrap();
    // The first release keeps the CR of a password that came from a Windows file.
    let password = "from a file\r";
    for round in 0..4 {
        let mut command = [released_server, serve][round % 2](folder.path(), own_address());
        let (_server, address) = Process::listen(command.env("OTUS_STORE_PASSWORD", password));
        let run = |words: &[&str]| {
            succeeds(call(address, words).env("OTUS_STORE_PASSWORD", password), b"")
        };
        run(&["put", &round.to_string()]);
        assert_eq!(text(&run(&["list"])).lines().count(), round + 1);
    }
}
