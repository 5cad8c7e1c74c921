//! A connection's life: a handshake if there is TLS, a deadline to log in, and its calls.

use super::caller::Caller;
use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Connection};
use otus::tls::{ServerConfig, TlsStream};
use otus::{Handle, time};
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// An idle client may stay for ever, so only the system can tell when its machine has gone.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(super) struct Connections {
    pub(super) handle: Handle,
    pub(super) calls: otus_rpc::Server<Arc<Caller>>,
    pub(super) tls: Arc<Mutex<Option<ServerConfig>>>,
    pub(super) login_timeout: Duration,
}

impl Connections {
    pub(super) async fn serve(self, acceptor: Acceptor<TcpListener>) -> io::Result<()> {
        let this = Arc::new(self);
        let acceptor = acceptor.on_error(|connection, error| match connection {
            Some(connection) => tracing::debug!(peer = %connection.peer(), "{error}"),
            None => tracing::warn!("cannot accept a connection: {error}"),
        });
        acceptor.serve(move |stream, connection| this.clone().serve_one(stream, connection)).await
    }

    async fn serve_one(
        self: Arc<Self>,
        stream: TcpStream,
        connection: Connection<SocketAddr>,
    ) -> io::Result<()> {
        stream.set_keepalive_times(KEEPALIVE, KEEPALIVE)?;
        let caller = Arc::new(Caller::new(*connection.peer()));
        let tls = self.tls.lock().unwrap().clone();
        let mut calls = pin!(async {
            let Some(config) = &tls else {
                return self.calls.serve(stream, connection, caller.clone()).await;
            };
            let stream = TlsStream::accept(&self.handle, config, stream).await?;
            self.calls.serve(stream, connection, caller.clone()).await
        });
        if let Ok(ended) = time::timeout(&self.handle, self.login_timeout, &mut calls).await {
            return ended;
        }
        caller.login().map_err(io::Error::other)?;
        calls.await
    }
}
