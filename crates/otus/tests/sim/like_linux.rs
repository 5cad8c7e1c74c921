//! Programs that must see the same on Linux and on a simulated host.
#![cfg(target_os = "linux")]

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::path::Path;

use otus::fs::{self, File};
use otus::net::{TcpSocket, TcpStream, UdpSocket};
use otus::sim::Sim;
use otus::{FutureExt, Handle};

use crate::rig::*;

/// Gives what `program` saw in both places. It gets an empty directory.
fn alike<T: Debug + PartialEq + 'static>(
    program: impl AsyncFn(&Handle, &Path) -> io::Result<T> + 'static,
) -> T {
    let (context, directory) = (otus::IoContext::new().unwrap(), tempfile::tempdir().unwrap());
    let real = context.block_on(program(&context, directory.path())).unwrap().unwrap();
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    sim.client("host", async move |io| program(&io, Path::new("/")).await.map(|it| log.push(it)));
    sim.run().unwrap();
    assert_eq!(seen.take()[0], real, "the simulator is on the left");
    real
}

fn loopback(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

async fn count_datagrams(socket: &UdpSocket) -> usize {
    let mut count = 0;
    while socket.recv_from().cancel_after(50 * MS).await.is_ok() {
        count += 1;
    }
    count
}

#[test]
fn small_datagrams_fill_a_buffer_long_before_their_bytes_would() {
    assert!(alike(async |io, _| {
        let socket = UdpSocket::bind(io, loopback(0))?;
        socket.set_recv_buffer_size(50_000)?;
        for _ in 0..1000 {
            socket.send_to(vec![0; 32], socket.local_addr()?).await?;
        }
        Ok((50..500).contains(&count_datagrams(&socket).await))
    }));
}

#[test]
fn a_datagram_that_cannot_be_sent_has_the_systems_error() {
    let codes = alike(async |io, _| {
        let socket = UdpSocket::bind(io, loopback(0))?;
        let too_long = socket.send_to(vec![0; 65_508], socket.local_addr()?).await.unwrap_err();
        let to_nobody = socket.send("hoot").await.unwrap_err();
        Ok([io::Error::from(too_long).raw_os_error(), io::Error::from(to_nobody).raw_os_error()])
    });
    assert!(codes.iter().all(Option::is_some));
}

#[test]
fn of_the_sockets_that_share_a_port_a_connected_one_gets_its_peers_datagrams() {
    let counts = alike(async |io, _| {
        let peer = UdpSocket::bind(io, loopback(0))?;
        let connected = UdpSocket::bind_shared(io, loopback(0))?;
        connected.connect(peer.local_addr()?)?;
        let newer = UdpSocket::bind_shared(io, connected.local_addr()?)?;
        peer.send_to("hoot", newer.local_addr()?).await?;
        Ok([count_datagrams(&connected).await, count_datagrams(&newer).await])
    });
    assert_eq!(counts, [1, 0]);
}

#[test]
fn a_connection_holds_its_port_after_it_has_closed() {
    let kind = alike(async |io, _| {
        let listen = |address| {
            let socket = TcpSocket::for_address(address)?;
            socket.bind(address)?;
            socket.listen(io, 8)
        };
        let listener = listen(loopback(0))?;
        let address = listener.local_addr()?;
        let client = TcpStream::connect(io, address).await?;
        drop(listener.accept().await?);
        assert!(client.recv().await?.is_none());
        drop((client, listener));
        Ok(listen(address).err().map(|error| error.kind()))
    });
    assert_eq!(kind, Some(io::ErrorKind::AddrInUse));
}

#[test]
fn odd_paths_are_refused_for_the_same_reasons() {
    const STEPS: &str = "create f, open f/, stat f/., stat f/, create g/, create f/, mkdir f/, \
        mv f i/, mv f/ i, create LONG, stat LONG/x, mkdir d/, rmdir d/., mv d/. e, mv d/ e/, \
        mkdir e/q, create e/q/r, mv e/q/r e, mv e/q e, mv e e/q/s, mkdir nowhere/., rm f/, rm e/, \
        stat e/q/../q/r, stat f/.., mkdir e/., rmdir f/";
    alike(async |io, root| {
        let mut outcomes = Vec::new();
        for step in STEPS.split(", ") {
            let words: Vec<_> = step.split(' ').collect();
            let path = |index: usize| root.join(words[index].replace("LONG", &"n".repeat(256)));
            let outcome = match words[0] {
                "create" => File::create(io, path(1)).await.map(drop),
                "open" => File::open(io, path(1)).await.map(drop),
                "stat" => fs::stat(io, path(1)).await.map(drop),
                "mkdir" => fs::create_dir(io, path(1)).await,
                "rmdir" => fs::remove_dir(io, path(1)).await,
                "rm" => fs::remove_file(io, path(1)).await,
                _ => fs::rename(io, path(1), path(2)).await,
            };
            outcomes.push((step, outcome.map_err(|error| error.kind())));
        }
        Ok(outcomes)
    });
}
