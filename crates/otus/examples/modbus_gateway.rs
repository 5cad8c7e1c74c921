//! Bridges Modbus TCP to devices on serial lines.
//!
//! `modbus_gateway FILE` serves until Ctrl-C or SIGTERM, and reads the file's lines and timeout anew
//! at SIGHUP. `modbus/config.rs` shows the file. With no arguments, it relays one request to a
//! pseudo-terminal of its own, checks the bytes, and exits.

#[cfg(unix)]
mod modbus;

use std::io;
use std::process::ExitCode;

#[cfg(unix)]
async fn run(io: otus::Handle) -> io::Result<()> {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => check(io).await,
        [path] => modbus::Gateway::start(&io, path.as_ref()).await?.run().await,
        _ => Err(io::Error::other("usage: modbus_gateway FILE")),
    }
}

#[cfg(unix)]
async fn check(io: otus::Handle) -> io::Result<()> {
    use otus::{FutureExt, group, net::TcpStream, pipe::Device};
    use rustix::{process, pty};

    let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
    let (port, file) = (pty::ptsname(&master, [])?, tempfile::NamedTempFile::new()?);
    let lines =
        format!("listen 127.0.0.1:0\ntimeout 30000\nline 1 19200 {}", port.to_string_lossy());
    std::fs::write(&file, lines)?;
    let (device, gateway) =
        (Device::adopt(&io, master)?, modbus::Gateway::start(&io, file.path()).await?);
    let client = TcpStream::connect(&io, gateway.address()?).await?;
    let talk = async {
        // Unit 1 is asked for its first holding register, which is 42.
        client.write_all(&b"\0\x07\0\0\0\x06\x01\x03\0\0\0\x01"[..]).await?;
        let (_, asked) = device.read_exact(Vec::new(), 8).await?;
        device.write_all(&b"\x01\x03\x02\0\x2a\x39\x9b"[..]).await?;
        let (_, answer) = client.read_exact(Vec::new(), 11).await?;
        if asked != b"\x01\x03\0\0\0\x01\x84\x0a" || answer != b"\0\x07\0\0\0\x05\x01\x03\x02\0\x2a"
        {
            return Err(io::Error::other(format!(
                "the device got {asked:?}, the client {answer:?}"
            )));
        }
        println!("the request and its answer arrived intact");
        Ok(process::kill_process(process::getpid(), process::Signal::TERM)?)
    };
    let both = group::all_ok((talk, gateway.run()));
    let (talked, served) =
        both.cancel_after(std::time::Duration::from_secs(60)).await.into_results();
    talked.and(served)
}

#[cfg(windows)]
async fn run(_: otus::Handle) -> io::Result<()> {
    println!("skipped: Windows has no SIGHUP, and no pseudo-terminal to stand in for a port");
    Ok(())
}

fn main() -> ExitCode {
    otus::run(run)
        .inspect_err(|error| eprintln!("modbus_gateway: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
