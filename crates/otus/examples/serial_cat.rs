//! Copies a serial port to standard output, and standard input to the port.
//!
//! `serial_cat /dev/ttyUSB0 115200` runs until the device goes away or it is stopped. With no
//! arguments, it talks to a pseudo-terminal of its own, checks both directions, and exits.

use std::pin::pin;
use std::process::ExitCode;
use std::{env, io};

use futures_util::future::{Either, select};
use otus::IoContext;
use otus::io::copy;
use otus::pipe::{self, PipeReader, PipeWriter};
use otus::serial::{SerialPort, Settings};

async fn cat(port: &SerialPort, input: &PipeReader, output: &PipeWriter) -> io::Result<()> {
    match select(pin!(copy(port, output)), pin!(copy(input, port))).await {
        Either::Left((shown, _)) => shown?,
        // The input has ended, but the device may still answer.
        Either::Right((sent, showing)) => {
            sent?;
            showing.await?
        }
    };
    Ok(())
}

#[cfg(unix)]
fn check(ctx: &IoContext) -> io::Result<()> {
    use otus::FutureExt;
    use rustix::pty::{self, OpenptFlags};

    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
    let path = pty::ptsname(&master, [])?;
    let port = SerialPort::open(ctx, &*path.to_string_lossy(), Settings::new(115_200))?;
    let device = pipe::Device::adopt(ctx, master)?;
    let ((input, keyboard), (screen, output)) = (pipe::pair(ctx)?, pipe::pair(ctx)?);
    let talk = async {
        keyboard.write_all("AT\r\n").await?;
        keyboard.shutdown().await?;
        let (_, heard) = device.read_exact(Vec::new(), 4).await?;
        device.write_all("OK\r\n").await?;
        let (_, shown) = screen.read_exact(Vec::new(), 4).await?;
        device.close();
        if heard != b"AT\r\n" || shown != b"OK\r\n" {
            return Err(io::Error::other(format!(
                "the device got {heard:?}, the screen {shown:?}"
            )));
        }
        println!("both directions arrived unchanged");
        Ok(())
    };
    let both = futures_util::future::try_join(cat(&port, &input, &output), talk);
    ctx.block_on(both.cancel_after(std::time::Duration::from_secs(30)))?.map(drop)
}

#[cfg(windows)]
fn check(_: &IoContext) -> io::Result<()> {
    println!("skipped: Windows has no pseudo-terminal to stand in for a port");
    Ok(())
}

fn run() -> io::Result<()> {
    let ctx = IoContext::new()?;
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => check(&ctx),
        [path, baud] => {
            let bad = |_| io::Error::other(format!("{baud:?} is not a baud rate"));
            let settings = Settings::new(baud.to_string_lossy().parse().map_err(bad)?);
            let port = SerialPort::open(&ctx, path, settings)?;
            ctx.block_on(cat(&port, &pipe::stdin(&ctx)?, &pipe::stdout(&ctx)?))?
        }
        _ => Err(io::Error::other("usage: serial_cat PATH BAUD")),
    }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("serial_cat: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
