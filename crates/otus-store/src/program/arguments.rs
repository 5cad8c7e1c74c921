//! The command line and the environment.

use crate::input::{PASSWORD_VARIABLE, USER_VARIABLE, variable};
use crate::text::parse_key;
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
    /// Let passwords and data cross the network without TLS, which is otherwise for loopback only
    #[arg(long, global = true)]
    pub(crate) allow_plain_text: bool,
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
        /// Even a mirror that is in the middle of a full copy, or a primary that was replaced
        #[arg(long)]
        force: bool,
    },
    /// Read and check all the data of a stopped primary or mirror
    Verify {
        /// The data folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
        /// If the log is damaged, go on without the writes from there on
        #[arg(long)]
        accept_loss: bool,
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
    /// Be a mirror that no write waits for, and whose promotion may lose the latest writes
    #[arg(long, requires = "mirror_of")]
    pub(crate) distant: bool,
    /// How long writes wait for a silent mirror, before the primary goes on alone [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) mirror_timeout: Option<Duration>,
    /// Serve over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "key")]
    pub(crate) cert: Option<PathBuf>,
    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub(crate) key: Option<PathBuf>,
    /// How many threads serve clients [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
    /// How much of the recent writes to keep for mirrors and watches [default: 64MiB]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    pub(crate) log_bytes: Option<u64>,
}

#[derive(Subcommand)]
pub(crate) enum Call {
    /// Store standard input as a record's value
    Put {
        #[arg(value_parser = key)]
        key: String,
        #[command(flatten)]
        condition: Condition,
    },
    /// Write a record's value to standard output, as it is
    Get {
        #[arg(value_parser = key)]
        key: String,
    },
    /// Remove a record
    Delete {
        #[arg(value_parser = key)]
        key: String,
    },
    /// Remove the records that start with a prefix, or those of them in a range
    DeleteRange {
        #[arg(value_parser = key)]
        prefix: String,
        #[command(flatten)]
        bounds: Bounds,
    },
    /// Print the key and the value of each record that starts with a prefix
    Scan {
        #[arg(value_parser = key)]
        prefix: Option<String>,
        #[command(flatten)]
        bounds: Bounds,
        /// Go from the last key to the first
        #[arg(long)]
        reverse: bool,
        /// Stop after this many records
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Store a record for each row of a CSV file
    Import(Import),
    /// Print the records that start with a prefix as CSV, which `import` reads back
    Export {
        #[arg(value_parser = key)]
        prefix: Option<String>,
        #[command(flatten)]
        bounds: Bounds,
    },
    /// List the records and folders that start with a prefix
    List {
        #[arg(value_parser = key)]
        prefix: Option<String>,
        /// List what is in the folders instead
        #[arg(long, short)]
        recursive: bool,
    },
    /// Print the changes to the keys that start with a prefix, as they are made
    Watch {
        #[arg(value_parser = key)]
        prefix: Option<String>,
        /// Start after this position, as a watch has printed it, instead of now
        #[arg(long, value_name = "POSITION")]
        after: Option<String>,
        /// The part of that position after its @, if it is given apart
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
        /// A mirror that lacks more writes than this is unhealthy, and so is its primary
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
    /// Make a primary forget a mirror that is gone for good
    ForgetMirror {
        /// The mirror's address, as `info` shows it
        address: String,
    },
    /// Manage users
    #[command(subcommand)]
    User(UserCall),
}

#[derive(Args)]
pub(crate) struct Bounds {
    /// Leave out the keys before this one
    #[arg(long, value_name = "KEY", value_parser = key)]
    pub(crate) from: Option<String>,
    /// Leave out this key and those after it
    #[arg(long, value_name = "KEY", value_parser = key)]
    pub(crate) to: Option<String>,
}

#[derive(Args)]
pub(crate) struct Import {
    /// The file, or - for standard input. With no other option, it is read as an export
    pub(crate) file: PathBuf,
    /// Each record's key, with columns in braces, such as 'plant/{tag}/{time}' [default: {key}]
    #[arg(long, value_name = "TEMPLATE")]
    pub(crate) key: Option<String>,
    /// Each record's value, in the same way [default: {value}]
    #[arg(long, value_name = "TEMPLATE")]
    pub(crate) value: Option<String>,
    /// Store a value such as 1.234,5 as 1234.5
    #[arg(long)]
    pub(crate) decimal_comma: bool,
    /// Store numbers with commas, and keys with dates such as 31/01/2027, as they stand
    #[arg(long)]
    pub(crate) verbatim: bool,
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
        let mut endpoint =
            Endpoint::new(address.trim(), user, password).allow_plain_text(self.allow_plain_text);
        if let Some(timeout) = self.timeout {
            endpoint = endpoint.timeout(timeout);
        }
        Ok(match self.tls_config()? {
            Some(config) => endpoint.tls(&config),
            None => endpoint,
        })
    }

    pub(crate) fn tls_config(&self) -> Result<Option<ClientConfig>> {
        Ok(match &self.ca {
            Some(ca) => Some(ClientConfig::builder().roots(Roots::from_pem_file(ca)?).build()?),
            None if self.tls => Some(ClientConfig::new()?),
            None => None,
        })
    }
}

fn key(text: &str) -> Result<String> {
    Ok(parse_key(text))
}

fn size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok();
    Ok(size.context("expected a number of bytes, such as 500000 or 64MiB")?.as_u64())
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
