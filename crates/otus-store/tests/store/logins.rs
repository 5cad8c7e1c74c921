use crate::support::*;
use otus_rpc::__wire::{Header, encode_frame};
use otus_rpc::FaultCode;
use otus_store::{BlockingClient, CallError, Endpoint, Error, Role};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn a_wrong_password_and_an_unknown_user_fail_alike_and_end_the_connection() {
    let store = Store::new();
    for (name, password) in [("admin", "wrong"), ("nobody", PASSWORD)] {
        let client = store.stranger();
        assert_eq!(refusal(client.log_in(name, password)), Error::LoginFailed);
        assert!(client.log_in("admin", PASSWORD).is_err());
    }
    assert_eq!(store.admin().info().unwrap().counters["failed_logins"], 2);
}

#[test]
fn more_connections_do_not_make_failed_logins_quicker() {
    let store = Store::new();
    let wrong = Endpoint::new(store.server.local_addr().to_string(), "admin", "wrong");
    let started = Instant::now();
    thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| {
                let error = BlockingClient::open(&wrong).unwrap_err();
                assert_eq!(refusal::<()>(Err(error.downcast().unwrap())), Error::LoginFailed);
            });
        }
    });
    assert!(started.elapsed() >= 3 * Duration::from_millis(500));
}

/// A connection that has sent these logins, and is left open.
fn attempting(
    store: &Store,
    logins: impl IntoIterator<Item = (String, &'static str)>,
) -> TcpStream {
    let mut frames = Vec::new();
    for (login, id) in logins.into_iter().zip(1..) {
        encode_frame(&mut frames, Header::call(1, id), &login, u32::MAX).unwrap();
    }
    let mut socket = TcpStream::connect(store.server.local_addr()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(&frames).unwrap();
    socket
}

#[test]
fn a_connection_gets_one_guess_however_many_it_sends() {
    let store = Store::new();
    let mut socket = attempting(&store, (0..100).map(|n| (format!("user{n}"), "wrong")));
    socket.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(store.admin().info().unwrap().counters["failed_logins"], 1);
}

#[test]
fn clients_with_an_old_password_do_not_keep_the_right_one_waiting_behind_them_all() {
    let store = Store::new();
    let _stale = Vec::from_iter((0..80).map(|_| attempting(&store, [("admin".into(), "old")])));
    let client = BlockingClient::open(&store.endpoint()).unwrap();
    let failures = client.info().unwrap().counters["failed_logins"];
    assert!(failures < 10, "{failures} went first");
}

#[test]
fn frames_are_small_until_the_login() {
    let store = Store::new();
    let refused = store.stranger().channel().ping(vec![0; 5000]);
    assert!(
        matches!(refused, Err(CallError::Fault(fault)) if fault.code() == FaultCode::TOO_LARGE)
    );
    assert_eq!(store.admin().channel().ping(vec![0; 5000]).unwrap().len(), 5000);
}

#[test]
fn the_longest_name_and_password_fit_in_a_login() {
    let store = Store::new();
    let name = "n".repeat(otus_store::limits::MAX_NAME_BYTES);
    let password = "p".repeat(otus_store::limits::MAX_PASSWORD_BYTES);
    store.admin().add_user(&name, Role::Writer, &password).unwrap();
    let client = store.stranger();
    assert_eq!(client.log_in(&name, &password).unwrap(), Role::Writer);
    assert_eq!(refusal(client.log_in("admin", PASSWORD)), Error::AlreadyLoggedIn);
    assert!(matches!(refusal(client.users()), Error::Forbidden { .. }));
}

#[test]
fn only_those_who_log_in_may_stay() {
    let store = Store::with(|builder| builder.login_timeout(Duration::from_secs(2)));
    let member = store.admin();
    let mut silent = TcpStream::connect(store.server.local_addr()).unwrap();
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    member.info().unwrap();
}

#[test]
fn another_protocol_ends_only_its_own_connection() {
    let store = Store::new();
    let member = store.admin();
    let mut lost = TcpStream::connect(store.server.local_addr()).unwrap();
    lost.set_read_timeout(Some(PATIENCE)).unwrap();
    lost.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert_eq!(lost.read(&mut [0]).unwrap(), 0);
    member.put("key", b"").unwrap();
}

#[test]
fn an_endpoint_does_not_show_its_password() {
    let shown = format!("{:?}", endpoint(own_address(), "ann"));
    assert!(shown.contains("ann") && !shown.contains(PASSWORD), "{shown}");
}
