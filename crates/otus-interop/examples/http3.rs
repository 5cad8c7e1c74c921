//! An HTTP/3 server, on quinn and the crate h3. It answers each request with its path and its body.
//!
//!     cargo run -p otus-interop --example http3 127.0.0.1:4433 chain.pem key.pem

use std::error::Error;
use std::io;
use std::net::SocketAddr;

use h3::server::RequestResolver;
use hyper::Response;
use hyper::body::{Buf, Bytes};
use otus::tls::{Identity, ServerConfig};
use otus::{Executor, Handle};
use quinn::{Endpoint, Incoming};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

pub(crate) fn listen(io: &Handle, address: SocketAddr, identity: Identity) -> io::Result<Endpoint> {
    let tls = ServerConfig::builder(identity).alpn(["h3"]).build()?;
    otus::compat::quinn::server(io, address, (&tls).try_into()?)
}

pub(crate) async fn serve(io: Handle, endpoint: Endpoint) {
    while let Some(incoming) = endpoint.accept().await {
        io.spawn(serve_client(io.clone(), incoming));
    }
}

async fn serve_client(io: Handle, incoming: Incoming) -> Outcome {
    let quic = h3_quinn::Connection::new(incoming.await?);
    let mut connection = h3::server::Connection::new(quic).await?;
    while let Some(request) = connection.accept().await? {
        io.spawn(answer(request));
    }
    Ok(())
}

async fn answer(request: RequestResolver<h3_quinn::Connection, Bytes>) -> Outcome {
    let (head, mut stream) = request.resolve_request().await?;
    stream.send_response(Response::new(())).await?;
    stream.send_data(format!("{}\n", head.uri().path()).into()).await?;
    while let Some(mut piece) = stream.recv_data().await? {
        stream.send_data(piece.copy_to_bytes(piece.remaining())).await?;
    }
    Ok(stream.finish().await?)
}

fn main() -> Outcome {
    let [_, address, chain, key] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: http3 ADDR CHAIN KEY".into());
    };
    otus::run(async |io| {
        let endpoint = listen(&io, address.parse()?, Identity::from_pem_files(chain, key)?)?;
        println!("listening on https://{}", endpoint.local_addr()?);
        serve(io, endpoint).await;
        Ok(())
    })
}
