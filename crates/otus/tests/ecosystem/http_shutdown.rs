//! A graceful shutdown finishes what has arrived, and waits for nothing else.

use std::future::poll_fn;
use std::io::Write;
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::mpsc;

use axum::Router;
use axum::extract::Request;
use hyper::rt::{Read as _, ReadBuf, Write as _};
use otus::compat::hyper::serve;
use otus::net::TcpListener;
use otus::{Executor, sync};

use crate::http_rig::frames::*;
use crate::http_rig::*;
use crate::support::*;

const GET: &[u8] = b"GET / HTTP/1.1\r\n\r\n";

#[test]
fn requests_that_arrived_before_the_signal_are_answered() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(async || ()));
        let mut fresh = rig.send("");
        let mut kept_alive = rig.send(GET);
        read_head(&mut kept_alive);

        // The server's only thread sees none of what follows until the shutdown has begun.
        let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        rig.pool.post(move || _ = enter.send(()).map(|()| released.recv()));
        entered.recv().unwrap();
        fresh.write_all(GET).unwrap();
        kept_alive.write_all(GET).unwrap();
        let not_yet_accepted = [rig.send(GET), rig.send(GET), rig.send(GET)];
        rig.control.shutdown(FOREVER);
        drop(release);

        for client in [fresh, kept_alive].into_iter().chain(not_yet_accepted) {
            assert!(read_text(client).starts_with("HTTP/1.1 200"));
        }
        assert_eq!(rig.finish(), []);
    });
}

#[test]
fn a_silent_client_with_no_request_open_is_not_waited_for() {
    let openings: [fn() -> Vec<u8>; 4] = [
        Vec::new,
        || GET.into(),
        || OPENING.into(),
        || [OPENING, &request(1, END_STREAM, "/", &[])].concat(),
    ];
    side_by_side(openings, |backend, opening| {
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(async || ()));
        let _silent = rig.send(opening());
        // This one is accepted later, so the other has been too.
        read_head(rig.send(GET));
        rig.control.shutdown(FOREVER);
        assert_eq!(rig.finish(), []);
    });
}

#[test]
fn a_slow_http2_download_is_finished() {
    const LEN: usize = 1 << 19;
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(async || vec![0; LEN]));
        let mut client = rig.send([OPENING, &request(1, END_STREAM, "/", &[])].concat());
        next_of_a_response(&mut client);
        rig.control.shutdown(FOREVER);
        let mut count = 0;
        loop {
            let data = next_of_a_response(&mut client);
            count += data.payload.len();
            if data.ends_stream {
                break;
            }
            thread::sleep(50 * MS);
            let room = (data.payload.len() as u32).to_be_bytes();
            let updates = [0, 1].map(|stream| frame(WINDOW_UPDATE, 0, stream, &room));
            client.write_all(&updates.concat()).unwrap();
        }
        assert_eq!(count, LEN);
        assert_eq!(rig.finish(), []);
    });
}

#[test]
fn a_tunnel_that_has_ended_its_output_keeps_its_input() {
    side_by_side([()], |backend, ()| {
        let (pool, (tell, told)) = (one_thread(backend), mpsc::channel());
        let count_input = move |request: Request| async move {
            let mut tunnel = hyper::upgrade::on(request).await.unwrap();
            poll_fn(|cx| Pin::new(&mut tunnel).poll_shutdown(cx)).await.unwrap();
            let (mut count, mut room) = (0, [0; 4096]);
            loop {
                let mut buffer = ReadBuf::new(&mut room);
                poll_fn(|cx| Pin::new(&mut tunnel).poll_read(cx, buffer.unfilled())).await.unwrap();
                if buffer.filled().is_empty() {
                    return tell.send(count).unwrap();
                }
                count += buffer.filled().len();
            }
        };
        let io = pool.handle();
        let app = Router::new().fallback(async move |it: Request| _ = io.spawn(count_input(it)));
        let listener = TcpListener::bind(&pool, loopback()).unwrap();
        let mut client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        let (stop, stopped) = sync::oneshot::<()>();
        let served = pool.spawn(serve(listener, app).with_graceful_shutdown(stopped));

        client.write_all(b"CONNECT x:1 HTTP/1.1\r\n\r\n").unwrap();
        assert!(read_text(&mut client).starts_with("HTTP/1.1 200"));
        drop(stop);
        served.wait().unwrap().unwrap().unwrap();
        client.write_all(&[1; 100_000]).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(told.recv().unwrap(), 100_000);
    });
}
