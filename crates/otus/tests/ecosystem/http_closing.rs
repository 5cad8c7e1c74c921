//! How a served connection ends.

use std::io::{ErrorKind, Write};

use axum::Router;
use axum::http::StatusCode;
use otus::compat::hyper::{Server, serve};
use otus::net::{TcpListener, TcpStream};
use otus::server::Acceptor;
use otus::{Handle, ThreadPool, sync, time};

use crate::http_rig::*;
use crate::support::*;

fn refusing(_: Handle) -> Router {
    Router::new().fallback(async || StatusCode::PAYLOAD_TOO_LARGE)
}

#[test]
fn an_early_answer_reaches_a_client_that_is_still_sending() {
    let cases = [
        ("PUT / HTTP/1.1\r\nContent-Length: 8388608\r\n\r\n", "HTTP/1.1 413"),
        ("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n800000\r\n", "HTTP/1.1 413"),
        ("PUT / HTTP/1.1\r\nContent-Length: many\r\n\r\n", "HTTP/1.1 400"),
    ];
    side_by_side(cases, |backend, (head, status)| {
        let rig = Rig::start(backend, FOREVER, refusing);
        let mut client = rig.send(head);
        client.write_all(&vec![0; 8 << 20]).unwrap();
        assert!(read_text(client).starts_with(status));
    });
}

#[test]
fn a_client_that_sends_on_after_its_answer_is_cut_in_the_end() {
    side_by_side([()], |backend, ()| {
        let pool = ThreadPool::builder().backend(backend).threads(1).linger(IDLE).build().unwrap();
        let app = refusing(pool.handle());
        let rig = Rig::on(pool, app, |acceptor| acceptor, |server| server);
        let mut client = rig.send("PUT / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n");
        while client.write_all(&[0; 100]).is_ok() {
            thread::sleep(20 * MS);
        }
    });
}

#[test]
fn a_handler_is_dropped_when_its_client_leaves_unless_half_closing_is_allowed() {
    side_by_side([false, true], |backend, allows_half_close| {
        let (pool, (finished, outcome)) = (one_thread(backend), std::sync::mpsc::channel());
        let io = pool.handle();
        let handler = async move || {
            let mut has_finished = scopeguard::guard(false, |it| finished.send(it).unwrap());
            let work = if allows_half_close { IDLE / 4 } else { FOREVER };
            time::sleep(&io, work).await.unwrap();
            *has_finished = true;
        };
        let rig = Rig::on(
            pool,
            Router::new().fallback(handler),
            |it| it,
            |server| server.configure(|http| _ = http.http1().half_close(allows_half_close)),
        );
        let client = rig.send("GET / HTTP/1.1\r\n\r\n");
        client.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(outcome.recv().unwrap(), allows_half_close);
        assert_eq!(read_text(client).starts_with("HTTP/1.1 200"), allows_half_close);
    });
}

/// An application that signals the shutdown from its handler, and answers a little later.
fn stopping_app(io: Handle) -> (Router, impl Future<Output: Send> + Send + 'static) {
    let (stop, stopped) = sync::channel(1);
    let handler = async move || {
        stop.send(()).await.unwrap();
        time::sleep(&io, 10 * MS).await.unwrap();
        "finished"
    };
    (Router::new().fallback(handler), async move { stopped.recv().await })
}

fn ask_on_a_thread(mut client: BlockingPeer) -> thread::JoinHandle<String> {
    client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    thread::spawn(|| read_text(client))
}

#[test]
fn a_future_shuts_a_server_down_gracefully() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let _idle = BlockingPeer::connect(address).unwrap();
        let reply = ask_on_a_thread(BlockingPeer::connect(address).unwrap());
        let (app, signal) = stopping_app(ctx.handle());
        ctx.block_on(serve(listener, app).with_graceful_shutdown(signal)).unwrap();
        assert!(reply.join().unwrap().ends_with("finished"));
    });
}

#[test]
fn a_shutdown_timeout_cuts_the_requests_that_outlast_it() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let client =
            ctx.block_on(TcpStream::connect(&ctx, listener.local_addr().unwrap())).unwrap();
        ctx.block_on(client.write_all("GET / HTTP/1.1\r\n\r\n")).unwrap();
        let (stop, stopped) = sync::channel(1);
        let handler = async move || {
            stop.send(()).await.unwrap();
            std::future::pending::<()>().await;
        };
        let acceptor = Acceptor::new(listener)
            .with_graceful_shutdown(async move { stopped.recv().await })
            .shutdown_timeout(MS);
        ctx.block_on(Server::new(&ctx).serve(acceptor, Router::new().fallback(handler))).unwrap();
        assert!(ctx.block_on(client.recv()).unwrap().is_none());
    });
}

#[test]
fn a_single_connection_is_shut_down_gracefully() {
    on_every_context(|ctx| {
        let (stream, client) = with_peer(&ctx);
        let (reply, (app, signal)) = (ask_on_a_thread(client), stopping_app(ctx.handle()));
        let served = Server::new(&ctx).serve_connection(stream, app);
        ctx.block_on(served.with_graceful_shutdown(signal)).unwrap();
        assert!(reply.join().unwrap().ends_with("finished"));
    });
}

#[test]
fn a_single_connection_is_closed_when_it_is_idle() {
    on_every_context(|ctx| {
        let (stream, client) = tcp_pair(&ctx);
        let served = Server::new(&ctx).serve_connection(stream, Router::new()).idle_timeout(MS);
        assert_eq!(ctx.block_on(served).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(ctx.block_on(client.recv()).unwrap().is_none());
    });
}

#[test]
fn pipelined_responses_share_their_system_calls_and_all_come_before_the_close() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(async || "answer"));
        let last = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
        let client = rig.send("GET / HTTP/1.1\r\n\r\n".repeat(199) + last);
        assert_eq!(read_text(client).matches("\r\n\r\nanswer").count(), 200);
        let calls = rig.pool.counters().system_calls;
        assert!(calls < 100, "it took {calls} calls");
    });
}
