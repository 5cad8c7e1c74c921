//! The gateway's file of settings. Each line may come more than once, except the last two here.
//!
//! ```text
//! listen 0.0.0.0:502
//! # Requests to this address go ahead of those that are waiting for a serial line.
//! urgent 0.0.0.0:503
//! # The units on a line, its baud rate and its port.
//! line 1,2,7 19200 /dev/ttyUSB0
//! # How many milliseconds a device has to answer.
//! timeout 500
//! # A program that is kept running, and is given a line for each request.
//! helper logger -t modbus
//! ```

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use otus::fs::File;
use otus::serial::Settings;
use otus::{Handle, Priority};

#[derive(Default)]
pub(super) struct Config {
    pub(super) listeners: Vec<(SocketAddr, Priority)>,
    pub(super) units: HashMap<u8, (PathBuf, Settings)>,
    pub(super) timeout: Duration,
    pub(super) helper: Option<String>,
}

impl Config {
    pub(super) async fn read(io: &Handle, path: &Path) -> io::Result<Self> {
        let bad = |cause| io::Error::other(format!("{}: {cause}", path.display()));
        let file = File::open(io, path).await?;
        let read = file.read_to_end(Vec::new(), 1 << 20).await;
        let (_, bytes) = read.map_err(|error| bad(error.to_string()))?;
        let text = String::from_utf8(bytes).map_err(|error| bad(error.to_string()))?;
        let mut config = Self { timeout: Duration::from_secs(1), ..Self::default() };
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            config.apply(line.trim()).map_err(|cause| bad(format!("line {number}: {cause}")))?;
        }
        if config.listeners.is_empty() {
            return Err(bad("there is no address to listen on".into()));
        }
        Ok(config)
    }

    fn apply(&mut self, line: &str) -> Result<(), String> {
        match first_word(line) {
            _ if line.is_empty() || line.starts_with('#') => {}
            (word, "") => return Err(format!("nothing follows {word:?}")),
            ("listen", at) => self.listeners.push((parse(at, "an address")?, Priority::Normal)),
            ("urgent", at) => self.listeners.push((parse(at, "an address")?, Priority::High)),
            ("timeout", time) => self.timeout = Duration::from_millis(parse(time, "a time")?),
            ("helper", command) => self.helper = Some(command.to_owned()),
            ("line", rest) => {
                let (units, rest) = first_word(rest);
                let (rate, port) = first_word(rest);
                let settings = Settings::new(parse::<NonZeroU32>(rate, "a baud rate")?.get());
                if port.is_empty() {
                    return Err("the line has no port".into());
                }
                for unit in units.split(',') {
                    let unit = parse::<NonZeroU8>(unit, "a unit")?.get();
                    if self.units.insert(unit, (port.into(), settings)).is_some() {
                        return Err(format!("unit {unit} is named twice"));
                    }
                }
            }
            (word, _) => return Err(format!("{word:?} is not a setting")),
        }
        Ok(())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn parse<T: FromStr>(text: &str, what: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not {what}"))
}
