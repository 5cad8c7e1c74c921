//! The command line.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, Parser, value_parser};
use otus::{Backend, Builder};

/// An echo server, a load generator and a probe, built on the Otus proactor.
#[derive(Parser)]
#[command(name = "otus", version)]
pub(crate) enum Command {
    /// Run a TCP echo server until it is interrupted
    Echo(Echo),
    /// Load an echo server, check every byte, and report throughput and latency
    Load(Load),
    /// Run the echo server and the load on loopback for a few seconds
    Demo(Demo),
    /// Show the back ends and ring features of this machine
    Probe,
}

#[derive(Args)]
pub(crate) struct Echo {
    /// The address to listen on, such as 127.0.0.1:7000; port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// Threads that serve clients
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) threads: u16,
    #[command(flatten)]
    pub(crate) backend: BackendChoice,
    /// Give each thread a context of its own, instead of sharing one
    #[arg(long)]
    pub(crate) local: bool,
    /// Look for work this long before sleeping, which trades a core for latency
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 0)]
    pub(crate) busy_poll: u64,
}

#[derive(Args)]
pub(crate) struct Load {
    /// The echo server's address
    #[arg(value_name = "ADDR", value_parser = address)]
    pub(crate) server: SocketAddr,
    /// Connections, each with one message in flight
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) connections: u32,
    /// Bytes in a message
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = value_parser!(u32).range(1..=64 << 20))]
    pub(crate) size: u32,
    /// How long to run
    #[arg(long, value_name = "S", default_value = "5", value_parser = seconds, allow_negative_numbers = true)]
    pub(crate) seconds: Duration,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) backend: BackendChoice,
}

#[derive(Args)]
pub(crate) struct Demo {
    /// How long to run
    #[arg(long, value_name = "S", default_value = "3", value_parser = seconds, allow_negative_numbers = true)]
    pub(crate) seconds: Duration,
    #[command(flatten)]
    pub(crate) backend: BackendChoice,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct BackendChoice {
    /// io_uring, epoll, kqueue, poll or iocp [default: OTUS_BACKEND, or the best that works]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
}

impl BackendChoice {
    pub(crate) fn apply<C>(self, builder: Builder<C>) -> Builder<C> {
        self.backend.into_iter().fold(builder, Builder::backend)
    }
}

/// Exits after printing help. An error comes back as one line.
pub(crate) fn parse() -> Result<Command, String> {
    Command::try_parse().map_err(|error| {
        if !error.use_stderr()
            || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        {
            error.exit();
        }
        let text = error.to_string();
        let cause = text.lines().take_while(|line| {
            !line.starts_with("Usage:") && !line.starts_with("For more information")
        });
        let words: Vec<&str> = cause.flat_map(str::split_whitespace).skip(1).collect();
        words.join(" ")
    })
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text
        .trim()
        .to_socket_addrs()
        .map_err(|error| format!("{error}; expected HOST:PORT, such as 127.0.0.1:7000"))?;
    // A server given a name like `localhost` most often listens on its IPv4 address.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected a number of seconds from 0.001 to 86400".to_owned())
}
