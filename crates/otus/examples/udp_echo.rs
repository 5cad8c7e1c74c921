//! Sends each datagram that comes to ADDR back to its sender.
//!
//! `udp_echo 127.0.0.1:7000` serves until it is stopped. With no arguments, it answers a client of
//! its own, checks the answers, and exits.

use std::net::{self, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io, thread};

use otus::IoContext;
use otus::net::UdpSocket;

async fn echo(socket: &UdpSocket) {
    loop {
        let echoed = async {
            let (datagram, sender) = socket.recv_from().await?;
            io::Result::Ok(socket.send_to(datagram, sender).await?)
        };
        match echoed.await {
            Ok(_) => {}
            Err(error) if otus::is_cancelled(&error) => return,
            // It concerns one datagram, and the socket carries on.
            Err(error) => eprintln!("udp_echo: {error}"),
        }
    }
}

fn ask(server: SocketAddr) -> io::Result<()> {
    let client = net::UdpSocket::bind("127.0.0.1:0")?;
    client.connect(server)?;
    client.set_read_timeout(Some(Duration::from_secs(30)))?;
    for len in [0, 1, 1400, 8000] {
        let request: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        client.send(&request)?;
        let mut answer = vec![0; len + 1];
        let count = client.recv(&mut answer)?;
        if answer[..count] != request {
            return Err(io::Error::other(format!("a datagram of {len} bytes came back changed")));
        }
        println!("{len} bytes came back");
    }
    Ok(())
}

fn run() -> io::Result<()> {
    let ctx = IoContext::new()?;
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            let socket = UdpSocket::bind(&ctx, ([127, 0, 0, 1], 0).into())?;
            let address = socket.local_addr()?;
            thread::scope(|threads| {
                threads.spawn(|| ctx.block_on(echo(&socket)));
                let checked = ask(address);
                socket.close();
                checked
            })
        }
        [address] => {
            let bad = |_| io::Error::other(format!("{address:?} is not an IP address and port"));
            let socket = UdpSocket::bind(&ctx, address.parse().map_err(bad)?)?;
            println!("listening on {}", socket.local_addr()?);
            ctx.block_on(echo(&socket))
        }
        _ => Err(io::Error::other("usage: udp_echo ADDR")),
    }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("udp_echo: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
