//! Direct reads by `fio` with its io_uring engine, which times itself.

use std::io;
use std::path::Path;
use std::process::Command;

use crate::Cost;
use crate::work::{DIRECT_READS, IN_FLIGHT, PAGE};

/// Places in the line of `--minimal`.
const MILLISECONDS: usize = 8;
const USER_PERCENT: usize = 87;
const SYSTEM_PERCENT: usize = 88;

pub fn run(path: &Path, more_options: &[&str]) -> io::Result<Cost> {
    let output = Command::new("fio")
        .args(["--name=direct", "--minimal", "--ioengine=io_uring", "--direct=1", "--rw=randread"])
        .args(["--norandommap", "--gtod_reduce=1", "--iodepth_batch_complete_min=1"])
        .arg(format!("--filename={}", path.display()))
        .arg(format!("--bs={PAGE}"))
        .arg(format!("--io_size={}", DIRECT_READS * PAGE))
        .args(
            ["iodepth", "iodepth_batch_submit", "iodepth_batch_complete_max"]
                .map(|it| format!("--{it}={IN_FLIGHT}")),
        )
        .args(more_options)
        .output()?;
    let line = String::from_utf8_lossy(&output.stdout);
    let field = |index| {
        let number =
            line.split(';').nth(index).and_then(|it| it.trim_end_matches('%').parse().ok());
        number.ok_or_else(|| io::Error::other(format!("fio failed: {output:?}")))
    };
    let [time, user, system]: [f64; 3] =
        [field(MILLISECONDS)?, field(USER_PERCENT)?, field(SYSTEM_PERCENT)?];
    let wall = time * 1e6 / DIRECT_READS as f64;
    Ok(Cost { cpu: wall * (user + system) / 100.0, wall })
}
