//! What a server with no settings does about slow and silent clients, in simulated time.

use std::io;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::routing::{any, get};
use futures_util::{StreamExt, stream};
use otus::compat::hyper::Server;
use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Control};
use otus::sim::Sim;
use otus::{Executor, Handle, time};

use crate::http_rig::frames::*;
use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const ROW: Bytes = Bytes::from_static(&[b'#'; 4000]);

fn app(io: Handle) -> Router {
    let spawner = io.clone();
    let rows = async move |Path(count): Path<usize>| {
        let rows = stream::repeat(()).take(count).then(move |()| time::sleep(&io, MS));
        Body::from_stream(rows.map(|slept| slept.map(|()| ROW)))
    };
    let upgrade = async move |request: Request| {
        spawner.spawn(async {
            let _kept = hyper::upgrade::on(request).await;
            std::future::pending::<()>().await;
        });
        StatusCode::SWITCHING_PROTOCOLS
    };
    Router::new()
        .route("/", any(async |body: Bytes| body))
        .route("/large", any(async || vec![0; 8 << 20]))
        .route("/stuck", get(std::future::pending::<()>))
        .route("/rows/{count}", get(rows))
        .route("/upgrade", get(upgrade))
}

/// Runs `test` with a client that has sent `request`.
fn with_client(
    request: &[u8],
    test: impl AsyncFn(Handle, TcpStream, Control<std::net::SocketAddr>) -> io::Result<()>
    + Copy
    + 'static,
) {
    let outcome = Sim::builder().run_seeds(0..3, |sim| {
        let request = request.to_vec();
        sim.client("both", async move |io| {
            let listener = TcpListener::bind(&io, loopback())?;
            let client = TcpStream::connect(&io, listener.local_addr()?).await?;
            let acceptor = Acceptor::new(listener).on_error(|_, _| ());
            let control = acceptor.control();
            io.spawn(Server::new(&io).serve(acceptor, app(io.clone())));
            client.write_all(request).await?;
            test(io, client, control).await
        });
        sim.run()
    });
    outcome.unwrap();
}

#[test]
fn a_stalled_client_loses_its_place_after_a_minute() {
    let requests = [
        b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc".to_vec(),
        b"GET /large HTTP/1.1\r\n\r\n".to_vec(),
        OPENING.to_vec(),
        [OPENING, &post()].concat(),
        [OPENING, &request(1, END_STREAM, "/large", &[])].concat(),
    ];
    for request in requests {
        with_client(&request, async |io, _client, control| {
            time::sleep(&io, 59 * SECOND).await?;
            assert_eq!(control.connection_count(), 1);
            time::sleep(&io, 4 * SECOND).await?;
            assert_eq!(control.connection_count(), 0);
            Ok(())
        });
    }
}

#[test]
fn an_upgraded_connection_and_a_working_handler_have_no_time_limit() {
    let upgrade = b"GET /upgrade HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n";
    for request in [&upgrade[..], b"GET /stuck HTTP/1.1\r\n\r\n"] {
        with_client(request, async |io, _client, control| {
            time::sleep(&io, 600 * SECOND).await?;
            assert_eq!(control.connection_count(), 1);
            Ok(())
        });
    }
}

#[test]
fn a_download_outlasts_the_time_for_the_next_request() {
    // Some of these end in the system's buffers, some in the queue, and some in hyper.
    for count in [1, 3, 5, 9, 17, 20, 33, 40, 65, 70, 130, 140, 260, 300] {
        let request = format!("GET /rows/{count} HTTP/1.1\r\n\r\n");
        with_client(request.as_bytes(), async move |io, client, _| {
            time::sleep(&io, 45 * SECOND).await?;
            let mut response = Vec::new();
            while !response.ends_with(b"\r\n0\r\n\r\n") {
                response.extend_from_slice(&client.recv().await?.expect("the end came too early"));
            }
            assert_eq!(response.iter().filter(|&&byte| byte == b'#').count(), count * ROW.len());
            Ok(())
        });
    }
}

#[test]
fn a_shutdown_ends_after_thirty_seconds_whatever_is_unfinished() {
    let outcome = Sim::builder().run_seeds(0..3, |sim| {
        sim.client("both", async |io| {
            let listener = TcpListener::bind(&io, loopback())?;
            let client = TcpStream::connect(&io, listener.local_addr()?).await?;
            client.write_all("GET /stuck HTTP/1.1\r\n\r\n").await?;
            let (start, signal) = (time::now(&io), time::sleep(&io, SECOND));
            otus::compat::hyper::serve(listener, app(io.clone()))
                .with_graceful_shutdown(signal)
                .await?;
            assert_eq!((time::now(&io) - start).as_secs(), 31);
            Ok(())
        });
        sim.run()
    });
    outcome.unwrap();
}
