//! What this kernel's io_uring can do.

use std::{env, io};

const OLDEST: (u32, u32) = (6, 1);
/// Before this, the completions that share one buffer could be posted out of order.
const FIRST_WITH_SOUND_INCREMENTS: (u32, u32) = (6, 18);

/// Each field says why its feature is not in use.
#[derive(Clone)]
pub(super) struct Features {
    pub(super) no_buffer_ring: Option<String>,
    pub(super) no_increments: Option<String>,
}

impl Features {
    pub(super) fn detect() -> io::Result<Self> {
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let mut numbers =
            release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
        let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let needs = |(major, minor)| {
            (version < (major, minor))
                .then(|| format!("it needs Linux {major}.{minor}, and this is {release}"))
        };
        if let Some(reason) = needs(OLDEST) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let unwanted = env::var("OTUS_URING_WITHOUT").unwrap_or_default();
        let without = |name| {
            unwanted
                .split(',')
                .any(|word| word.trim() == name)
                .then(|| "OTUS_URING_WITHOUT names it".to_owned())
        };
        Ok(Self {
            no_buffer_ring: without("multishot-receive"),
            no_increments: without("incremental-buffers")
                .or_else(|| needs(FIRST_WITH_SOUND_INCREMENTS)),
        })
    }

    pub(super) fn describe(&self) -> Vec<(&'static str, Option<String>)> {
        let no_increments =
            self.no_buffer_ring.as_ref().map(|_| "it needs multishot-receive".to_owned());
        vec![
            ("multishot-receive", self.no_buffer_ring.clone()),
            ("incremental-buffers", no_increments.or_else(|| self.no_increments.clone())),
        ]
    }
}
