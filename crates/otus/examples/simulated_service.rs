//! One service, run for real and in the simulator: an axum application with a timeout layer, a state
//! file and a shutdown on SIGTERM.
//!
//! `simulated_service 127.0.0.1:8080 FOLDER` serves `POST /add` until SIGTERM or Ctrl-C. With no
//! arguments it checks itself: once for real, and then in the simulator, which must find each of
//! three planted bugs.

#[path = "counter/service.rs"]
mod service;

use std::cell::Cell;
use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use std::{env, io, process};

use otus::net::{TcpListener, TcpStream};
use otus::signal::Signal;
use otus::sim::{Builder, Sim};
use otus::{Executor, FutureExt, Handle, ThreadPool, time};

use service::{Bug, REQUEST_TIMEOUT, serve};

const REQUESTS: usize = 8;

/// Gives the new count, or `None` if the service's timeout layer has ended the request.
async fn add(io: &Handle, server: SocketAddr) -> io::Result<Option<u64>> {
    let stream = TcpStream::connect(io, server).await?;
    stream.write_all("POST /add HTTP/1.1\r\nhost: counter\r\nconnection: close\r\n\r\n").await?;
    let mut response = String::new();
    while let Some(chunk) = stream.recv().await? {
        response += &String::from_utf8_lossy(&chunk);
    }
    if response.starts_with("HTTP/1.1 408") {
        return Ok(None);
    }
    let count = response.split_once("\r\n\r\n").and_then(|(_, body)| body.parse().ok());
    count.map(Some).ok_or_else(|| io::Error::other(format!("a bad response: {response:?}")))
}

/// Makes requests through any crash, and fails if the count ever goes back.
async fn client(io: Handle, server: SocketAddr, highest: Rc<Cell<u64>>) -> io::Result<()> {
    for _ in 0..REQUESTS {
        match add(&io, server).cancel_after(2 * REQUEST_TIMEOUT).await {
            Ok(Some(count)) if count <= highest.get() => {
                let cause = format!("a write was lost: {count} came after {}", highest.get());
                return Err(io::Error::other(cause));
            }
            Ok(Some(count)) => highest.set(count),
            Ok(None) | Err(_) => time::sleep(&io, Duration::from_millis(50)).await?,
        }
    }
    Ok(())
}

/// Cuts the power just after a reply, and sends SIGTERM once the client has finished.
fn scenario(sim: &mut Sim, bug: Option<Bug>) -> io::Result<()> {
    sim.host("server", move |io| async move {
        serve(TcpListener::bind(&io, ([0, 0, 0, 0], 80).into())?, PathBuf::from("."), bug).await
    });
    let (server, highest) = ((sim.address("server"), 80).into(), Rc::new(Cell::new(0)));
    let for_client = highest.clone();
    sim.client("client", move |io| client(io, server, for_client));
    let replies = sim.random(1..3);
    sim.run_until(|_| highest.get() >= replies)?;
    sim.restart("server");
    sim.run()?;
    sim.signal("server", Signal::TERMINATE);
    sim.run_until(|sim| !sim.is_running("server"))
}

fn settings() -> Builder {
    Sim::builder().with_tokio()
}

fn fingerprint() -> io::Result<u64> {
    let mut sim = settings().build(7);
    scenario(&mut sim, None).map(|()| sim.fingerprint())
}

fn check_in_simulator() -> Result<(), Box<dyn Error>> {
    settings().run_seeds(0..20, |sim| scenario(sim, None))?;
    println!("simulated: with no bug, 20 seeds pass");

    let source = include_str!("counter/service.rs");
    let line = 1 + source.lines().position(|line| line.contains("io.spawn(write(")).unwrap();
    let culprit = format!("service.rs:{line}:");
    for (bug, signs) in [
        (Bug::LostWrite, ["a write was lost", "came after"]),
        (Bug::HangAtShutdown, ["service::write waits for sync::Receiving", &culprit]),
        (Bug::Deadlock, ["service::write waits for sync::Sending", &culprit]),
    ] {
        let found = settings().run_seeds(0..20, |sim| scenario(sim, Some(bug)));
        let report = found.expect_err("the bug was not found").to_string();
        println!("\n{bug:?}: {report}");
        assert!(report.lines().any(|line| signs.iter().all(|sign| line.contains(sign))));
    }

    let other = process::Command::new(env::current_exe()?).arg("fingerprint").output()?;
    assert_eq!(String::from_utf8(other.stdout)?.trim(), fingerprint()?.to_string());
    println!("\nsimulated: a seed gives the same trace in another process");
    Ok(())
}

async fn check_for_real(io: Handle) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let listener = TcpListener::bind(&io, "127.0.0.1:0".parse()?)?;
    let address = listener.local_addr()?;
    let server = io.spawn(serve(listener, folder.path().to_owned(), None));
    assert_eq!([add(&io, address).await?, add(&io, address).await?], [Some(1), Some(2)]);
    println!("real: two requests were counted");
    cfg_select! {
        unix => {
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM)?;
            server.await??;
            println!("real: SIGTERM has stopped the service");
        }
        _ => server.cancel(),
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (arguments, pool) =
        (Vec::from_iter(env::args().skip(1)), ThreadPool::builder().with_tokio());
    match &arguments[..] {
        [] => pool.run(check_for_real).and_then(|()| check_in_simulator()),
        [word] if word == "fingerprint" => Ok(fingerprint().map(|it| println!("{it}"))?),
        [address, folder] => pool.run(async |io| {
            Ok(serve(TcpListener::bind(&io, address.parse()?)?, folder.into(), None).await?)
        }),
        _ => Err("usage: simulated_service [ADDRESS FOLDER]".into()),
    }
}
