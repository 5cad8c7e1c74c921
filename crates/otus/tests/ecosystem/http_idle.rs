//! The idle timeout cuts a client that keeps the server waiting, and no other.

use std::io::{self, ErrorKind, Write};
use std::thread;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, Version};
use axum::routing::any;
use futures_util::{StreamExt, stream};
use hyper_util::client::legacy::Client;
use otus::compat::hyper::{Connector, Runtime};
use otus::{Executor, Handle, time};

use crate::http_rig::frames::*;
use crate::http_rig::*;
use crate::support::*;

const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

async fn pause(io: Handle) {
    time::sleep(&io, IDLE * 2 + IDLE / 2).await.unwrap();
}

fn pausing_body(io: Handle) -> Body {
    let late = stream::once(pause(io)).map(|()| "late");
    Body::from_stream(stream::iter(["early "]).chain(late).map(io::Result::Ok))
}

fn ask(rig: &Rig, version: Version, content_type: &str, body: Body) -> Bytes {
    let mut builder = Client::builder(Runtime::new(&rig.pool));
    let client = builder.http2_only(version == Version::HTTP_2).build(Connector::new(&rig.pool));
    let request = Request::post(format!("http://{}/", rig.address));
    let request = request.header("content-type", content_type).body(body).unwrap();
    let response = rig.pool.wait_for(client.request(request)).unwrap().unwrap();
    rig.pool.wait_for(to_bytes(Body::new(response.into_body()), usize::MAX)).unwrap().unwrap()
}

#[test]
fn a_client_that_stalls_in_its_request_is_cut() {
    let requests: [fn() -> Vec<u8>; 10] = [
        Vec::new,
        || b"POST / HTTP/1.1\r\nHost".into(),
        || b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n".into(),
        || b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc".into(),
        || b"POST / HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n".into(),
        || b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n".into(),
        || b"GET / HTTP/1.1\r\n\r\nPOST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc".into(),
        || OPENING[..10].into(),
        || [OPENING, &post(), &frame(DATA, 0, 1, b"abc")].concat(),
        || [OPENING, &post(), &frame(DATA, END_STREAM, 1, b"abc")[..10]].concat(),
    ];
    side_by_side(requests, |backend, request| {
        for handler in [any(async |body: Bytes| body), any(async |body: Body| body)] {
            let rig = Rig::start(backend, IDLE / 4, |_| Router::new().fallback(handler));
            let client = rig.send(request());
            assert_eq!(rig.errors.recv().unwrap(), ErrorKind::TimedOut);
            _ = read_to_end(client);
        }
    });
}

#[test]
fn a_client_that_takes_no_more_of_its_response_is_cut() {
    let requests: [fn() -> Vec<u8>; 2] = [
        || b"GET / HTTP/1.1\r\n\r\n".into(),
        || [OPENING, &post(), &frame(DATA, END_STREAM, 1, b"")].concat(),
    ];
    side_by_side(requests, |backend, request| {
        let endless = stream::repeat(Bytes::from(vec![0; 1 << 16]));
        let handler = async move || Body::from_stream(endless.map(io::Result::Ok));
        let rig = Rig::start(backend, IDLE / 4, |_| Router::new().fallback(handler));
        let _client = rig.send(request());
        assert_eq!(rig.errors.recv().unwrap(), ErrorKind::TimedOut);
    });
}

#[test]
fn an_idle_http2_client_is_sent_a_goaway() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, IDLE, |_| Router::new());
        assert!(kinds(&read_to_end(rig.send(OPENING)).unwrap()).contains(&GOAWAY));
        assert_eq!(rig.errors.recv().unwrap(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_response_may_pause_and_its_connection_is_cut_once_it_is_idle() {
    side_by_side(VERSIONS, |backend, version| {
        let app = |io: Handle| Router::new().fallback(async move || pausing_body(io));
        let rig = Rig::start(backend, IDLE, app);
        assert_eq!(ask(&rig, version, "text/plain", Body::empty()), "early late");
        let client = rig.send("GET / HTTP/1.1\r\n\r\n");
        assert!(read_text(client).ends_with("late\r\n0\r\n\r\n"));
    });
}

#[test]
fn a_grpc_response_may_pause_while_its_client_keeps_the_request_open() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, IDLE, |io| {
            Router::new().fallback(async move |request: Body| {
                let response = pausing_body(io).into_data_stream();
                Body::from_stream(response.inspect(move |_| _ = &request))
            })
        });
        let open = Body::from_stream(stream::pending::<io::Result<Bytes>>());
        assert_eq!(ask(&rig, Version::HTTP_2, "application/grpc", open), "early late");
    });
}

#[test]
fn a_handler_may_take_its_time_before_and_after_it_reads_the_body() {
    // The large body is more than the buffers and HTTP/2's windows hold.
    let cases = VERSIONS.map(|version| [(version, 3, true), (version, 3 << 20, false)]);
    let cases: [_; 4] = cases.as_flattened().try_into().unwrap();
    side_by_side(cases, |backend, (version, len, is_chunked)| {
        let rig = Rig::start(backend, IDLE, |io| {
            Router::new().fallback(async move |body: Body| {
                pause(io.clone()).await;
                let body = to_bytes(body, usize::MAX).await.unwrap();
                pause(io).await;
                body.len().to_string()
            })
        });
        let body = Body::from(vec![b'\n'; len]);
        let body = if is_chunked { Body::from_stream(body.into_data_stream()) } else { body };
        assert_eq!(ask(&rig, version, "text/plain", body), len.to_string());
    });
}

#[test]
fn a_slow_upload_is_not_idle() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, IDLE, |_| Router::new().fallback(async |body: Bytes| body));
        let mut client = rig.send("POST / HTTP/1.1\r\nContent-Length: 20\r\n\r\n");
        for _ in 0..20 {
            thread::sleep(IDLE / 8);
            client.write_all(b"x").unwrap();
        }
        assert!(read_text(client).ends_with(&"x".repeat(20)));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_slow_download_is_not_idle_although_no_write_ends() {
    use otus::{net::TcpListener, server::Acceptor};
    use std::io::Read;

    const LEN: usize = 12 << 20;
    side_by_side([true, false], |backend, is_http| {
        let rig = Rig::start(backend, IDLE, |_| Router::new().fallback(async || vec![0; LEN]));
        let mut client = if is_http {
            rig.send("GET / HTTP/1.0\r\n\r\n")
        } else {
            let listener = TcpListener::bind(&rig.pool, loopback()).unwrap();
            let client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
            rig.pool.spawn(Acceptor::new(listener).idle_timeout(IDLE).serve(async |stream, _| {
                stream.write_all(vec![0; LEN]).await?;
                Ok(())
            }));
            client
        };
        let mut piece = [0; 1 << 16];
        for _ in 0..32 {
            thread::sleep(IDLE / 12);
            client.read_exact(&mut piece).unwrap();
        }
        assert!(32 * piece.len() + read_to_end(client).unwrap().len() >= LEN);
    });
}

#[test]
fn an_open_upload_that_has_been_answered_does_not_make_a_working_handler_idle() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, IDLE, |io| {
            let spawner = io.clone();
            let feed = async move |body: Body| _ = spawner.spawn(to_bytes(body, 99));
            Router::new().route("/feed", any(feed)).fallback(async move || pause(io).await)
        });
        let (feed, slow) = (request(1, 0, "/feed", &[]), request(3, END_STREAM, "/slow", &[]));
        let mut client = rig.send([OPENING, &feed, &slow].concat());
        assert_eq!([(); 2].map(|()| next_of_a_response(&mut client).stream), [1, 3]);
    });
}
