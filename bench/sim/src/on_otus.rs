//! The programs, written for Otus.

use std::io;

use otus::net::{TcpListener, TcpStream, UdpSocket};
use otus::sim::Sim;
use otus::{Executor, Handle, time};

use crate::{LATENCY, MESSAGE, PORT, Program};

async fn tcp_server(io: Handle) -> io::Result<()> {
    let listener = TcpListener::bind(&io, ([0; 4], PORT).into())?;
    loop {
        let (stream, _) = listener.accept().await?;
        io.spawn(async move {
            while let Some(chunk) = stream.recv().await? {
                stream.write_all(chunk).await?;
            }
            io::Result::Ok(())
        });
    }
}

async fn tcp_client(io: Handle, trips: usize) -> io::Result<()> {
    let (stream, mut reply) = (TcpStream::connect_host(&io, "server:80").await?, Vec::new());
    for _ in 0..trips {
        stream.write_all(&MESSAGE[..]).await?;
        reply.clear();
        (_, reply) = stream.read_exact(reply, MESSAGE.len()).await?;
        assert_eq!(reply, MESSAGE);
    }
    Ok(())
}

async fn udp_server(io: Handle) -> io::Result<()> {
    let socket = UdpSocket::bind(&io, ([0; 4], PORT).into())?;
    loop {
        let (datagram, sender) = socket.recv_from().await?;
        socket.send_to(datagram, sender).await?;
    }
}

pub(crate) fn run(program: Program) {
    let mut sim = Sim::builder().latency(LATENCY[0]..=LATENCY[1]).build(1);
    match program {
        Program::TcpEcho { clients, trips } => {
            sim.host("server", tcp_server);
            for index in 0..clients {
                sim.client(format!("client-{index}"), move |io| tcp_client(io, trips));
            }
        }
        Program::UdpEcho { trips } => {
            sim.host("server", udp_server);
            let server = (sim.address("server"), PORT).into();
            sim.client("client", move |io| async move {
                let socket = UdpSocket::bind(&io, ([0; 4], 0).into())?;
                for _ in 0..trips {
                    socket.send_to(&MESSAGE[..], server).await?;
                    assert_eq!(*socket.recv_from().await?.0, MESSAGE);
                }
                Ok(())
            });
        }
        Program::Idle(duration) => {
            sim.host("server", tcp_server);
            sim.client("client", move |io| async move { time::sleep(&io, duration).await });
        }
    }
    sim.run().unwrap();
}
