//! The errors of a run.

use std::{error, fmt, io};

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
