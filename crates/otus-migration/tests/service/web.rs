//! axum, tower-http and reqwest.

use futures_util::{SinkExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

use crate::running::*;
use crate::support::*;

async fn read_text(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

#[test]
fn connect_info_is_the_clients_address() {
    on_both(async |service| {
        let mut stream = TcpStream::connect(service.web).await.unwrap();
        let address = stream.local_addr().unwrap().to_string();
        stream.write_all(b"GET /address HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(read_text(stream).await.ends_with(&address));
    });
}

#[test]
fn a_timeout_layer_ends_a_stuck_handler() {
    on_both(async |service| assert_eq!(service.get("/stuck").await.status(), 408));
}

#[test]
fn files_are_served_directly_and_through_reqwest() {
    on_both(async |service| {
        for path in ["/files/large", "/proxy/files/large"] {
            assert!(service.get(path).await.bytes().await.unwrap() == large_file());
        }
        assert_eq!(service.get("/files/missing").await.status(), 404);
    });
}

#[test]
fn a_websocket_echoes() {
    on_both(async |service| {
        let stream = TcpStream::connect(service.web).await.unwrap();
        let url = format!("ws://{}/socket", service.web);
        let mut socket = tokio_tungstenite::client_async(url, stream).await.unwrap().0;
        for message in [Message::text("hoot"), Message::binary(pattern(200_000))] {
            socket.send(message.clone()).await.unwrap();
            assert!(socket.try_next().await.unwrap() == Some(message));
        }
    });
}

#[test]
fn an_open_websocket_does_not_hold_a_shutdown_up() {
    on_both(async |service| {
        let stream = TcpStream::connect(service.web).await.unwrap();
        let url = format!("ws://{}/socket", service.web);
        let mut socket = tokio_tungstenite::client_async(url, stream).await.unwrap().0;
        service.stop();
        assert!(socket.try_next().await.is_err());
    });
}

#[test]
fn an_event_stream_is_kept_alive() {
    on_both(async |service| {
        let (mut response, mut text) = (service.get("/events").await, Vec::new());
        let expected = b"data: first\n\n: alive\n\n: alive\n\n";
        while text.len() < expected.len() {
            text.extend(response.chunk().await.unwrap().unwrap());
        }
        assert!(text.starts_with(expected), "{}", String::from_utf8_lossy(&text));
    });
}

#[test]
fn a_handler_starts_tasks_threads_and_processes() {
    on_both(async |service| {
        assert_eq!(service.get("/tasks").await.text().await.unwrap(), "spawned blocking child");
    });
}

#[test]
fn a_shutdown_closes_idle_connections_and_finishes_the_others() {
    on_both(async |service| {
        let idle = TcpStream::connect(service.web).await.unwrap();
        let mut busy = TcpStream::connect(service.web).await.unwrap();
        busy.write_all(b"POST /echo HTTP/1.1\r\nContent-Length: 8\r\n\r\nhalf").await.unwrap();
        busy.peek(&mut [0]).await.unwrap();
        service.stop();
        assert_eq!(read_text(idle).await, "");
        busy.write_all(b"rest").await.unwrap();
        assert!(read_text(busy).await.ends_with("halfrest"));
    });
}
