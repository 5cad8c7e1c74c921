use std::io::ErrorKind;
use std::sync::mpsc;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, Version};
use axum::routing::{get, post};
use futures_util::future::join;
use hyper::rt::Timer;
use hyper_util::client::legacy::Client;
use otus::compat::hyper::{Connector, Runtime, Server, serve};
use otus::net::{TcpListener, TcpStream};
use otus::server::Acceptor;
use otus::{Executor, sync, time};
use tower_service::Service;

use crate::support::*;

fn listen(ctx: &Ctx) -> (TcpListener, std::net::SocketAddr) {
    let listener = TcpListener::bind(ctx, loopback()).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[test]
fn both_versions_carry_large_bodies_on_one_port() {
    on_every_context(|ctx| {
        let (listener, address) = listen(&ctx);
        ctx.spawn(serve(listener, Router::new().route("/", post(|body: Bytes| async { body }))));
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let mut builder = Client::builder(Runtime::new(&ctx));
            let client = builder.http2_only(version == Version::HTTP_2).build(Connector::new(&ctx));
            let request = Request::post(format!("http://{address}/"));
            let request = request.body(Body::from(pattern(300_000))).unwrap();
            let response = ctx.block_on(client.request(request)).unwrap();
            assert_eq!(response.version(), version);
            let body = ctx.block_on(to_bytes(Body::new(response.into_body()), usize::MAX));
            assert!(body.unwrap() == pattern(300_000));
        }
    });
}

#[test]
fn a_shutdown_closes_idle_connections_and_answers_requests_under_way() {
    on_every_context(|ctx| {
        let (listener, address) = listen(&ctx);
        let acceptor = Acceptor::new(listener);
        let (control, (release, released)) = (acceptor.control(), sync::channel::<()>(1));
        let handler = move || async move {
            control.shutdown(FOREVER);
            released.recv().await.unwrap();
            "finished"
        };
        let server = Server::new(&ctx).serve(acceptor, Router::new().route("/", get(handler)));
        let server = ctx.spawn(server);
        ctx.block_on(async {
            let idle = TcpStream::connect(&ctx, address).await.unwrap();
            let client = Connector::new(&ctx).into_client::<Body>();
            let after_idle = async {
                assert!(idle.recv().await.unwrap().is_none());
                release.send(()).await.unwrap();
            };
            let request = client.get(format!("http://{address}/").parse().unwrap());
            let body = Body::new(join(request, after_idle).await.0.unwrap().into_body());
            assert_eq!(to_bytes(body, 99).await.unwrap(), "finished");
            server.await.unwrap().unwrap();
        });
    });
}

#[test]
fn a_client_that_never_ends_its_head_is_timed_out() {
    on_every_context(|ctx| {
        let (listener, address) = listen(&ctx);
        let (report, reported) = mpsc::channel();
        let acceptor = Acceptor::new(listener).on_error(move |_, e| report.send(e.kind()).unwrap());
        let server =
            Server::new(&ctx).configure(|http| _ = http.http1().header_read_timeout(20 * MS));
        ctx.spawn(server.serve(acceptor, Router::new()));
        let slow = ctx.block_on(TcpStream::connect(&ctx, address)).unwrap();
        ctx.block_on(slow.write_all("GET / HT")).unwrap();
        _ = ctx.block_on(slow.recv());
        assert_eq!(reported.try_recv().unwrap(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_reset_timer_ends_at_its_new_deadline_whether_later_or_earlier() {
    on_every_context(|ctx| {
        let runtime = Runtime::new(&ctx);
        for first in [MS, FOREVER] {
            let (mut sleep, deadline) = (runtime.sleep(first), time::now(&ctx) + 10 * MS);
            assert!(poll_once(&mut sleep).is_pending());
            runtime.reset(&mut sleep, deadline);
            ctx.block_on(sleep);
            assert!(time::now(&ctx) >= deadline);
        }
    });
}

#[test]
fn the_connector_refuses_other_schemes_and_impossible_ports() {
    on_every_context(|ctx| {
        for uri in ["ftp://127.0.0.1/", "/path", "http://127.0.0.1:99999/"] {
            let error = ctx.block_on(Connector::new(&ctx).call(uri.parse().unwrap())).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        }
    });
}
