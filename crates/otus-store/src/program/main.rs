//! The `otus-store` program: a server, and a client for the shell.

mod arguments;
mod backup;
mod commands;
mod import;
mod info;
mod input;
mod output;
mod ranges;
mod serve;
mod table;
mod text;
mod watch;

use arguments::{Arguments, Command};
use clap::Parser;
use otus_store::{CallError, Error};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

/// The exit status of a conditional put that found another value.
const CONFLICT: u8 = 3;

/// The exit status when the server has no record with the key.
const NOT_FOUND: u8 = 4;

/// A write is allocated by one thread and freed by another, which the system's allocators do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, reach } = Arguments::parse();
    if !matches!(command, Command::Call(_)) {
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false)
            .init();
    }
    let outcome = match command {
        Command::Serve(settings) => serve::run(settings, &reach),
        Command::Restore { file, data } => backup::restore(&file, &data),
        Command::Promote { data, force } => promote(&data, force),
        Command::ResetPassword { name, data } => reset_password(&data, &name),
        Command::Verify { data, accept_loss } => verify(&data, accept_loss),
        Command::Call(call) => commands::run(call, &reach),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // There is nowhere left to report a failure to write this.
    _ = writeln!(io::stderr(), "otus-store: {error:#}");
    match error.downcast_ref() {
        Some(CallError::Service(Error::Conflict(_))) => CONFLICT.into(),
        Some(CallError::Service(Error::NotFound(_))) => NOT_FOUND.into(),
        _ => ExitCode::FAILURE,
    }
}

fn promote(folder: &Path, is_forced: bool) -> anyhow::Result<()> {
    let sequence =
        if is_forced { otus_store::force_promote(folder) } else { otus_store::promote(folder) }?;
    Ok(writeln!(io::stderr(), "{} is now a primary's, as of write {sequence}", folder.display())?)
}

fn reset_password(folder: &Path, name: &str) -> anyhow::Result<()> {
    otus_store::reset_password(folder, name, &input::read_password()?)?;
    Ok(writeln!(io::stderr(), "{name} has the new password")?)
}

fn verify(folder: &Path, accepts_loss: bool) -> anyhow::Result<()> {
    let records = if accepts_loss {
        otus_store::verify_accepting_loss(folder)
    } else {
        otus_store::verify(folder)
    }?;
    Ok(writeln!(io::stderr(), "{} is sound, with {records} records", folder.display())?)
}
