//! The `otus-store` program: a server, and a client for the shell.

mod arguments;
mod commands;
mod info;
mod serve;

use arguments::{Arguments, Command};
use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let Arguments { command, reach } = Arguments::parse();
    let outcome = match command {
        Command::Serve(settings) => serve::run(settings, &reach),
        Command::Call(call) => commands::run(call, &reach),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // There is nowhere left to report a failure to write this.
    _ = writeln!(io::stderr(), "otus-store: {error:#}");
    ExitCode::FAILURE
}
