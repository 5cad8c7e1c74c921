//! What each end learns of the other, and how long a client waits for it.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use axum::{Extension, Router};
use otus::Executor;
use otus::compat::hyper::{Connector, Peer, Server};
use otus::net::TcpListener;
use tower_service::Service;

use crate::http_rig::*;
use crate::support::*;

#[test]
fn a_handler_knows_the_addresses_of_its_connection() {
    on_every_backend(|backend| {
        let app = Router::new().fallback(async |Extension(peer): Extension<Peer>| {
            format!("{} to {}", peer.remote_addr().unwrap(), peer.local_addr().unwrap())
        });
        let rig = Rig::start(backend, FOREVER, |_| app.clone());
        let (stream, single) = with_peer(&rig.pool);
        rig.pool.spawn(Server::new(&rig.pool).serve_connection(stream, app));
        for mut client in [rig.send(""), single] {
            client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            let (near, far) = (client.local_addr().unwrap(), client.peer_addr().unwrap());
            assert!(read_text(client).ends_with(&format!("{near} to {far}")));
        }
    });
}

#[cfg(feature = "axum")]
#[test]
fn axum_extracts_the_connect_info() {
    use axum::extract::ConnectInfo;

    on_every_backend(|backend| {
        let handler = async |ConnectInfo(from): ConnectInfo<std::net::SocketAddr>| from.to_string();
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(handler));
        let client = rig.send("GET / HTTP/1.0\r\n\r\n");
        let address = client.local_addr().unwrap();
        assert!(read_text(client).ends_with(&address.to_string()));
    });
}

#[cfg(feature = "_tls")]
#[test]
fn a_handler_knows_the_tls_identity_of_its_client_whoever_made_the_handshake() {
    use axum::body::{Body, to_bytes};
    use otus::tls::TlsStream;
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    on_every_context(|ctx| {
        let authority = crate::authority::Authority::new("test");
        let (alice, config) = (authority.issue("alice"), authority.server("localhost"));
        let config = config.client_roots(authority.roots()).alpn([b"h2"]).build().unwrap();
        let connector = Connector::new(&ctx)
            .tls(&authority.client().identity(alice.identity()).build().unwrap());
        let app = Router::new().fallback(async |Extension(peer): Extension<Peer>| {
            assert_eq!(peer.server_name(), Some("localhost"));
            assert_eq!(peer.alpn_protocol(), Some(&b"h2"[..]));
            assert!(peer.remote_addr().unwrap().ip().is_loopback());
            peer.certificates()[0].clone()
        });
        for is_own_handshake in [false, true] {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let uri = format!("https://localhost:{}/", listener.local_addr().unwrap().port());
            let (io, config, app) = (ctx.handle(), config.clone(), app.clone());
            ctx.spawn(async move {
                if !is_own_handshake {
                    return otus::compat::hyper::serve(listener, app).tls(&config).await;
                }
                let stream = TlsStream::accept(&io, &config, listener.accept().await?.0).await?;
                Server::new(&io).serve_connection(stream, app).await
            });
            let client = connector.clone().into_client::<Body>();
            let response = ctx.block_on(client.get(uri.parse().unwrap())).unwrap();
            let seen = ctx.block_on(to_bytes(Body::new(response.into_body()), 9999)).unwrap();
            assert_eq!(
                seen,
                *CertificateDer::from_pem_slice(alice.certificate.as_bytes()).unwrap()
            );
        }
    });
}

#[test]
fn a_connector_gives_up_at_its_timeouts() {
    on_every_context(|ctx| {
        let silent = TcpListener::bind(&ctx, loopback()).unwrap();
        let outcome = |mut connector: Connector, scheme| {
            let uri = format!("{scheme}://{}/", silent.local_addr().unwrap());
            ctx.block_on(connector.call(uri.parse().unwrap())).unwrap_err().kind()
        };
        let connector = Connector::new(&ctx);
        let hasty = connector.clone().connect_timeout(Duration::ZERO);
        assert_eq!(outcome(hasty, "http"), ErrorKind::TimedOut);
        #[cfg(feature = "_tls")]
        {
            let config = crate::authority::Authority::new("test").client().build().unwrap();
            let hasty = connector.tls(&config).handshake_timeout(MS);
            assert_eq!(outcome(hasty, "https"), ErrorKind::TimedOut);
        }
    });
}
