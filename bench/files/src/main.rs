//! Work on files, by `otus::run`, by tokio, by blocking calls of `std` and by `fio`. It needs Linux.
//!
//! `bench-files [ROW...]` prints a table of interleaved rounds. `bench-files --one ROW CONTESTANT` prints
//! only that contestant's CPU time. The times are those of the whole process, with any helper threads.
//! The files are made in the temporary directory, which must be on a disk.

mod blocking;
mod fio;
mod with_otus;
mod with_tokio;
mod work;

use std::time::Instant;
use std::{env, io};

use cpu_time::ProcessTime;
use otus::Backend;

use work::{Files, Work};

const ROUNDS: usize = 5;

const ROWS: &[(&str, Work, bool)] = &[
    ("lines", Work::Lines, false),
    ("reader", Work::LinesInPlace, false),
    ("copy", Work::Copy, false),
    ("stream_copy", Work::StreamCopy, false),
    ("small", Work::ReadSmall, false),
    ("open", Work::OpenSmall, false),
    ("save", Work::WriteSmall, false),
    ("pages", Work::ReadPages, false),
    ("scatter", Work::ScatterPages, false),
    ("cold_lines", Work::Lines, true),
    ("cold_small", Work::ReadSmall, true),
    ("direct", Work::Direct, false),
];

/// Nanoseconds for each unit of the work.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    wall: f64,
}

/// The first is the one that the others are compared with.
fn contestants(work: Work) -> &'static [&'static str] {
    match work {
        Work::Direct => &["fio", "fio_registered", "otus", "epoll", "tokio"],
        _ => &["tokio", "otus", "epoll", "std"],
    }
}

/// Times `job`, which gives the number of bytes that it moved.
async fn timed(work: Work, job: impl Future<Output = io::Result<u64>>) -> io::Result<Cost> {
    let (cpu, wall) = (ProcessTime::now(), Instant::now());
    assert_eq!(job.await?, work.bytes(), "the work was not done");
    let each = |time: std::time::Duration| time.as_nanos() as f64 / work.units().0 as f64;
    Ok(Cost { cpu: each(cpu.elapsed()), wall: each(wall.elapsed()) })
}

fn measure(contestant: &str, work: Work, is_cold: bool, files: &Files) -> io::Result<Cost> {
    files.prepare(work, is_cold)?;
    let on_otus = async |io| timed(work, with_otus::run(&io, work, files)).await;
    match contestant {
        "otus" => otus::run(on_otus),
        "epoll" => otus::ThreadPool::builder().backend(Backend::Epoll).run(on_otus),
        "tokio" => {
            tokio::runtime::Runtime::new()?.block_on(timed(work, with_tokio::run(work, files)))
        }
        "std" => {
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            runtime.block_on(timed(work, async { blocking::run(work, files) }))
        }
        "fio" => fio::run(&files.large, &[]),
        "fio_registered" => fio::run(&files.large, &["--fixedbufs", "--registerfiles"]),
        _ => Err(io::Error::other(format!("there is no contestant {contestant:?}"))),
    }
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn compare(key: &str, work: Work, is_cold: bool, files: &Files) -> io::Result<()> {
    let names = contestants(work);
    let round = |_| names.iter().map(|name| measure(name, work, is_cold, files)).collect();
    let rounds: Vec<Vec<Cost>> = (0..ROUNDS).map(round).collect::<io::Result<_>>()?;
    println!(
        "{:<28}{:>11}{:>8}{:>11}{:>8}",
        format!("{key}, per {}", work.units().1),
        "CPU ns",
        "speed",
        "wall ns",
        "speed"
    );
    for (index, name) in names.iter().enumerate() {
        print!("  {name:<26}");
        for figure in [|cost: Cost| cost.cpu, |cost: Cost| cost.wall] {
            let time = median(rounds.iter().map(|costs| figure(costs[index])));
            let speed = median(rounds.iter().map(|costs| figure(costs[0]) / figure(costs[index])));
            print!("{time:>11.1}{speed:>8.2}");
        }
        println!();
    }
    Ok(())
}

fn row(key: &str) -> io::Result<(Work, bool)> {
    let found = ROWS.iter().find(|(known, ..)| *known == key);
    let &(_, work, is_cold) =
        found.ok_or_else(|| io::Error::other(format!("there is no row {key:?}")))?;
    Ok((work, is_cold))
}

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let mut keys = Vec::from_iter(arguments.iter().map(String::as_str));
    let files = Files::new()?;
    if let ["--one", key, contestant] = keys[..] {
        let (work, is_cold) = row(key)?;
        println!("{}", measure(contestant, work, is_cold, &files)?.cpu);
        return Ok(());
    } else if keys.is_empty() {
        keys.extend(ROWS.iter().map(|(key, ..)| key));
    }
    for key in keys {
        let (work, is_cold) = row(key)?;
        compare(key, work, is_cold, &files)?;
    }
    Ok(())
}
