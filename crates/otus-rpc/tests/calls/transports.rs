//! The same calls over streams other than plain TCP.

use crate::lab::{Client, Probes, Visitor, bench, spawn_server};
use crate::support::{FOREVER, loopback, on_every_context, pattern};
use futures_util::future::try_join_all;
use otus::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use otus::server::{Acceptor, Control};
use otus::tls::{ClientConfig, Identity, Roots, ServerConfig, TlsStream};
use otus::{Executor, Handle};
use otus_rpc::Channel;

/// Small calls, a large one, and a long poll that the shutdown ends.
async fn exercise<P>(handle: &Handle, client: Client, probes: &Probes, control: Control<P>) {
    let long_poll = handle.spawn(client.until_closing());
    probes.arrivals.acquire().await.forget();
    let sums = try_join_all((0..500).map(|n| client.add(n, 1))).await.unwrap();
    assert_eq!(sums, Vec::from_iter(1..=500));
    assert!(client.channel().ping(pattern(1 << 20)).await.unwrap() == pattern(1 << 20));
    control.shutdown(FOREVER);
    long_poll.await.unwrap().unwrap();
}

#[test]
fn calls_work_over_a_unix_socket() {
    on_every_context(|ctx| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab");
        let acceptor = Acceptor::new(UnixListener::bind(&ctx, &path).unwrap());
        let ((server, probes), control) = (bench(&ctx), acceptor.control());
        let served = spawn_server(&ctx, acceptor, server);
        ctx.block_on(async {
            let channel = Channel::open(&ctx, UnixStream::connect(&ctx, &path).await.unwrap());
            exercise(&ctx, Client::new(channel), &probes, control).await;
            served.await.unwrap().unwrap();
        });
    });
}

#[test]
fn calls_work_over_tls_while_another_handshake_stalls() {
    on_every_context(|ctx| {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let identity = Identity::from_pem(own.cert.pem(), own.signing_key.serialize_pem()).unwrap();
        let config = ServerConfig::new(identity).unwrap();
        let roots = Roots::from_pem(own.cert.pem()).unwrap();
        let trust = ClientConfig::builder().roots(roots).build().unwrap();

        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let (report, failed) = async_channel::unbounded();
        let acceptor = Acceptor::new(listener)
            .on_error(move |connection, _| _ = report.try_send(connection.map(|it| it.id())));
        let ((server, probes), control, handle) = (bench(&ctx), acceptor.control(), ctx.handle());
        let served = ctx.spawn(acceptor.serve(move |stream, connection| {
            let (handshake, server) = (TlsStream::accept(&handle, &config, stream), server.clone());
            async move { server.serve(handshake.await?, connection, Visitor::default()).await }
        }));
        ctx.block_on(async {
            let silent = TcpStream::connect(&ctx, address).await.unwrap();
            let stream = TcpStream::connect(&ctx, address).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let stream = TlsStream::connect(&ctx, &trust, "localhost", stream).await.unwrap();
            exercise(&ctx, Client::new(Channel::open(&ctx, stream)), &probes, control).await;
            drop(silent);
            served.await.unwrap().unwrap();
            assert_eq!((failed.try_recv(), failed.len()), (Ok(Some(1)), 0));
        });
    });
}
