//! Cached 4 KiB reads from the start of a file to its end, on Otus and on `tokio::fs`.
//!
//! Both read from the file's position into one buffer, with one read at a time. The times are those
//! of the whole process, so they include any helper threads.

use std::path::Path;
use std::time::Instant;
use std::{fs, io};

use cpu_time::ProcessTime;
use otus::{Backend, IoContext};
use tokio::io::AsyncReadExt;

const READ: usize = 4096;
const READS: usize = 8192;
const ROUNDS: usize = 9;
const TARGET: f64 = 2.0;

/// Reads the file, and gives the sum of the first byte of each read.
type Reader<'a> = Box<dyn Fn() -> io::Result<usize> + 'a>;

async fn with_otus(ctx: &IoContext, path: &Path) -> io::Result<usize> {
    let file = otus::fs::File::open(ctx, path).await?;
    let (mut buffer, mut sum) = (Vec::with_capacity(READ), 0);
    for _ in 0..READS {
        buffer.clear();
        buffer = file.read_exact(buffer, READ).await?.1;
        sum += usize::from(buffer[0]);
    }
    Ok(sum)
}

async fn with_tokio(path: &Path) -> io::Result<usize> {
    let mut file = tokio::fs::File::open(path).await?;
    let (mut buffer, mut sum) = (vec![0; READ], 0);
    for _ in 0..READS {
        file.read_exact(&mut buffer).await?;
        sum += usize::from(buffer[0]);
    }
    Ok(sum)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("cached");
    let bytes: Vec<u8> = (0..=250).cycle().take(READ * READS).collect();
    let expected: usize = bytes.iter().step_by(READ).map(|&byte| usize::from(byte)).sum();
    fs::write(path, bytes)?;

    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let mut readers: Vec<(String, Reader)> =
        vec![("tokio::fs".to_owned(), Box::new(move || runtime.block_on(with_tokio(path))))];
    for &backend in Backend::ALL {
        if let Ok(ctx) = IoContext::builder().backend(backend).build() {
            let reader = move || ctx.block_on(with_otus(&ctx, path))?;
            readers.push((format!("otus on {backend}"), Box::new(reader)));
        }
    }

    let mut samples = vec![(Vec::new(), Vec::new()); readers.len()];
    for _ in 0..ROUNDS {
        for ((name, reader), (cpu, wall)) in readers.iter().zip(&mut samples) {
            let start = (ProcessTime::now(), Instant::now());
            assert_eq!(reader()?, expected, "{name} read the wrong bytes");
            cpu.push(start.0.elapsed().as_nanos() as f64 / READS as f64);
            wall.push(start.1.elapsed().as_nanos() as f64 / READS as f64);
        }
    }

    let medians: Vec<_> =
        samples.into_iter().map(|(cpu, wall)| (median(cpu), median(wall))).collect();
    println!(
        "Per cached 4 KiB read, median of {ROUNDS} rounds. The target is {TARGET}x tokio::fs."
    );
    println!("{:<18}{:>9}{:>8}{:>9}{:>8}", "", "CPU ns", "speed", "wall ns", "speed");
    for ((name, _), (cpu, wall)) in readers.iter().zip(&medians) {
        let (by_cpu, by_wall) = (medians[0].0 / cpu, medians[0].1 / wall);
        println!("{name:<18}{cpu:>9.0}{by_cpu:>7.1}x{wall:>9.0}{by_wall:>7.1}x");
    }
    Ok(())
}
