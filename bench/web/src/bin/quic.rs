//! Sends a long stream between two of quinn's endpoints, both on tokio or both on Otus.
//!
//!     quic (tokio | otus)
//!
//! It reads `cert.pem` and `key.pem` in the working directory, and its figures are for each KiB.

use std::env;
use std::error::Error;
use std::net::SocketAddr;

use bench_programs::report;
use bytes::Bytes;
use otus::Executor;
use otus::tls::{ClientConfig, Identity, Roots, ServerConfig};
use quinn::Endpoint;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const PIECE: usize = 64 << 10;
const TOTAL: usize = 256 << 20;

async fn send(client: Endpoint, server: SocketAddr) -> Outcome {
    let connection = client.connect(server, "localhost")?.await?;
    let (mut output, piece) = (connection.open_uni().await?, Bytes::from(vec![7; PIECE]));
    for _ in 0..TOTAL / PIECE {
        output.write_chunk(piece.clone()).await?;
    }
    output.finish()?;
    connection.closed().await;
    Ok(())
}

async fn receive(server: Endpoint) -> Outcome {
    let connection = server.accept().await.ok_or("the endpoint has closed")?.await?;
    let (mut input, mut received) = (connection.accept_uni().await?, 0);
    while let Some(chunk) = input.read_chunk(usize::MAX, true).await? {
        received += chunk.bytes.len();
    }
    assert_eq!(received, TOTAL);
    Ok(())
}

fn main() -> Outcome {
    let for_server = ServerConfig::new(Identity::from_pem_files("cert.pem", "key.pem")?)?;
    let for_client = ClientConfig::builder().roots(Roots::from_pem_file("cert.pem")?).build()?;
    let (for_server, for_client) = ((&for_server).try_into()?, (&for_client).try_into()?);
    let loopback = SocketAddr::from(([127, 0, 0, 1], 0));
    match env::args().nth(1).as_deref() {
        Some("tokio") => tokio::runtime::Runtime::new()?.block_on(async {
            let server = Endpoint::server(for_server, loopback)?;
            let mut client = Endpoint::client(loopback)?;
            client.set_default_client_config(for_client);
            tokio::spawn(send(client, server.local_addr()?));
            report(TOTAL >> 10, tokio::spawn(receive(server))).await?
        }),
        Some("otus") => otus::run(async |io| {
            let server = otus::compat::quinn::server(&io, loopback, for_server)?;
            let client = otus::compat::quinn::client(&io, loopback, for_client)?;
            io.spawn(send(client, server.local_addr()?));
            report(TOTAL >> 10, io.spawn(receive(server))).await?
        }),
        _ => Err("usage: quic (tokio | otus)".into()),
    }
}
