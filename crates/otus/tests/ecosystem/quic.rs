//! quinn's endpoints.

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use otus::compat::quinn::{client, server};
use otus::{Executor, Handle};
use quinn::{ClientConfig, Connection, Endpoint, ServerConfig};

use crate::authority::Authority;
use crate::support::*;

fn configs() -> (ServerConfig, ClientConfig) {
    let authority = Authority::new("test");
    let (server, client) = (authority.server("server").build(), authority.client().build());
    ((&server.unwrap()).try_into().unwrap(), (&client.unwrap()).try_into().unwrap())
}

/// Echoes the first stream of the first client.
async fn echo(endpoint: Endpoint) -> io::Result<()> {
    let connection = endpoint.accept().await.unwrap().await?;
    let (mut output, mut input) = connection.accept_bi().await?;
    while let Some(chunk) = input.read_chunk(usize::MAX, true).await? {
        output.write_chunk(chunk.bytes).await?;
    }
    output.finish()?;
    connection.closed().await;
    Ok(())
}

async fn check_echo(
    io: &Handle,
    config: ClientConfig,
    from: SocketAddr,
    to: SocketAddr,
) -> Result<Connection, Box<dyn Error>> {
    const LEN: usize = 500_000;
    let connection = client(io, from, config)?.connect(to, "server")?.await?;
    let (mut output, mut input) = connection.open_bi().await?;
    output.write_all(&pattern(LEN)).await?;
    output.finish()?;
    assert!(input.read_to_end(LEN).await? == pattern(LEN));
    Ok(connection)
}

#[test]
fn a_stream_is_echoed_whole() {
    on_every_context(|ctx| {
        let (for_server, for_client) = configs();
        let endpoint = server(&ctx, loopback(), for_server).unwrap();
        let address = endpoint.local_addr().unwrap();
        let served = ctx.spawn(echo(endpoint));
        let connection = ctx.block_on(check_echo(&ctx, for_client, loopback(), address)).unwrap();
        if cfg!(target_os = "linux") && !is_simulated() {
            let sent = connection.stats().udp_tx;
            assert!(sent.ios < sent.datagrams, "no datagrams shared a call: {sent:?}");
        }
        drop(connection);
        ctx.block_on(served).unwrap().unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_socket_carries_segments_ecn_and_both_addresses() {
    use quinn::Runtime as _;
    use quinn::udp::{EcnCodepoint, RecvMeta, Transmit};

    on_every_context(|ctx| {
        needs_real("quinn's own system calls");
        let runtime = otus::compat::quinn::Runtime::new(&ctx);
        let [sender, receiver] = [(); 2].map(|()| {
            runtime.wrap_udp_socket(std::net::UdpSocket::bind(loopback()).unwrap()).unwrap()
        });
        let (destination, source) = (receiver.local_addr().unwrap(), [127, 0, 0, 2].into());
        let (ecn, contents) = (Some(EcnCodepoint::Ect0), &pattern(2500));
        let transmit =
            Transmit { destination, ecn, contents, segment_size: Some(1000), src_ip: Some(source) };
        sender.try_send(&transmit).unwrap();
        let (mut room, mut details) = ([0; 4000], [RecvMeta::default()]);
        let receive = std::future::poll_fn(|cx| {
            receiver.poll_recv(cx, &mut [io::IoSliceMut::new(&mut room)], &mut details)
        });
        assert_eq!(ctx.block_on(receive).unwrap(), 1);
        let [got] = details;
        assert!(room[..got.len] == *contents);
        assert_eq!((got.stride, got.ecn), (1000, ecn));
        assert_eq!((got.addr.ip(), got.dst_ip), (source, Some(destination.ip())));
    });
}

#[cfg(feature = "sim")]
#[test]
fn a_simulated_stream_outlasts_lost_datagrams_and_replays() {
    use otus::sim::Sim;
    use std::{cell::Cell, rc::Rc};

    let (for_server, for_client) = configs();
    let run = |seed| {
        let (mut sim, stats) =
            (Sim::builder().datagram_loss(0.05).build(seed), Rc::new(Cell::new(None)));
        let (for_server, for_client, noted) =
            (for_server.clone(), for_client.clone(), stats.clone());
        sim.host("server", move |io| {
            let endpoint = server(&io, ([0; 4], 443).into(), for_server.clone());
            async { echo(endpoint?).await }
        });
        let address = SocketAddr::new(sim.address("server"), 443);
        sim.client("client", async move |io| {
            let start = otus::time::now(&io);
            let connection =
                check_echo(&io, for_client, ([0; 4], 0).into(), address).await.unwrap();
            noted.set(Some((connection.stats().path.lost_packets, otus::time::now(&io) - start)));
            Ok(())
        });
        sim.run().unwrap();
        stats.get().unwrap()
    };
    for seed in 0..3 {
        let (lost, time) = run(seed);
        assert!(lost > 0);
        assert_eq!(run(seed), (lost, time));
    }
}
