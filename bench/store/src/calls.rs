//! Gets and durable puts with 256 clients, beside Redis.
//!
//! Each server has one core and the load has another. The load is the same code for both: every
//! client has one call in flight, sends bytes that were encoded beforehand, and checks the reply.
//! It may be what limits the rate, so the server's CPU time for each call is reported too.

use crate::load::{self, CLIENTS, Figures};
use crate::median;
use crate::plant::{TAGS, tag, time};
use crate::servers::{Contestant, KEYS, VALUE_BYTES};
use anyhow::{Result, bail};
use otus::LocalContext;
use std::path::Path;

const ROUNDS: usize = 7;

/// A round of new keys is long enough to have the work of two checkpoints in it.
const READINGS_IN_ROUND: usize = 120_000;

pub fn run(program: &Path) -> Result<()> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let [server_core, .., load_core] = cores[..] else { bail!("this needs two cores") };

    // The servers inherit the first core.
    core_affinity::set_for_current(server_core);
    let mut contestants = [Contestant::store(program)?, Contestant::redis()?];
    core_affinity::set_for_current(load_core);
    let ctx = &LocalContext::new()?;
    for contestant in &mut contestants {
        load::prepare(ctx, contestant)?;
    }

    println!("{CLIENTS} clients, {KEYS} keys, values of {VALUE_BYTES} bytes, {ROUNDS} rounds\n");
    println!("| Median | otus-store | Redis | Ratio, by round |\n|---|---|---|---|");
    compare(&contestants, "Gets", |it, _| load::at_random(ctx, it, &it.gets))?;
    compare(&contestants, "Durable puts", |it, _| load::at_random(ctx, it, &it.puts))?;
    compare(&contestants, "Durable puts of new readings", |it, round| {
        let numbers = round * READINGS_IN_ROUND..(round + 1) * READINGS_IN_ROUND;
        let key = |number| format!("plant/{}/{}", tag(number), time(number / TAGS));
        load::once_each(ctx, it, &numbers.map(|number| it.put(&key(number), number)).collect())
    })
}

fn compare(
    contestants: &[Contestant; 2],
    calls: &str,
    measure: impl Fn(&Contestant, usize) -> Result<Figures>,
) -> Result<()> {
    let mut figures: [Vec<Figures>; 2] = Default::default();
    for round in 0..ROUNDS {
        for turn in [round % 2, 1 - round % 2] {
            figures[turn].push(measure(&contestants[turn], round)?);
        }
    }
    let row = |title: &str, digits: usize, pick: fn(&Figures) -> f64| {
        let [ours, theirs] = figures.each_ref().map(|own| own.iter().map(pick));
        let ratio = median(ours.clone().zip(theirs.clone()).map(|(ours, theirs)| ours / theirs));
        let (ours, theirs) = (median(ours), median(theirs));
        println!("| {calls}: {title} | {ours:.digits$} | {theirs:.digits$} | {ratio:.2} |");
    };
    row("calls a second", 0, |figures| figures.per_second);
    row("server CPU for each, µs", 2, |figures| figures.cpu_micros);
    if figures[1].iter().all(|figures| figures.bytes_written > 0.0) {
        row("bytes written for each", 0, |figures| figures.bytes_written);
    }
    Ok(())
}
