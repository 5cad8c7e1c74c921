//! The programs, written for turmoil.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use turmoil::net::{TcpListener, TcpStream, UdpSocket};

use crate::{LATENCY, MESSAGE, PORT, Program};

async fn tcp_server() -> turmoil::Result {
    let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut buffer = [0; 1024];
            while let count @ 1.. = stream.read(&mut buffer).await? {
                stream.write_all(&buffer[..count]).await?;
            }
            io::Result::Ok(())
        });
    }
}

async fn tcp_client(trips: usize) -> turmoil::Result {
    let (mut stream, mut reply) = (TcpStream::connect(("server", PORT)).await?, [0; MESSAGE.len()]);
    for _ in 0..trips {
        stream.write_all(&MESSAGE).await?;
        stream.read_exact(&mut reply).await?;
        assert_eq!(reply, MESSAGE);
    }
    Ok(())
}

async fn udp_server() -> turmoil::Result {
    let (socket, mut buffer) = (UdpSocket::bind(("0.0.0.0", PORT)).await?, [0; 1024]);
    loop {
        let (count, sender) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..count], sender).await?;
    }
}

pub(crate) fn run(program: Program) {
    let mut sim = turmoil::Builder::new()
        .min_message_latency(LATENCY[0])
        .max_message_latency(LATENCY[1])
        .simulation_duration(Duration::from_secs(100_000))
        // It is also the length of a listener's backlog.
        .tcp_capacity(4096)
        .build();
    match program {
        Program::TcpEcho { clients, trips } => {
            sim.host("server", tcp_server);
            (0..clients).for_each(|index| sim.client(format!("client-{index}"), tcp_client(trips)));
        }
        Program::UdpEcho { trips } => {
            sim.host("server", udp_server);
            let server = (sim.lookup("server"), PORT);
            sim.client("client", async move {
                let (socket, mut reply) =
                    (UdpSocket::bind(("0.0.0.0", 0)).await?, [0; MESSAGE.len()]);
                for _ in 0..trips {
                    socket.send_to(&MESSAGE, server).await?;
                    socket.recv_from(&mut reply).await?;
                    assert_eq!(reply, MESSAGE);
                }
                Ok(())
            });
        }
        Program::Idle(duration) => {
            sim.host("server", tcp_server);
            sim.client("client", async move {
                tokio::time::sleep(duration).await;
                Ok(())
            });
        }
    }
    sim.run().unwrap();
}
