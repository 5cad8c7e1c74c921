//! The names of the back ends.

use std::str::FromStr;
use std::{error, fmt};

/// The system mechanism behind a context.
///
/// It prints and parses as `io_uring`, `epoll`, `kqueue`, `poll` or `iocp`. Parsing ignores case,
/// surrounding space, `_` and `-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Linux 6.1 and later.
    IoUring,
    /// Linux.
    Epoll,
    /// macOS and the BSDs.
    Kqueue,
    /// Any Unix.
    Poll,
    /// Windows.
    Iocp,
    /// That of every context on a [simulated](crate::sim) host, and of no other.
    #[cfg(feature = "sim")]
    Simulated,
}

impl Backend {
    /// Every real back end, whether or not this system has it, the best first.
    pub const ALL: &'static [Self] =
        &[Self::IoUring, Self::Epoll, Self::Kqueue, Self::Iocp, Self::Poll];

    fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
            Self::Kqueue => "kqueue",
            Self::Poll => "poll",
            Self::Iocp => "iocp",
            #[cfg(feature = "sim")]
            Self::Simulated => "simulated",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = ParseBackendError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let letters = |name: &str| name.trim().replace(['_', '-'], "").to_ascii_lowercase();
        let found = Self::ALL.iter().find(|backend| letters(backend.name()) == letters(text));
        found.copied().ok_or_else(|| ParseBackendError(text.to_owned()))
    }
}

/// The text is not the name of a [`Backend`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseBackendError(String);

impl fmt::Display for ParseBackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown back end {:?}: use io_uring, epoll, kqueue, poll or iocp", self.0)
    }
}

impl error::Error for ParseBackendError {}
