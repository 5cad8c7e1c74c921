//! An axum application on Otus.
//!
//! `http_server 127.0.0.1:8080` serves until Ctrl-C. With no address, it checks itself and exits.

use std::error::Error;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::{Router, extract::State, routing::get};
use otus::compat::hyper::{Connector, Server};
use otus::{Executor, Handle, IoContext};
use otus::{net::TcpListener, server::Acceptor, signal::SignalSet, time};

async fn nap(State(io): State<Handle>) -> Result<&'static str, StatusCode> {
    let slept = time::sleep(&io, Duration::from_millis(10)).await;
    slept.map(|()| "Rested.\n").map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

async fn run(io: &Handle, address: Option<&str>) -> Result<(), Box<dyn Error>> {
    let app = Router::new()
        .route("/", get(|| async { "Hello from Otus.\n" }))
        .route("/sleep", get(nap))
        .with_state(io.clone());
    let listener = TcpListener::bind(io, address.unwrap_or("127.0.0.1:0").parse()?)?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("listening on {url}");
    let acceptor = Acceptor::new(listener);
    let control = acceptor.control();
    let server = io.spawn(Server::new(io).serve(acceptor, app));

    if address.is_some() {
        SignalSet::termination(io)?.wait().await?;
    } else {
        let client = Connector::new(io).into_client::<Body>();
        for (path, expected) in [("/", "Hello from Otus.\n"), ("/sleep", "Rested.\n")] {
            let response = client.get(format!("{url}{path}").parse()?).await?;
            println!("GET {path}: {}", response.status());
            assert_eq!(to_bytes(Body::new(response.into_body()), 1024).await?, expected);
        }
    }
    control.shutdown(Duration::from_secs(5));
    Ok(server.await??)
}

fn main() -> Result<(), Box<dyn Error>> {
    let ctx = IoContext::new()?;
    ctx.block_on(run(&ctx, std::env::args().nth(1).as_deref()))?
}
