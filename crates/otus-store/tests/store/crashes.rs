//! Servers are killed under load, and must have every write that they acknowledged.

use crate::process::{Process, serve};
use crate::support::*;
use fastrand::Rng;
use otus_store::{BlockingClient, CallError, Edit};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;
use tempfile::tempdir;

const WRITERS: u64 = 3;
const KILLS: usize = 9;

/// For each write, the values that its keys may have. There are two if it went unanswered.
type Outcomes = BTreeMap<Vec<String>, Vec<Option<Vec<u8>>>>;

#[derive(Default)]
struct Load {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Puts, batches, overwrites and deletes, across the primary's restarts.
    fn write(&self, primary: SocketAddr, seed: u64) -> Outcomes {
        let (mut random, mut outcomes) = (Rng::with_seed(seed), Outcomes::new());
        let mut client = admin(primary);
        while !self.is_over.load(Relaxed) {
            let reused = random.choice(outcomes.keys()).filter(|_| random.u8(..4) == 0).cloned();
            let keys = reused.unwrap_or_else(|| {
                let parts = 0..random.usize(1..4);
                parts.map(|part| format!("{seed}/{}/{part}", outcomes.len())).collect()
            });
            let value = random.u64(..).to_le_bytes().repeat(random.usize(1..1000));
            let value = (random.u8(..8) > 0).then_some(value);
            let result = match (&keys[..], &value) {
                ([key], Some(value)) => client.put(key, value),
                (_, Some(value)) => client.batch(keys.iter().map(|k| put(k, &value[..])).collect()),
                _ => client.batch(keys.iter().map(|k| Edit::Delete { key: k.clone() }).collect()),
            };
            let possible = outcomes.entry(keys).or_insert(vec![None]);
            match result {
                Ok(()) => {
                    *possible = vec![value];
                    self.acknowledged.fetch_add(1, Relaxed);
                }
                Err(CallError::Disconnected(_)) => {
                    possible.push(value);
                    client = admin(primary);
                }
                Err(error) => panic!("{error}"),
            }
        }
        outcomes
    }

    fn await_more(&self, count: usize) {
        let goal = self.acknowledged.load(Relaxed) + count;
        eventually("more writes", || (self.acknowledged.load(Relaxed) >= goal).then_some(()));
    }
}

/// Stops the writers even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

/// Kills a server, then its successor while that recovers, and starts a third.
fn crash(server: Process, command: &mut Command, random: &mut Rng) -> Process {
    drop(server);
    let recovering = Process::spawn(command);
    thread::sleep(Duration::from_millis(random.u64(..40)));
    drop(recovering);
    Process::listen(command).0
}

fn check(side: &str, client: &BlockingClient, outcomes: &Outcomes) {
    let mut records = records(client);
    for (keys, possible) in outcomes {
        let found: Vec<_> = keys.iter().map(|key| records.remove(key)).collect();
        assert!(possible.contains(&found[0]), "the {side} lost a write to {keys:?}");
        assert!(found.iter().all(|value| *value == found[0]), "the {side} split {keys:?}");
    }
    assert!(records.is_empty(), "the {side} invented {:?}", records.keys());
}

fn kill_under_load(seed: u64, log_bytes: &str) {
    let mut random = Rng::with_seed(seed);
    let (primary_folder, mirror_folder) = (tempdir().unwrap(), tempdir().unwrap());
    let primary_at = |address| {
        let mut command = serve(primary_folder.path(), address);
        command.args(["--log-bytes", log_bytes, "--mirror-timeout", "0.1"]);
        command
    };
    let (mut primary, primary_address) = Process::listen(&mut primary_at(own_address()));
    let mirror_at = |address| {
        let mut command = serve(mirror_folder.path(), address);
        command.args(["--mirror-of", &primary_address.to_string()]);
        command
    };
    let (mut mirror, mirror_address) = Process::listen(&mut mirror_at(own_address()));

    let load = &Load::default();
    let (outcomes, _servers) = thread::scope(|threads| {
        let ending = Ending(load);
        let writers: Vec<_> = (0..WRITERS)
            .map(|writer| threads.spawn(move || load.write(primary_address, seed * 10 + writer)))
            .collect();
        let mut victims = Vec::from_iter((0..KILLS).map(|kill| kill % 3));
        random.shuffle(&mut victims);
        for victim in victims {
            load.await_more(random.usize(5..60));
            thread::sleep(Duration::from_micros(random.u64(..5000)));
            if victim != 0 {
                mirror = crash(mirror, &mut mirror_at(mirror_address), &mut random);
            }
            if victim != 1 {
                primary = crash(primary, &mut primary_at(primary_address), &mut random);
            }
        }
        load.await_more(5);
        drop(ending);
        let outcomes = writers.into_iter().flat_map(|writer| writer.join().unwrap());
        (outcomes.collect::<Outcomes>(), (primary, mirror))
    });

    let (primary, mirror) = (admin(primary_address), admin(mirror_address));
    catch_up(&mirror, &primary);
    check("primary", &primary, &outcomes);
    check("mirror", &mirror, &outcomes);
    assert!(records(&mirror) == records(&primary));
}

#[test]
fn acknowledged_writes_outlive_kills_while_the_mirror_follows_the_log() {
    kill_under_load(1, "64MiB");
}

#[test]
fn acknowledged_writes_outlive_kills_while_the_mirror_needs_full_copies() {
    kill_under_load(2, "4000");
}

#[cfg(unix)]
#[test]
fn sigterm_answers_every_write_that_it_makes_and_exits_cleanly() {
    let folder = tempdir().unwrap();
    let (server, address) = Process::listen(&mut serve(folder.path(), own_address()));
    let (client, load) = (&admin(address), &Load::default());
    let _idle = admin(address);
    let acknowledged: BTreeMap<_, _> = thread::scope(|threads| {
        let write = move |writer| {
            let keys = (0..).map(|number| format!("{writer}/{number}"));
            let made = keys.take_while(|key| client.put(key, b"").is_ok());
            let made = made.inspect(|_| _ = load.acknowledged.fetch_add(1, Relaxed));
            made.map(|key| (key, Vec::new())).collect::<Vec<_>>()
        };
        let server = server;
        let writers: Vec<_> = (0..8).map(|writer| threads.spawn(move || write(writer))).collect();
        load.await_more(50);
        server.signal("TERM");
        assert_eq!(server.wait().status.code(), Some(0));
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let server = start(folder.path(), |builder| builder);
    assert_eq!(records(&admin(server.local_addr())), acknowledged);
}
