//! otus-store on loopback: its calls beside those of Redis, an import, and a start after a kill.
//!
//! `cargo run --release -p bench-store [calls | plant]`, on Linux with two cores and
//! `redis-server`. The data goes under `TMPDIR`, which should be on a disk with 3 GB of room.

mod calls;
mod load;
mod plant;
mod process;
mod servers;

use anyhow::{Result, bail};
use std::env;

fn main() -> Result<()> {
    let program = &process::build_program()?;
    match env::args().nth(1).as_deref() {
        Some("calls") => calls::run(program),
        Some("plant") => plant::run(program),
        // The calls come last, since they tie this thread and its children to one core.
        None => plant::run(program).and_then(|()| calls::run(program)),
        Some(other) => bail!("expected calls or plant, and not {other:?}"),
    }
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
