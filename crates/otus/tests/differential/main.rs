//! Seeded scripts of a peer's behaviour, played against blocking `std` calls and against every back
//! end. Both must give the same bytes and the same ending.
//!
//! A failure prints its seed and its script, and `OTUS_TEST_SEED` plays that seed alone, many times
//! over: a seed fixes what the peer does and in which order, but not how the threads race.
//! `OTUS_TEST_LONG=1` plays more seeds.
//!
//! A script has one right result only if it avoids what the system leaves to chance. That has been
//! worked out for Linux, so other systems play only the plainer TCP scripts.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[path = "../support/mod.rs"]
mod support;

mod link;
#[cfg(target_os = "linux")]
mod linux;
mod peer;
mod reference;
mod script;
#[cfg(feature = "sim")]
mod simulated;
mod subject;
mod transcript;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use link::End;
use peer::{Cues, Peer};
use script::{Script, Transport};
use support::{backends, real_backends, rounds};
use transcript::{Recorder, Transcript};

/// Scripts spend most of their time waiting, and a crowd of them varies the races.
const SCRIPTS_AT_ONCE: usize = 12;
const MOST_FAILURES: usize = 12;
const REPLAYS: usize = 100;
/// A play that passes takes a second at most on a quiet machine.
const HANG: Duration = Duration::from_secs(30);

/// Plays `script` against `near_side`. A play that hangs is reported, and its threads are left.
fn play(
    script: &Arc<Script>,
    near_side: impl FnOnce(&Arc<Script>, &End, Cues, &Arc<Recorder>) + Send + 'static,
) -> Result<Transcript, String> {
    let recorder = Arc::new(Recorder::default());
    let (finished, outcome) = mpsc::channel();
    thread::spawn({
        let (script, recorder) = (script.clone(), recorder.clone());
        move || {
            let (near, far) = link::connect(&script).expect("a link for the script");
            let (peer, cues) = Peer::new(&script, &near, far, &recorder);
            let outcome = thread::scope(|threads| {
                let peer = threads.spawn(|| peer.run());
                near_side(&script, &near, cues, &recorder);
                peer.join().unwrap().map(drop)
            });
            _ = finished.send(outcome);
        }
    });
    let fault = match outcome.recv_timeout(HANG) {
        Ok(Ok(())) => return Ok(recorder.transcript()),
        Ok(Err(error)) => format!("the peer failed ({error})"),
        Err(RecvTimeoutError::Timeout) => "hung".to_owned(),
        Err(RecvTimeoutError::Disconnected) => "panicked".to_owned(),
    };
    Err(format!("{fault} after {}", recorder.transcript()))
}

/// Describes the first back end that differs from the reference.
fn compare(script: &Arc<Script>) -> Result<(), String> {
    let expected = play(script, reference::run).map_err(|fault| format!("std {fault}"))?;
    if !expected.follows(script) {
        return Err(format!("the script has more than one result: std gave {expected}"));
    }
    #[cfg(feature = "sim")]
    if support::simulated_backend().is_some() && simulated::can_play(script) {
        let got = simulated::play(script).map_err(|fault| format!("the simulator {fault}"))?;
        if !got.agrees_with(&expected) {
            return Err(format!("the simulator gave {got}\n  std gave {expected}"));
        }
    }
    real_backends().iter().try_for_each(|&backend| {
        let near_side = move |script: &_, near: &_, cues, recorder: &_| {
            subject::run(backend, script, near, cues, recorder);
        };
        match play(script, near_side) {
            Ok(got) if got.agrees_with(&expected) => Ok(()),
            Ok(got) => Err(format!("{backend} gave {got}\n  std gave {expected}")),
            Err(fault) => Err(format!("{backend} {fault}\n  std gave {expected}")),
        }
    })
}

fn compare_many(quick: usize, script_of: impl Fn(u64) -> Script + Sync) {
    let seeds = match env::var("OTUS_TEST_SEED") {
        Ok(seed) => vec![seed.trim().parse().expect("OTUS_TEST_SEED is a number"); REPLAYS],
        Err(_) => Vec::from_iter(0..rounds(quick, 50 * quick) as u64),
    };
    backends();
    let (seeds, failures) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next_seed = || {
        let may_go_on = failures.lock().unwrap().len() < MOST_FAILURES;
        seeds.lock().unwrap().next().filter(|_| may_go_on)
    };
    let work = || {
        while let Some(seed) = next_seed() {
            let script = Arc::new(script_of(seed));
            if let Err(difference) = compare(&script) {
                failures.lock().unwrap().push(format!("seed {seed}: {difference}\n  {script:?}"));
            }
        }
    };
    thread::scope(|threads| (0..SCRIPTS_AT_ONCE).for_each(|_| _ = threads.spawn(work)));
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

#[test]
fn a_tcp_stream_reads_as_it_does_in_std() {
    compare_many(200, |seed| Script::new(Transport::Tcp, seed));
}

#[cfg(target_os = "linux")]
mod on_linux {
    use super::{Script, Transport, compare_many};

    #[test]
    fn a_reset_reaches_a_read_though_a_write_on_another_thread_races_for_it() {
        compare_many(100, Script::race_for_a_reset);
    }

    #[test]
    fn a_unix_stream_reads_as_it_does_in_std() {
        compare_many(120, |seed| Script::new(Transport::UnixStream, seed));
    }

    #[test]
    fn a_message_socket_reads_as_it_does_in_std() {
        compare_many(40, |seed| Script::new(Transport::Messages, seed));
    }

    #[test]
    fn a_pipe_reads_as_it_does_in_std() {
        compare_many(20, |seed| Script::new(Transport::Pipe, seed));
    }

    #[test]
    fn a_fifo_reads_as_it_does_in_std() {
        compare_many(30, |seed| Script::new(Transport::Fifo, seed));
    }

    #[test]
    fn a_terminals_master_reads_as_it_does_in_std() {
        compare_many(30, |seed| Script::new(Transport::TerminalMaster, seed));
    }

    #[test]
    fn a_terminals_slave_reads_as_it_does_in_std() {
        compare_many(20, |seed| Script::new(Transport::TerminalSlave, seed));
    }
}
