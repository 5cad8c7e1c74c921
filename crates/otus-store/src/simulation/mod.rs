//! A primary, its mirrors and their clients in Otus's simulator, through faults that a seed chooses.
//! The crate's README says what is checked, and how to run more seeds or replay one.

// Each module imports only from those above it.
mod disk;

mod ledger;

mod cluster;

mod faults;

mod clients;

mod watcher;

mod audit;

mod first_start;

mod plain_text;

use cluster::Cluster;
use faults::{CLIENTS, DISK_BYTES, DISK_TICK, WATCHER};
use otus::sim::{Builder, Sim};
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Once;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, panic, thread};

const SEEDS_VARIABLE: &str = "OTUS_STORE_SEEDS";
const USUAL_SEEDS: Range<u64> = 0..150;

/// A deadlock on a lock of `std` stops the simulator itself, so only real time can show it.
const LONGEST_RUN: Duration = Duration::from_secs(60);

thread_local!(static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) });

#[test]
fn no_mix_of_faults_loses_splits_or_repeats_a_write_or_keeps_the_mirrors_apart() -> io::Result<()> {
    let (seeds, (starting, started)) = (seeds(), mpsc::channel());
    let runner = thread::spawn(move || {
        let (mut runs, mut writes, mut mirrored, mut promotions) = (0, 0, 0, 0);
        Sim::builder().run_seeds(seeds, |sim| {
            _ = starting.send(sim.seed());
            *sim = settings(sim.seed()).build(sim.seed());
            let outcome = run(sim)?;
            runs += 1;
            writes += outcome.writes;
            mirrored += outcome.mirrored;
            promotions += usize::from(outcome.has_promoted);
            Ok(())
        })?;
        println!(
            "{runs} seeds made {writes} writes ({mirrored} on a mirror) and {promotions} promotions"
        );
        let is_rich = writes > 15 * runs && mirrored > 2 * runs && promotions > runs / 50;
        assert!(runs < 100 || is_rich, "too little happens");
        Ok(())
    });
    let mut seed = 0;
    loop {
        match started.recv_timeout(LONGEST_RUN) {
            Ok(next) => seed = next,
            Err(RecvTimeoutError::Timeout) => panic!("seed {seed} hangs"),
            Err(RecvTimeoutError::Disconnected) => return runner.join().unwrap(),
        }
    }
}

#[test]
fn a_seed_replays() -> io::Result<()> {
    (0..4).try_for_each(|seed| settings(seed).check_replay(seed, |sim| run(sim).map(drop)))
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var(SEEDS_VARIABLE) else { return USUAL_SEEDS };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.trim().parse().ok();
    let range = number(start).zip(number(end)).map(|(start, end)| start..end);
    range.unwrap_or_else(|| panic!("{SEEDS_VARIABLE} is {text:?}, and not like 500 or 500..900"))
}

/// One seed in four has slow links.
fn settings(seed: u64) -> Builder {
    let settings = Sim::builder()
        .announced_restarts()
        .disk_capacity(DISK_BYTES)
        .disk_latency(DISK_TICK..=6 * DISK_TICK);
    match seed % 8 {
        0 => settings.latency(Duration::from_millis(1)..=Duration::from_millis(20)),
        1 => settings.bandwidth(200_000),
        _ => settings,
    }
}

struct Outcome {
    writes: usize,
    mirrored: usize,
    has_promoted: bool,
}

fn run(sim: &mut Sim) -> io::Result<Outcome> {
    note_panics();
    let cluster = Cluster::start(sim);
    let (writing, watching, auditing) = (cluster.clone(), cluster.clone(), cluster.clone());
    sim.host(CLIENTS, move |io| clients::run(writing.clone(), io));
    sim.host(WATCHER, move |io| watcher::run(watching.clone(), io));
    faults::inflict(sim, &cluster)?;
    sim.client("auditor", move |io| audit::run(auditing, io));
    sim.run()?;
    FIRST_PANIC.take().map_or(Ok(()), |panic| Err(io::Error::other(panic)))?;
    let ledger = cluster.ledger.borrow();
    Ok(Outcome {
        writes: ledger.acknowledged(),
        mirrored: ledger.mirrored,
        has_promoted: cluster.primary.get() != 0,
    })
}

/// A server catches its panics, and its clients would take one for a failure of the disk.
fn note_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST_PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            earlier(panic);
        }));
    });
}
