//! The command line and the environment.

use crate::input::{PASSWORD_VARIABLE, USER_VARIABLE, variable};
use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand};
use otus::tls::{ClientConfig, Roots};
use otus_store::{DEFAULT_ADDRESS, Endpoint, Role};
use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

/// A data server with durable records, users, mirrors and backups, and its client.
///
/// Clients and mirrors log in as OTUS_STORE_USER (by default admin), with OTUS_STORE_PASSWORD.
#[derive(Parser)]
#[command(name = "otus-store", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) reach: Reach,
}

#[derive(Args)]
#[command(next_help_heading = "Reaching a server")]
pub(crate) struct Reach {
    /// The server to call [default: 127.0.0.1:7400]
    #[arg(long, global = true, value_name = "ADDR")]
    pub(crate) server: Option<String>,
    /// Reach the server, or a mirror's primary, over TLS
    #[arg(long, global = true)]
    pub(crate) tls: bool,
    /// Like --tls, trusting the authorities in this PEM file instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) ca: Option<PathBuf>,
    /// How long to wait for a connection, and for each answer [default: 10 and 30]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a primary or a mirror, until Ctrl-C or SIGTERM
    Serve(Settings),
    /// Make a primary's data folder from a backup
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
        /// The data folder, which must not hold a store
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// Turn a stopped mirror's data folder into a primary's
    Promote {
        /// The mirror's data folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// Give a user of a stopped primary the password on standard input
    ResetPassword {
        #[arg(default_value = "admin")]
        name: String,
        /// The primary's data folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    #[command(flatten)]
    Call(Call),
}

#[derive(Args)]
pub(crate) struct Settings {
    /// The data folder, which is created if it is missing
    #[arg(long, value_name = "DIR")]
    pub(crate) data: PathBuf,
    /// Where to listen; port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value_t = DEFAULT_ADDRESS, value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// Be a read-only mirror of this primary
    #[arg(long, value_name = "ADDR", value_parser = host_and_port)]
    pub(crate) mirror_of: Option<String>,
    /// Serve over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "key")]
    pub(crate) cert: Option<PathBuf>,
    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub(crate) key: Option<PathBuf>,
    /// How many threads serve clients [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
    /// How much of the recent writes to keep for mirrors [default: 64 MiB]
    #[arg(long, value_name = "BYTES")]
    pub(crate) log_bytes: Option<u64>,
}

#[derive(Subcommand)]
pub(crate) enum Call {
    /// Store standard input as a record's value
    Put {
        key: String,
        #[command(flatten)]
        condition: Condition,
    },
    /// Write a record's value to standard output, as it is
    Get { key: String },
    /// Remove a record
    Delete { key: String },
    /// List the records and folders that start with a prefix
    List {
        prefix: Option<String>,
        /// List what is in the folders instead
        #[arg(long, short)]
        recursive: bool,
    },
    /// Print the changes to the keys that start with a prefix, as they are made
    Watch {
        prefix: Option<String>,
        /// Start after the write with this number, instead of now
        #[arg(long, value_name = "SEQUENCE")]
        after: Option<u64>,
        /// Fail unless that write is of this run, as it may not be on a restored or promoted server
        #[arg(long, requires = "after")]
        run: Option<u64>,
    },
    /// Describe the server
    Info {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Exit with 0 if the server is healthy, and otherwise say why not
    Health {
        /// A mirror that lacks more writes than this is unhealthy
        #[arg(long, value_name = "WRITES")]
        max_lag: Option<u64>,
    },
    /// Save the records and users of a running primary or mirror
    Backup {
        /// Where to save them, or - for standard output
        file: PathBuf,
    },
    /// Give the space of deleted records back to the disk, while other calls wait
    Compact,
    /// Manage users
    #[command(subcommand)]
    User(UserCall),
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Conditions (the exit status is 3 if the record is not as expected)")]
pub(crate) struct Condition {
    /// Only if the record's value is this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) if_value: Option<OsString>,
    /// Only if the record's value is what this file holds
    #[arg(long, value_name = "FILE")]
    pub(crate) if_file: Option<PathBuf>,
    /// Only if there is no such record
    #[arg(long)]
    pub(crate) if_absent: bool,
}

#[derive(Subcommand)]
pub(crate) enum UserCall {
    /// List the users and their roles
    List,
    /// Add a user, with the password on standard input
    Add {
        name: String,
        /// reader, writer or admin
        #[arg(value_parser = role)]
        role: Role,
    },
    /// Remove a user
    Remove { name: String },
    /// Give a user another role
    Role {
        name: String,
        /// reader, writer or admin
        #[arg(value_parser = role)]
        role: Role,
    },
    /// Give a user, by default yourself, the password on standard input
    Password { name: Option<String> },
}

impl Reach {
    /// The server at `address`, with the environment's user.
    pub(crate) fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let user = variable(USER_VARIABLE)?.unwrap_or_else(|| "admin".into());
        let password = variable(PASSWORD_VARIABLE)?
            .with_context(|| format!("set {PASSWORD_VARIABLE} to the password of {user:?}"))?;
        let mut endpoint = Endpoint::new(address.trim(), user, password);
        if let Some(timeout) = self.timeout {
            endpoint = endpoint.timeout(timeout);
        }
        Ok(match &self.ca {
            Some(ca) => {
                endpoint.tls(&ClientConfig::builder().roots(Roots::from_pem_file(ca)?).build()?)
            }
            None if self.tls => endpoint.tls(&ClientConfig::new()?),
            None => endpoint,
        })
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|seconds| *seconds > 0.0);
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| time.as_secs() < 1 << 30).context("expected a positive number of seconds")
}

fn address(text: &str) -> Result<SocketAddr> {
    let found = host_and_port(text)?.to_socket_addrs()?;
    found.min_by_key(SocketAddr::is_ipv6).context("the host has no address")
}

/// Looks nothing up: a mirror must start while its primary's name cannot be found.
fn host_and_port(text: &str) -> Result<String> {
    match text.trim().rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            Ok(text.trim().into())
        }
        _ => bail!("expected HOST:PORT, such as {DEFAULT_ADDRESS}"),
    }
}

fn role(text: &str) -> Result<Role> {
    let mut roles = [Role::Reader, Role::Writer, Role::Admin].into_iter();
    roles
        .find(|role| role.to_string().eq_ignore_ascii_case(text))
        .context("expected reader, writer or admin")
}
