//! The `otus` program.

mod arguments;
mod demo;
mod echo;
mod load;
mod probe;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;

use arguments::Command;

fn main() -> ExitCode {
    let command = match arguments::parse() {
        Ok(command) => command,
        Err(message) => return fail(&message, 2),
    };
    let outcome = match command {
        Command::Echo(arguments) => echo::run(&arguments),
        Command::Load(arguments) => load::run(&arguments),
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Probe => probe::run(),
    };
    outcome.map_or_else(|error| fail(&format!("{error:#}"), 1), |()| ExitCode::SUCCESS)
}

fn fail(message: &str, code: u8) -> ExitCode {
    // There is nowhere left to report a failure to write this.
    _ = writeln!(io::stderr(), "otus: {message}");
    code.into()
}
