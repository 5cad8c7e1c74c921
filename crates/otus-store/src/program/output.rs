//! Standard output.

use anyhow::{Context, Result};
use std::io::{self, ErrorKind, Write};
use std::process;

pub(crate) fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => process::exit(0),
        written => written.context("cannot write to standard output"),
    }
}
