//! Relays each connection on LISTEN to TARGET, both ways, passing on a half-close.
//!
//! `tcp_proxy 127.0.0.1:8080 localhost:80` serves until it is stopped. With no arguments, it relays
//! a few connections between a client and a server of its own, checks them, and exits.

use std::io::{self, Read, Write};
use std::net::{self, Shutdown, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use otus::io::copy_both_ways;
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, FutureExt, IoContext};

const PATIENCE: Duration = Duration::from_secs(30);

async fn relay(client: TcpStream, target: String) -> io::Result<(u64, u64)> {
    let server = TcpStream::connect_host(&client.handle(), &target).cancel_after(PATIENCE).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let counts = copy_both_ways(&client, &server).await;
    if counts.is_err() {
        // A reset, so that neither side takes a broken stream for a whole one.
        _ = client.set_linger(Some(Duration::ZERO));
        _ = server.set_linger(Some(Duration::ZERO));
    }
    Ok(counts?)
}

async fn serve(listener: TcpListener, target: String) {
    loop {
        match listener.accept().await {
            Ok((client, peer)) => {
                let relaying = relay(client, target.clone());
                listener.handle().spawn(async move {
                    match relaying.await {
                        Ok((sent, received)) => {
                            eprintln!("{peer}: {sent} bytes out, {received} back")
                        }
                        Err(error) => eprintln!("{peer}: {error}"),
                    }
                });
            }
            Err(error) if otus::is_cancelled(&error) => return,
            Err(error) => eprintln!("accepting: {error}"),
        }
    }
}

/// The server answers only at the end of the request, so this needs the half-close.
fn exchange(proxy: SocketAddr, server: &net::TcpListener, size: usize) -> io::Result<()> {
    let request: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
    let (client, served) = (net::TcpStream::connect(proxy)?, server.accept()?.0);
    let pass = |mut from: &net::TcpStream, mut to: &net::TcpStream| {
        let mut arrived = Vec::new();
        thread::scope(|threads| {
            threads
                .spawn(|| from.write_all(&request).and_then(|()| from.shutdown(Shutdown::Write)));
            to.read_to_end(&mut arrived)
        })?;
        if arrived == request { Ok(()) } else { Err(io::Error::other("the bytes were changed")) }
    };
    pass(&client, &served)?;
    pass(&served, &client)
}

fn check_itself(ctx: &IoContext) -> io::Result<()> {
    let loopback = SocketAddr::from(([127, 0, 0, 1], 0));
    let (listener, server) = (TcpListener::bind(ctx, loopback)?, net::TcpListener::bind(loopback)?);
    let (proxy, handle) = (listener.local_addr()?, ctx.handle());
    ctx.spawn(serve(listener, server.local_addr()?.to_string()));
    let checking = thread::spawn(move || {
        let result =
            [0, 1, 4 << 20].into_iter().try_for_each(|size| exchange(proxy, &server, size));
        handle.stop();
        result
    });
    ctx.run_for(PATIENCE)?;
    if !ctx.stopped() {
        return Err(io::ErrorKind::TimedOut.into());
    }
    checking.join().expect("the check does not panic")?;
    println!("relayed 3 connections intact on {}", ctx.backend());
    Ok(())
}

fn run(arguments: &[String]) -> io::Result<()> {
    let ctx = IoContext::new()?;
    match arguments {
        [] => check_itself(&ctx),
        [listen, target] => {
            let address = ctx.block_on(otus::net::Resolver::new(&ctx).resolve(listen))??[0];
            let listener = TcpListener::bind(&ctx, address)?;
            println!("relaying {} to {target}", listener.local_addr()?);
            ctx.block_on(serve(listener, target.clone()))
        }
        _ => Err(io::Error::other("usage: tcp_proxy [LISTEN_HOST:PORT TARGET_HOST:PORT]")),
    }
}

fn main() -> ExitCode {
    match run(&Vec::from_iter(env::args().skip(1))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tcp_proxy: {error}");
            ExitCode::FAILURE
        }
    }
}
