//! Gets and durable puts with 256 clients: otus-store beside Redis, on loopback.
//!
//! `cargo run --release -p bench-store [ROUNDS [PROGRAM]]`, on Linux with two cores and
//! `redis-server`. The data goes under `TMPDIR`, which should be on a disk. `PROGRAM` is another
//! build of `otus-store`, such as an earlier release, to measure in place of Redis.
//!
//! Each server has one core and the load has another. The load is the same code for both: every
//! client has one call in flight, sends bytes that were encoded beforehand, and checks the reply.
//! It may be what limits the rate, so the server's CPU time for each call is reported too.

mod load;
mod servers;

use anyhow::{Context, Result};
use load::{Exchange, Figures};
use otus::LocalContext;
use servers::Contestant;
use std::env;

const CLIENTS: usize = 256;
const KEYS: usize = 10_000;
const VALUE_BYTES: usize = 64;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let rounds = match &arguments[..] {
        [mode, folder] if mode == "--serve" => return servers::serve_otus(folder),
        [rounds, ..] => rounds.parse::<std::num::NonZero<usize>>().context("ROUNDS")?.get(),
        _ => 7,
    };
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let [server_core, .., load_core] = cores[..] else { anyhow::bail!("this needs two cores") };

    // The servers inherit the first core.
    core_affinity::set_for_current(server_core);
    let (name, rival) = match arguments.get(1) {
        Some(program) => (program.as_str(), Contestant::program(program)?),
        None => ("Redis", Contestant::redis()?),
    };
    let mut contestants = [Contestant::otus()?, rival];
    core_affinity::set_for_current(load_core);
    let ctx = LocalContext::new()?;
    for contestant in &mut contestants {
        load::prepare(&ctx, contestant)?;
    }

    println!("{CLIENTS} clients, {KEYS} keys, values of {VALUE_BYTES} bytes, {rounds} rounds\n");
    println!("| Median | otus-store | {name} | Ratio, by round |\n|---|---|---|---|");
    compare(&ctx, &contestants, rounds, "get", |contestant| &contestant.gets)?;
    compare(&ctx, &contestants, rounds, "durable put", |contestant| &contestant.puts)
}

fn compare(
    ctx: &LocalContext,
    contestants: &[Contestant; 2],
    rounds: usize,
    call: &str,
    exchanges: fn(&Contestant) -> &std::rc::Rc<[Exchange]>,
) -> Result<()> {
    let mut figures: [Vec<Figures>; 2] = Default::default();
    for round in 0..rounds {
        for turn in [round % 2, 1 - round % 2] {
            let contestant = &contestants[turn];
            figures[turn].push(load::measure(ctx, contestant, exchanges(contestant))?);
        }
    }
    let row = |title: String, digits: usize, pick: fn(&Figures) -> f64| {
        let [ours, theirs] = figures.each_ref().map(|own| own.iter().map(pick));
        let ratio = median(ours.clone().zip(theirs.clone()).map(|(ours, theirs)| ours / theirs));
        let (ours, theirs) = (median(ours), median(theirs));
        println!("| {title} | {ours:.digits$} | {theirs:.digits$} | {ratio:.2} |");
    };
    row(format!("{call}s a second"), 0, |figures| figures.per_second);
    row(format!("server CPU for a {call}, µs"), 2, |figures| figures.cpu_micros);
    if figures[1].iter().all(|figures| figures.bytes_written > 0.0) {
        row(format!("bytes written for a {call}"), 0, |figures| figures.bytes_written);
    }
    Ok(())
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
