//! `otus probe`.

use std::io::{self, Write};

use anyhow::Result;
use otus::{Backend, IoContext};

pub(crate) fn run() -> Result<()> {
    let mut out = io::stdout().lock();
    for &backend in Backend::ALL {
        match IoContext::builder().backend(backend).build() {
            Ok(ctx) => {
                writeln!(out, "{backend:<9} available")?;
                for (feature, missing) in ctx.backend_features() {
                    writeln!(
                        out,
                        "  {feature:<20} {}",
                        missing.map_or("yes".to_owned(), |reason| format!("no: {reason}"))
                    )?;
                }
            }
            Err(error) => writeln!(out, "{backend:<9} missing: {error}")?,
        }
    }
    Ok(writeln!(out, "\nA new context uses {}.", IoContext::new()?.backend())?)
}
