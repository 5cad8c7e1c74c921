//! One axum application, served by tokio or by Otus.
//!
//!     web (tokio | otus | bridged) PORT [UPSTREAM_PORT]

use std::time::Duration;
use std::{env, io};

use axum::body::{Body, to_bytes};
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::TokioExecutor;
use otus::ThreadPool;
use otus::compat::hyper::{Connector, serve, serve_dir};
use otus::net::TcpListener;
use serde_json::{Value, json};
use tower_http::services::ServeDir;
use tower_http::timeout::TimeoutLayer;

const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

async fn reply() -> Json<Value> {
    Json(json!({ "message": "Hello, World!" }))
}

/// `client` is hyper's, on the runtime that serves.
fn app(
    upstream: Uri,
    client: Client<impl Connect + Clone + Send + Sync + 'static, Body>,
) -> Router {
    let large = Bytes::from(vec![b'x'; 256 << 10]);
    let timeout =
        TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, Duration::from_secs(10));
    let (reqwest, url) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), upstream.to_string());
    let by_reqwest = async move || reqwest.get(url).send().await.unwrap().bytes().await.unwrap();
    let by_hyper = async move || {
        let response = client.get(upstream).await.unwrap();
        to_bytes(Body::new(response.into_body()), usize::MAX).await.unwrap()
    };
    Router::new()
        .route("/json", get(reply))
        .route("/timeout", get(reply).layer(timeout))
        .route("/large", get(async move || large))
        .route("/spawn", get(async || tokio::spawn(reply()).await.unwrap()))
        .route("/reqwest", get(by_reqwest))
        .route("/client", get(by_hyper))
        .nest_service("/tower", ServeDir::new("public"))
}

#[tokio::main]
async fn on_tokio(port: u16, upstream: Uri) -> io::Result<()> {
    use axum::serve::ListenerExt;

    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let app = app(upstream, Client::builder(TokioExecutor::new()).build(connector));
    let listener =
        tokio::net::TcpListener::bind(std::net::SocketAddr::from((LOOPBACK, port))).await?;
    // Otus sets this by default. Without it, a file's body waits for its head to be acknowledged.
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    axum::serve(listener, app.nest_service("/own", ServeDir::new("public"))).await
}

fn on_otus(builder: otus::Builder<ThreadPool>, port: u16, upstream: Uri) -> io::Result<()> {
    builder.run(async |io| {
        let app = app(upstream, Connector::new(&io).into_client());
        let listener = TcpListener::bind(&io, (LOOPBACK, port).into())?;
        serve(listener, app.nest_service("/own", serve_dir(&io, "public"))).await
    })
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let port = |place: usize| arguments.get(place).map_or(0, |it| it.parse().expect("a port"));
    let upstream = format!("http://127.0.0.1:{}/json", port(2)).parse().unwrap();
    match arguments.first().map(String::as_str) {
        Some("tokio") => on_tokio(port(1), upstream),
        Some("otus") => on_otus(ThreadPool::builder(), port(1), upstream),
        Some("bridged") => on_otus(ThreadPool::builder().with_tokio(), port(1), upstream),
        _ => Err(io::Error::other("usage: web (tokio | otus | bridged) PORT [UPSTREAM_PORT]")),
    }
}
