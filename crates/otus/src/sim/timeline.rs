//! A run's record, as text and in the trace format that Perfetto and Chrome open.

use std::fmt::{self, Write as _};
use std::io;
use std::time::Duration;

use super::Sim;
use super::kernel::history::Record;

/// Prints as a string of JSON.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|letter| match letter {
            '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(letter)),
            _ => f.write_char(letter),
        })?;
        f.write_char('"')
    }
}

impl Sim {
    pub(super) fn describe(&self, Record { time, host, action, detail, .. }: &Record) -> String {
        let (time, host) = (Duration::from_nanos(*time), &self.hosts[*host].name);
        format!("at {time:?} on {host:?}: {action} {detail}")
    }

    /// Writes what has happened so far as JSON that [Perfetto](https://ui.perfetto.dev) opens, with a
    /// track for each host. Fails unless the simulation was built to [`record`](super::Builder::record).
    pub fn write_timeline(&self, out: impl io::Write) -> io::Result<()> {
        use io::Write;

        if !self.settings.world.records {
            let cause = "the simulation has kept no record; build it with `record`";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let (mut out, mut separator) = (io::BufWriter::new(out), "");
        writeln!(out, "[")?;
        let mut event = |host: usize, fields: fmt::Arguments<'_>| {
            let (separator, id) = (std::mem::replace(&mut separator, ","), host + 1);
            writeln!(out, r#"{separator}{{"pid":{id},"tid":{id},{fields}}}"#)
        };
        for (index, host) in self.hosts.iter().enumerate() {
            let name = Quoted(&host.name);
            event(
                index,
                format_args!(r#""ph":"M","name":"process_name","args":{{"name":{name}}}"#),
            )?;
        }
        let records = self.world.state.lock().history.records.clone();
        for Record { time, host, action, detail, .. } in records {
            let (time, detail) = (format!("{}.{:03}", time / 1000, time % 1000), Quoted(&detail));
            let place = format!(r#""ph":"i","s":"t","ts":{time}"#);
            event(host, format_args!(r#"{place},"name":"{action}","args":{{"detail":{detail}}}"#))?;
        }
        writeln!(out, "]")?;
        out.flush()
    }
}
