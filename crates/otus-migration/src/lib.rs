//! A service as one is written for tokio: axum on one port, and tonic behind mutual TLS on another.
//!
//! It takes a folder as its argument. That has `ca.pem`, a certificate for `localhost` in
//! `server.pem` and `server.key`, and the files to serve under `public`. `DATABASE` may name a
//! PostgreSQL server. The service prints its two addresses, and stops when its input ends.

mod grpc;
mod tls;
mod web;

use std::error::Error;
use std::net::TcpListener;
use std::path::PathBuf;
use std::{env, io};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

pub use std::net::SocketAddr as Addr;
pub use tls::serve_with_tonic;

/// What can fail in any way.
pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// All that a `main` has to serve.
#[derive(Debug)]
pub struct App {
    /// For the first socket, without TLS.
    pub web: axum::Router,
    /// For the second socket, with TLS.
    pub grpc: tonic::service::Routes,
    /// Both are listening, and do not block.
    pub sockets: [TcpListener; 2],
    /// Demands a certificate of each client.
    pub tls: rustls::ServerConfig,
    /// Ends when the service is to shut down.
    pub stop: Shared<BoxFuture<'static, ()>>,
}

impl App {
    /// Reads the settings, binds the sockets and connects to the database.
    pub async fn start() -> Outcome<Self> {
        let folder = PathBuf::from(env::args_os().nth(1).ok_or("the folder is missing")?);
        let sockets = [listen()?, listen()?];
        let (web_address, grpc_address) = (sockets[0].local_addr()?, sockets[1].local_addr()?);
        let pem = tls::Pem::load(&folder).await?;
        let upstreams = web::Upstreams {
            http: reqwest::Client::builder().no_proxy().build()?,
            http_address: web_address,
            grpc: pem.endpoint(grpc_address)?.connect_lazy(),
            database: connect_to_database().await?.map(Into::into),
        };
        let (web, tls) = (web::routes(&folder, upstreams), pem.server_config()?);
        let stop = async { _ = tokio::io::copy(&mut tokio::io::stdin(), &mut Vec::new()).await };
        println!("{web_address} {grpc_address}");
        Ok(Self { web, grpc: grpc::routes(), sockets, tls, stop: stop.boxed().shared() })
    }
}

fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true).map(|()| listener)
}

async fn connect_to_database() -> Outcome<Option<tokio_postgres::Client>> {
    let Ok(settings) = env::var("DATABASE") else { return Ok(None) };
    let (client, connection) = tokio_postgres::connect(&settings, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(Some(client))
}
