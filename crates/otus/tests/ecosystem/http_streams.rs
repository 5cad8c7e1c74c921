//! What each of HTTP/2's streams gets.

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use futures_util::stream;
use otus::{Executor, Priority};

use crate::http_rig::frames::*;
use crate::http_rig::*;
use crate::support::*;

#[test]
fn a_connection_has_as_many_open_streams_as_its_client_wants() {
    const COUNT: u32 = 1000;
    side_by_side([()], |backend, ()| {
        let endless = async || Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(endless));
        let mut client = rig.send(OPENING);
        for stream in (0..COUNT).map(|index| 2 * index + 1) {
            client.write_all(&request(stream, END_STREAM, "/", &[])).unwrap();
            assert_eq!(next_of_a_response(&mut client).stream, stream);
        }
    });
}

#[test]
fn a_client_that_expects_it_is_told_to_continue_on_the_right_stream() {
    side_by_side([()], |backend, ()| {
        let rig = Rig::start(backend, FOREVER, |_| Router::new().fallback(async |it: Bytes| it));
        let expecting = request(3, 0, "/", &[("expect", "100-continue")]);
        let others = [1, 5].map(|stream| request(stream, 0, "/", &[]));
        let mut client = rig.send([OPENING, &others[0], &expecting, &others[1]].concat());
        let invitation = next_of_a_response(&mut client);
        assert_eq!((invitation.kind, invitation.stream), (HEADERS, 3));
        assert!(invitation.payload.ends_with(b"100") && !invitation.ends_stream);
        client.write_all(&frame(DATA, END_STREAM, 3, b"body")).unwrap();
        assert_eq!(next_of_a_response(&mut client).kind, HEADERS);
        assert_eq!(next_of_a_response(&mut client).payload, b"body");
    });
}

#[test]
fn a_handler_has_its_acceptors_priority() {
    side_by_side([()], |backend, ()| {
        let (pool, order) = (one_thread(backend), Arc::new(Mutex::new(Vec::new())));
        let (io, noted) = (pool.handle(), order.clone());
        // A handler that gives way comes before ordinary work only if its priority is higher.
        let handler = async move || {
            let for_job = noted.clone();
            io.post(move || for_job.lock().unwrap().push("ordinary"));
            io.with_priority(Priority::High).spawn(async {}).await.unwrap();
            noted.lock().unwrap().push("handler");
        };
        let app = Router::new().fallback(handler);
        let rig = Rig::on(pool, app, |acceptor| acceptor.priority(Priority::High), |it| it);
        next_of_a_response(rig.send([OPENING, &request(1, END_STREAM, "/", &[])].concat()));
        assert_eq!(order.lock().unwrap()[0], "handler");
    });
}
