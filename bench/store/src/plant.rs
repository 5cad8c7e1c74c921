//! Importing a plant's readings, and starting after a kill with ten million of them.
//!
//! The readings come in the order of time and are stored by tag, so each checkpoint writes to a
//! thousand places in the tree.

use crate::median;
use crate::process::{PASSWORD, Process, serve};
use anyhow::{Result, ensure};
use otus_store::{BlockingClient, Endpoint};
use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, tempdir};

pub const TAGS: usize = 1000;
const MILLION: usize = 1_000_000;
const KILLS: usize = 5;

/// More than the server lets wait for a checkpoint, so that a kill leaves much to replay.
const READINGS_BEFORE_KILL: usize = 200_000;

pub fn run(program: &Path) -> Result<()> {
    let folder = tempdir()?;
    let (mut server, mut address) = serve(program, folder.path())?;
    println!("| Measure | Seconds | The importer's peak memory, MiB |\n|---|---|---|");
    let mut stored = 0;
    for count in [MILLION, 9 * MILLION] {
        let (seconds, memory) = import(program, address, stored..stored + count)?;
        println!("| Importing {count} readings | {seconds:.1} | {} |", memory >> 20);
        stored += count;
    }

    let mut starts = Vec::new();
    for _ in 0..KILLS {
        import(program, address, stored..stored + READINGS_BEFORE_KILL)?;
        stored += READINGS_BEFORE_KILL;
        drop(server);
        let started = Instant::now();
        (server, address) = serve(program, folder.path())?;
        let client = BlockingClient::open(&Endpoint::new(address.to_string(), "admin", PASSWORD))?;
        let last = format!("plant/{}/{}", tag(stored - 1), time((stored - 1) / TAGS));
        ensure!(client.get(&last)? == value(stored - 1), "{last} has a wrong value");
        starts.push(started.elapsed().as_secs_f64());
        ensure!(client.info()?.records == stored as u64, "the kill has cost records");
    }
    let slowest = starts.iter().copied().fold(0.0, f64::max);
    println!("| From a kill to the first get, median | {:.2} | |", median(starts.into_iter()));
    println!("| The slowest of those {KILLS} | {slowest:.2} | |");

    drop(server);
    let (started, mut verify) = (Instant::now(), Command::new(program));
    ensure!(verify.args(["verify", "--data"]).arg(folder.path()).output()?.status.success());
    println!("| `verify` of {stored} records | {:.1} | |\n", started.elapsed().as_secs_f64());
    Ok(())
}

pub fn tag(reading: usize) -> String {
    format!("area{:02}/tag{:02}", reading % TAGS / 100, reading % 100)
}

pub fn time(second: usize) -> String {
    format!("2027-01-31T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60)
}

fn value(reading: usize) -> String {
    format!("{}.{:02}", reading % 997, reading % 89)
}

/// Gives the seconds that it took, and the importer's peak memory in bytes.
fn import(program: &Path, server: SocketAddr, readings: Range<usize>) -> Result<(f64, u64)> {
    let mut file = BufWriter::new(NamedTempFile::new()?);
    writeln!(file, "time,tag,value")?;
    for reading in readings {
        writeln!(file, "{},{},{}", time(reading / TAGS), tag(reading), value(reading))?;
    }
    let file = file.into_inner()?;
    let mut command = Command::new(program);
    command.arg("import").arg(file.path()).args(["--server", &server.to_string()]);
    command.args(["--key", "plant/{tag}/{time}", "--value", "{value}"]).stderr(Stdio::null());
    let (started, mut importer) = (Instant::now(), Process::start(&mut command)?);
    let mut memory = 0;
    while importer.is_running()? {
        // A process that has just ended has no such figure.
        memory = importer.peak_memory().unwrap_or(memory);
        thread::sleep(Duration::from_millis(5));
    }
    Ok((started.elapsed().as_secs_f64(), memory))
}
