//! An HTTPS server and client.
//!
//! `https serve ADDR CERT KEY` serves, and `https get URL [CA]` fetches. With no arguments, the one
//! calls the other with a throw-away certificate.

use std::error::Error;
use std::io::{self, Write};

use axum::body::{Body, Bytes, to_bytes};
use axum::{Router, routing::get};
use otus::compat::hyper::{Connector, Server};
use otus::tls::{ClientConfig, Identity, Roots, ServerConfig};
use otus::{Executor, Handle, IoContext, net::TcpListener, server::Acceptor};

const GREETING: &str = "Hello over TLS.\n";
const LARGEST_BODY: usize = 16 * 1024 * 1024;

async fn serve(listener: TcpListener, identity: Identity) -> io::Result<()> {
    println!("listening on https://{}", listener.local_addr()?);
    let server = Server::new(&listener.handle()).tls(&ServerConfig::new(identity)?);
    let acceptor =
        Acceptor::new(listener).on_error(|client, error| eprintln!("{client:?}: {error}"));
    server.serve(acceptor, Router::new().route("/", get(|| async { GREETING }))).await
}

async fn fetch(io: &Handle, url: &str, roots: Roots) -> Result<Bytes, Box<dyn Error>> {
    let config = ClientConfig::builder().roots(roots).build()?;
    let client = Connector::new(io).tls(&config).into_client::<Body>();
    let response = client.get(url.parse()?).await?;
    eprintln!("{:?} {}", response.version(), response.status());
    Ok(to_bytes(Body::new(response.into_body()), LARGEST_BODY).await?)
}

async fn run(io: &Handle, arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    match *arguments {
        ["serve", address, chain, key] => {
            let identity = Identity::from_pem_files(chain, key)?;
            serve(TcpListener::bind(io, address.parse()?)?, identity).await?;
        }
        ["get", url] => io::stdout().write_all(&fetch(io, url, Roots::system()?).await?)?,
        ["get", url, ca] => {
            io::stdout().write_all(&fetch(io, url, Roots::from_pem_file(ca)?).await?)?;
        }
        [] => {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
            let identity = Identity::from_pem(made.cert.pem(), made.signing_key.serialize_pem())?;
            let listener = TcpListener::bind(io, ([127, 0, 0, 1], 0).into())?;
            let url = format!("https://{}/", listener.local_addr()?);
            io.spawn(serve(listener, identity));
            assert_eq!(fetch(io, &url, Roots::from_pem(made.cert.pem())?).await?, GREETING);
        }
        _ => return Err("usage: https [serve ADDR CERT KEY | get URL [CA]]".into()),
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let ctx = IoContext::new()?;
    ctx.block_on(run(&ctx, &arguments.iter().map(String::as_str).collect::<Vec<_>>()))?
}
