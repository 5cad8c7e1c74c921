//! tokio, tonic and tungstenite, running on a tokio runtime beside an Otus pool.

use axum::{Router, body::Body, extract::Request, http::Response, routing::get};
use futures_util::{SinkExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use otus::compat::Compat;
use otus::compat::hyper::serve;
use otus::net::TcpListener;
use otus::{Executor, Handle, ThreadPool, time};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, handshake::derive_accept_key, protocol::Role};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::support::*;

fn in_tokio(test: impl AsyncFn(&Handle, TcpListener) + Send + Sync + 'static) {
    on_every_backend(move |backend| {
        let pool = ThreadPool::builder().backend(backend).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(test(&pool, TcpListener::bind(&pool, loopback()).unwrap()));
        pool.stop();
    });
}

#[test]
fn a_tokio_task_awaits_timers_and_sockets_that_a_pool_drives() {
    in_tokio(async |io, listener| {
        let (io, address) = (io.clone(), listener.local_addr().unwrap());
        let task = tokio::spawn(async move {
            time::sleep(&io, MS).await?;
            Compat::new(&io, listener.accept().await?.0).lines().next_line().await
        });
        let mut peer = tokio::net::TcpStream::connect(address).await.unwrap();
        peer.write_all(b"from tokio\n").await.unwrap();
        assert_eq!(task.await.unwrap().unwrap().unwrap(), "from tokio");
    });
}

#[test]
fn a_tonic_client_makes_unary_and_streaming_calls_to_a_service_on_otus() {
    in_tokio(async |io, listener| {
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (reporter, service) = tonic_health::server::health_reporter();
        io.spawn(serve(listener, service));
        let channel = tonic::transport::Endpoint::from_shared(url).unwrap().connect().await;
        let mut client = HealthClient::new(channel.unwrap());
        let about = |name: &str| HealthCheckRequest { service: name.to_owned() };
        assert_eq!(client.check(about("nobody")).await.unwrap_err().code(), tonic::Code::NotFound);
        let mut changes = client.watch(about("")).await.unwrap().into_inner();
        assert_eq!(changes.message().await.unwrap().unwrap().status, 1);
        reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
        assert_eq!(changes.message().await.unwrap().unwrap().status, 2);
    });
}

fn upgrade_to_echo(io: &Handle, request: Request) -> Response<Body> {
    let key = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
    io.spawn(async move {
        let stream = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        let message = socket.try_next().await.unwrap().unwrap();
        socket.send(message).await.unwrap();
    });
    let response = Response::builder().status(101).header("sec-websocket-accept", key);
    let response = response.header("connection", "upgrade").header("upgrade", "websocket");
    response.body(Body::empty()).unwrap()
}

#[test]
fn a_websocket_client_upgrades_an_http_connection() {
    in_tokio(async |io, listener| {
        let (handle, address) = (io.clone(), listener.local_addr().unwrap());
        let handler = move |request| async move { upgrade_to_echo(&handle, request) };
        io.spawn(serve(listener, Router::new().route("/", get(handler))));
        let stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let url = format!("ws://{address}/");
        let mut socket = tokio_tungstenite::client_async(url, stream).await.unwrap().0;
        let message = Message::binary(pattern(200_000));
        socket.send(message.clone()).await.unwrap();
        assert!(socket.try_next().await.unwrap() == Some(message));
    });
}
