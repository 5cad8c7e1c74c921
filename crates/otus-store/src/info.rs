//! What a server says about itself.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// An idle primary sends its mirrors an update every second.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// The state of a server at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    /// The server's version.
    pub version: String,
    /// How long it has been running.
    pub uptime: Duration,
    /// The back end that serves its clients, such as `io_uring`.
    pub backend: String,
    /// The identity that a primary and its mirrors share.
    pub store: String,
    /// How many connections are open, those of mirrors included.
    pub clients: u64,
    /// How many records there are.
    pub records: u64,
    /// How many users there are.
    pub users: u64,
    /// The number of the last write made, or on a mirror received.
    pub sequence: u64,
    /// Figures about the server's work, by name. Later versions may have more.
    pub counters: BTreeMap<String, u64>,
    /// On a primary, its mirrors, including those that have gone and are not yet forgotten.
    pub mirrors: Vec<MirrorLag>,
    /// On a mirror, how it stands with its primary.
    pub primary: Option<PrimaryLink>,
}

impl Info {
    /// What is wrong with the server, for people to read. A healthy one has no problems.
    pub fn problems(&self) -> Vec<String> {
        let flags = [
            ("disk_full", "the disk is full"),
            ("storage_failed", "the data cannot be written"),
            ("damaged", "a read has met damaged data"),
            ("replaced", "a promoted mirror has replaced this primary"),
            (
                "missing_mirrors",
                "a mirror is silent or not level, so writes may be on this disk alone",
            ),
        ];
        let raised = flags.into_iter().filter(|(name, _)| self.counters.get(*name) > Some(&0));
        let mut problems = Vec::from_iter(raised.map(|(_, problem)| problem.to_owned()));
        let Some(link) = &self.primary else { return problems };
        let cause = match (&link.error, link.silence) {
            _ if link.is_current() => link.copying.then(|| "taking a full copy".into()),
            (Some(error), _) => Some(error.clone()),
            (None, Some(silence)) => Some(format!("heard nothing for {} s", silence.as_secs())),
            (None, None) => Some("heard nothing yet".into()),
        };
        problems.extend(cause.map(|cause| format!("not following {}: {cause}", link.address)));
        problems
    }
}

/// A mirror, as its primary sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MirrorLag {
    /// The host that it connects from, and the port on which it serves.
    pub address: String,
    /// How many writes it has yet to confirm.
    pub lag: u64,
    /// Whether it is taking a full copy, which `lag` does not count.
    pub copying: bool,
}

/// A primary, as its mirror sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PrimaryLink {
    /// The primary's address.
    pub address: String,
    /// How many writes the mirror lacked when it last heard from the primary.
    pub lag: u64,
    /// Whether a full copy is under way, which `lag` does not count.
    pub copying: bool,
    /// How long ago the last update came, if any has since the mirror started. An idle primary
    /// sends an empty one every second.
    pub silence: Option<Duration>,
    /// Why the mirror is not following at present.
    pub error: Option<String>,
}

impl PrimaryLink {
    /// Whether the mirror is in touch with its primary. If not, `lag` is out of date.
    pub fn is_current(&self) -> bool {
        self.error.is_none() && self.silence.is_some_and(|silence| silence <= LONGEST_SILENCE)
    }
}
