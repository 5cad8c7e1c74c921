//! Writes a timeline of handlers that <https://ui.perfetto.dev> opens: `timeline [FILE]`.
//!
//! Without a file, it writes a temporary one and checks it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use otus::{Executor, IoContext, Strand, time};
use tracing_subscriber::prelude::*;

fn record(path: &Path) -> io::Result<()> {
    let (layer, _flush_on_drop) = tracing_chrome::ChromeLayerBuilder::new()
        .writer(File::create(path)?)
        .include_args(true)
        .include_locations(false)
        .build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
        .map_err(io::Error::other)?;

    let ctx = IoContext::new()?;
    let strand = Strand::new(ctx.handle());
    for number in 1..=8 {
        let strand = strand.clone();
        ctx.submit(time::sleep(&ctx, Duration::from_millis(number)), move |_| {
            thread::sleep(Duration::from_millis(1));
            strand.post(|| thread::sleep(Duration::from_micros(500)));
        });
    }
    thread::scope(|threads| {
        threads.spawn(|| ctx.run());
        ctx.run().map(drop)
    })
}

fn main() -> io::Result<()> {
    if let Some(path) = env::args_os().nth(1).map(PathBuf::from) {
        return record(&path);
    }
    let file = tempfile::NamedTempFile::new()?;
    record(file.path())?;
    let timeline = fs::read_to_string(file.path())?;
    assert!(["timeline.rs", "Sleep", "strand"].iter().all(|word| timeline.contains(word)));
    println!("the timeline has {} events", timeline.matches("\"ph\"").count());
    Ok(())
}
