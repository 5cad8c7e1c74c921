//! The web application: a route for each thing that needs tokio's runtime.

use std::convert::Infallible;
use std::error::Error;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Path, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use tonic::transport::Channel;
use tonic_prost::ProstCodec;
use tower_http::services::ServeDir;
use tower_http::timeout::TimeoutLayer;

const MOMENT: Duration = Duration::from_millis(10);

/// The clients that handlers call. The service is its own HTTP and gRPC upstream.
#[derive(Clone)]
pub(crate) struct Upstreams {
    pub(crate) http: reqwest::Client,
    pub(crate) http_address: SocketAddr,
    pub(crate) grpc: Channel,
    pub(crate) database: Option<Arc<tokio_postgres::Client>>,
}

pub(crate) fn routes(folder: &std::path::Path, upstreams: Upstreams) -> Router {
    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, MOMENT);
    Router::new()
        .route("/address", get(async |peer: ConnectInfo<SocketAddr>| peer.to_string()))
        .route("/stuck", get(pending::<()>).layer(timeout))
        .nest_service("/files", ServeDir::new(folder.join("public")))
        .route("/socket", get(echo_messages))
        .route("/events", get(events))
        .route("/echo", post(async |body: axum::body::Body| body))
        .route("/proxy/{*path}", get(proxy))
        .route("/sleep/{millis}/{timeout}", get(call_sleep))
        .route("/tasks", get(tasks))
        .route("/notes", post(add_note))
        .with_state(upstreams)
}

struct Failure(String);

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(format!("{error:?}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0).into_response()
    }
}

async fn echo_messages(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |socket| {
        let (sink, stream) = socket.split();
        _ = stream.forward(sink).await;
    })
}

/// Sends one event, and then only the comments that keep the stream alive.
async fn events() -> impl IntoResponse {
    let first = Ok::<_, Infallible>(Event::default().data("first"));
    let events = stream::iter([first]).chain(stream::pending());
    Sse::new(events).keep_alive(KeepAlive::new().interval(MOMENT).text("alive"))
}

async fn proxy(State(to): State<Upstreams>, Path(path): Path<String>) -> Result<Vec<u8>, Failure> {
    let request = to.http.get(format!("http://{}/{path}", to.http_address));
    Ok(request.timeout(Duration::from_secs(60)).send().await?.bytes().await?.into())
}

/// Calls the gRPC service with a deadline, and gives the code of the outcome.
async fn call_sleep(
    State(to): State<Upstreams>,
    Path((millis, timeout)): Path<(u64, u64)>,
) -> Result<String, Failure> {
    let (mut client, mut request) =
        (tonic::client::Grpc::new(to.grpc), tonic::Request::new(millis));
    request.set_timeout(Duration::from_millis(timeout));
    client.ready().await?;
    let (path, codec) = ("/test.Service/Sleep".parse()?, ProstCodec::<u64, ()>::default());
    let outcome = client.unary(request, path, codec).await;
    Ok(format!("{:?}", outcome.map_or_else(|status| status.code(), |_| tonic::Code::Ok)))
}

async fn tasks() -> Result<String, Failure> {
    let spawned = tokio::spawn(async { "spawned" }).await?;
    let blocking = tokio::task::spawn_blocking(|| "blocking").await?;
    let child = tokio::process::Command::new("echo").arg("child").output().await?;
    Ok(format!("{spawned} {blocking} {}", String::from_utf8(child.stdout)?.trim()))
}

/// Stores a note, and gives all of them.
async fn add_note(State(to): State<Upstreams>, note: String) -> Result<String, Failure> {
    let database = to.database.ok_or_else(|| Failure("there is no database".to_owned()))?;
    database.batch_execute("CREATE TEMPORARY TABLE IF NOT EXISTS notes (note text)").await?;
    database.execute("INSERT INTO notes VALUES ($1)", &[&note]).await?;
    let query = "SELECT string_agg(note, ', ' ORDER BY note) FROM notes";
    Ok(database.query_one(query, &[]).await?.try_get(0)?)
}
