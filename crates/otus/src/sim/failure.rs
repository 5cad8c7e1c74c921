//! The errors of a run.

use std::any::type_name;
use std::time::Duration;
use std::{error, fmt, io};

use super::host::{Host, Idle};
use crate::context::Dump;
use crate::driver::Core;

/// A test that returns an error prints it with `Debug`, which would escape a `String`'s line breaks.
struct Report(String);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for Report {}

pub(super) fn error(kind: io::ErrorKind, text: String) -> io::Error {
    io::Error::new(kind, Report(text))
}

/// Adds the dump of each of `host`'s contexts.
pub(super) fn describe_tasks(host: &Host, idle_time: Duration, report: &mut String) {
    let mut lines = Vec::new();
    for context in host.process.iter().flat_map(|process| process.contexts()) {
        let core = context.downcast_ref::<Core>().expect("a process lists only contexts");
        lines.extend(Dump::new(core, idle_time, |name| name != type_name::<Idle>()).lines);
    }
    if let Some(count @ 1..) = host.runtime.as_ref().map(|runtime| runtime.live_tasks()) {
        lines.push(format!("tasks of tokio's: {count}"));
    }
    for line in lines {
        *report += &format!("\n  on {:?}, {line}", host.name);
    }
}
