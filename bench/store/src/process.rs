//! The programs under measurement, and what Linux counts for each.

use anyhow::{Context, Result, ensure};
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

pub const PASSWORD: &str = "benchmark";
const LISTENING: &str = "listening on ";

/// Builds the `otus-store` program beside this one, with the same profile.
pub fn build_program() -> Result<PathBuf> {
    let program = env::current_exe()?.with_file_name("otus-store");
    let profile = program.parent().and_then(Path::file_name).context("no folder")?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "-q", "-p", "bench-store", "-p", "otus-store", "--profile"]).arg(profile);
    ensure!(cargo.status()?.success(), "cannot build otus-store");
    Ok(program)
}

/// Runs a primary with the default settings.
pub fn serve(program: &Path, folder: &Path) -> Result<(Process, SocketAddr)> {
    let mut command = Command::new(program);
    command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(folder).stderr(Stdio::null());
    let mut server = Process::start(&mut command)?;
    let address = server.line_with(LISTENING)?.trim_start_matches(LISTENING).parse()?;
    Ok((server, address))
}

/// A drop kills it.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.env("OTUS_STORE_PASSWORD", PASSWORD).stdout(Stdio::piped()).spawn();
        child.map(Self).with_context(|| format!("cannot run {:?}", command.get_program()))
    }

    pub fn line_with(&mut self, text: &str) -> Result<String> {
        let output = BufReader::new(self.0.stdout.as_mut().context("no output")?);
        let mut lines = output.lines().map_while(io::Result::ok);
        lines.find(|line| line.contains(text)).context("the server did not start")
    }

    /// Fails if it has ended with an error.
    pub fn is_running(&mut self) -> Result<bool> {
        let Some(status) = self.0.try_wait()? else { return Ok(true) };
        ensure!(status.success(), "the program ended with {status}");
        Ok(false)
    }

    /// The time that its threads have run, in the kernel or out of it.
    pub fn cpu_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id()))?;
        let times = threads.map(|thread| {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
        });
        times.sum()
    }

    /// What it has sent towards the disk, in whole pages, without the file system's journal.
    pub fn bytes_written(&self) -> Result<u64> {
        self.figure("io", "write_bytes:")
    }

    pub fn peak_memory(&self) -> Result<u64> {
        Ok(self.figure("status", "VmHWM:")? << 10)
    }

    fn figure(&self, file: &str, name: &str) -> Result<u64> {
        let figures = fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))?;
        let figure = figures.split_whitespace().skip_while(|word| *word != name).nth(1);
        Ok(figure.with_context(|| format!("the kernel has no {name}"))?.parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
