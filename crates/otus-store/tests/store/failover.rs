//! A primary waits for its level mirrors, misses those that go, and gives way to one that is promoted.

use crate::process::*;
use crate::support::*;
use otus_store::{BlockingClient, Endpoint, Error};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};
use tempfile::tempdir;

fn level_mirror_of(primary: &Store) -> Store {
    let mirror = Store::with(|builder| builder.mirror_of(primary.endpoint()));
    await_level(&primary.admin());
    mirror
}

#[track_caller]
fn await_problem(server: &BlockingClient, cause: &str) {
    eventually(cause, || {
        server.info().unwrap().problems().into_iter().find(|it| it.contains(cause))
    });
}

#[test]
fn a_promoted_mirror_has_every_write_that_its_primary_acknowledged_before_a_kill_or_a_shutdown() {
    for is_killed in [true, false] {
        let primary = Store::with(|builder| builder.mirror_timeout(PATIENCE));
        let (mirror, client, made) =
            (level_mirror_of(&primary), &primary.admin(), &AtomicUsize::new(0));
        let acknowledged: Vec<String> = thread::scope(|threads| {
            let writers = [0, 1, 2, 3].map(|writer| {
                let keys = (0..).map(move |number| format!("{writer}/{number}"));
                let keys = keys.take_while(move |key| client.put(key, b"").is_ok());
                threads
                    .spawn(move || Vec::from_iter(keys.inspect(|_| _ = made.fetch_add(1, Relaxed))))
            });
            eventually("writes", || (made.load(Relaxed) > 50).then_some(()));
            if is_killed {
                drop(primary.server)
            } else {
                primary.server.shutdown(PATIENCE).unwrap()
            }
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        drop(mirror.server);
        otus_store::promote(mirror.folder.path()).unwrap();
        let server = start(mirror.folder.path(), |builder| builder);
        let kept = records(&admin(server.local_addr()));
        assert_eq!(acknowledged.iter().find(|key| !kept.contains_key(*key)), None);
    }
}

#[test]
fn a_primary_goes_on_without_a_silent_mirror_and_is_unhealthy_until_that_is_back_or_forgotten() {
    let folder = tempdir().unwrap();
    let serve_at =
        |address| Process::listen(serve(folder.path(), address).args(["--mirror-timeout", "0.5"]));
    let (primary, address) = serve_at(own_address());
    let follow = |builder: otus_store::ServerBuilder| builder.mirror_of(endpoint(address, "admin"));
    let (client, mirror) = (admin(address), Store::with(follow));
    await_level(&client);
    drop(mirror.server);
    client.put("alone", b"").unwrap();
    fails(&mut call(address, &["health"]), b"", "a mirror is silent");
    let log = primary.log();
    assert!(log.contains("is silent: going on without it"), "{log}");

    let _primary = serve_at(address);
    let client = admin(address);
    await_problem(&client, "a mirror is silent");
    let server = start(mirror.folder.path(), follow);
    await_level(&client);
    drop(server);
    await_problem(&client, "a mirror is silent");
    fails(&mut call(address, &["forget-mirror", "typo"]), b"", "there is no mirror");
    succeeds(
        &mut call(address, &["forget-mirror", &client.info().unwrap().mirrors[0].address]),
        b"",
    );
    assert_eq!(succeeds(&mut call(address, &["health"]), b""), b"healthy\n");
}

#[test]
fn a_primary_that_comes_back_after_a_promotion_acknowledges_nothing_until_that_is_overruled() {
    let primary = Store::new();
    let (mirror, address) = (level_mirror_of(&primary), primary.server.local_addr());
    drop((primary.server, mirror.server));
    otus_store::promote(mirror.folder.path()).unwrap();
    let promoted = start(mirror.folder.path(), |builder| builder);
    let restart = || start(primary.folder.path(), |it| it.listen(address).mirror_timeout(PATIENCE));

    let old = restart();
    assert_eq!(refusal(admin(address).put("k", b"")), Error::Replaced);
    eventually("the note", || admin(address).watch("", None).next().unwrap().err());
    drop((old, promoted));
    let old = restart();
    assert_eq!(refusal(admin(address).put("k", b"")), Error::Replaced);
    fails(&mut call(address, &["health"]), b"", "has replaced this primary");

    drop(old);
    succeeds(program().args(["promote", "--force", "--data"]).arg(primary.folder.path()), b"");
    let _old = restart();
    admin(address).put("k", b"").unwrap();
}

#[test]
fn promoting_a_copy_of_a_mirror_s_folder_does_not_stop_the_primary() {
    let primary = Store::new();
    let (mirror, drill) = (level_mirror_of(&primary), tempdir().unwrap());
    drop(mirror.server);
    for file in fs::read_dir(&mirror.folder).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), drill.path().join(file.file_name())).unwrap();
    }
    let _mirror = start(mirror.folder.path(), |builder| builder.mirror_of(primary.endpoint()));
    primary.admin().put("the mirror is back", b"").unwrap();
    otus_store::promote(drill.path()).unwrap();
    let (mut copy, _) = Process::listen(&mut serve(drill.path(), own_address()));
    let log = copy.log_lines();
    while !log.recv_timeout(PATIENCE).unwrap().contains("still following") {}
    primary.admin().put("k", b"").unwrap();
}

#[test]
fn a_mirror_follows_a_change_to_the_password_with_which_it_first_joined() {
    let primary = Store::with(|builder| builder.mirror_timeout(PATIENCE));
    let mirror = level_mirror_of(&primary);
    primary.admin().change_password("new").unwrap();
    let open = |password| {
        BlockingClient::open(&Endpoint::new(
            mirror.server.local_addr().to_string(),
            "admin",
            password,
        ))
    };
    assert!(open("new").is_ok() && open(PASSWORD).is_err());
}
