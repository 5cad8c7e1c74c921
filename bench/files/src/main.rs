//! Work on files, by `otus::run`, by tokio, by blocking calls of `std` and by `fio`. It needs Linux.
//!
//! `bench-files ROUNDS [ROW...]` prints a Markdown table of interleaved rounds. The times are those of the
//! whole process, with any helper threads. The files are made in the temporary directory, which must be on
//! a disk.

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

struct Row {
    key: &'static str,
    title: &'static str,
    work: Work,
    is_cold: bool,
}

const fn row(key: &'static str, title: &'static str, work: Work) -> Row {
    Row { key, title, work, is_cold: false }
}

const ROWS: &[Row] = &[
    row("lines", "128 MiB by lines, with `read_until`", Work::Lines),
    row("reader", "The same, with a `Reader`", Work::LinesInPlace),
    row("pages", "4 KiB at a time, with `read_exact`", Work::ReadPages),
    row("copy", "Copying 128 MiB with `fs::copy`", Work::Copy),
    row("stream_copy", "The same, with `io::copy`", Work::StreamCopy),
    row("small", "Files of 2 KB, with `fs::read`", Work::ReadSmall),
    row("open", "The same, with `open`, `stat` and `read_exact`", Work::OpenSmall),
    row("save", "New files of 2 KB, with `fs::write`", Work::WriteSmall),
    row("scatter", "Scattered writes of 4 KiB, one at a time", Work::ScatterPages),
    Row {
        is_cold: true,
        ..row("cold_lines", "Cold: 128 MiB by lines, with `read_until`", Work::Lines)
    },
    Row {
        is_cold: true,
        ..row("cold_small", "Cold: files of 2 KB, with `fs::read`", Work::ReadSmall)
    },
    row("direct", "Random direct reads of 4 KiB, 32 in flight", Work::Direct),
];

/// Nanoseconds for each unit of the work.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    wall: f64,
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

/// The row's line of the table.
fn compare(row: &Row, rounds: usize, files: &Files) -> io::Result<String> {
    // Otus on each back end, the peer, the floor, and epoll's peer if that is another.
    let names: &[&str] = match row.work {
        Work::Direct => &["otus", "epoll", "fio", "fio_registered", "tokio"],
        _ => &["otus", "epoll", "tokio", "std"],
    };
    let mut costs = vec![Vec::new(); names.len()];
    for round in 0..rounds {
        for place in (0..names.len()).map(|place| (place + round) % names.len()) {
            costs[place].push(measure(names[place], row.work, row.is_cold, files)?);
        }
    }
    let [own, on_epoll, peer, floor, ..] = &costs[..] else { unreachable!("there are four") };
    let ratios = |peer: &[Cost], own: &[Cost]| {
        let cpu = median(peer.iter().zip(own).map(|(peer, own)| peer.cpu / own.cpu));
        let rate = median(peer.iter().zip(own).map(|(peer, own)| peer.wall / own.wall));
        format!("{cpu:.2}, {rate:.2}")
    };
    let (title, unit) = (row.title, row.work.units().1);
    let time = median(own.iter().map(|cost| cost.cpu));
    let on_epoll = ratios(costs.get(4).unwrap_or(peer), on_epoll);
    let (own, floor) = (ratios(peer, own), ratios(peer, floor));
    Ok(format!("| {title} | **{own}** | {on_epoll} | {floor} | {time:.0} ns a {unit} |"))
}

fn main() -> io::Result<()> {
    let mut arguments = env::args().skip(1);
    let rounds = arguments.next().and_then(|it| it.parse().ok()).filter(|&rounds| rounds > 0);
    let rounds = rounds.ok_or_else(|| io::Error::other("usage: bench-files ROUNDS [ROW...]"))?;
    let find = |key: String| {
        let found = ROWS.iter().find(|row| row.key == key);
        found.ok_or_else(|| io::Error::other(format!("there is no row {key:?}")))
    };
    let mut rows: Vec<&Row> = arguments.map(find).collect::<io::Result<_>>()?;
    if rows.is_empty() {
        rows.extend(ROWS);
    }
    let files = Files::new()?;
    println!("| Work | io_uring | epoll | The floor | Otus's CPU time |\n|---|---|---|---|---|");
    for row in rows {
        println!("{}", compare(row, rounds, &files)?);
    }
    Ok(())
}
