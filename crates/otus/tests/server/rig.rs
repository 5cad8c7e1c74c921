//! An acceptor on loopback, and clients for it.

use std::io;
use std::net::SocketAddr;

use async_channel::Receiver;
use otus::io::Stream;
use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Control};
use otus::{Executor, Handle};

use crate::support::loopback;

pub(crate) struct Rig {
    handle: Handle,
    pub(crate) address: SocketAddr,
    pub(crate) control: Control<SocketAddr>,
    /// The id of each connection that failed, with the kind and text of its error.
    pub(crate) errors: Receiver<(Option<u64>, io::ErrorKind, String)>,
}

pub(crate) fn listen(handle: &Handle) -> (Acceptor<TcpListener>, Rig) {
    let listener = TcpListener::bind(handle, loopback()).unwrap();
    let address = listener.local_addr().unwrap();
    let (report, errors) = async_channel::unbounded();
    let acceptor = Acceptor::new(listener).on_error(move |connection, error| {
        _ = report.try_send((connection.map(|it| it.id()), error.kind(), error.to_string()));
    });
    let rig = Rig { handle: handle.clone(), address, control: acceptor.control(), errors };
    (acceptor, rig)
}

impl Rig {
    pub(crate) async fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.handle, self.address).await.unwrap()
    }

    /// A client that an echo server has answered.
    pub(crate) async fn served_client(&self) -> TcpStream {
        let client = self.connect().await;
        assert!(echoes(&client).await);
        client
    }
}

/// Panics when it is sent `!`.
pub(crate) async fn echo(stream: impl Stream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        assert!(&*chunk != b"!", "asked to");
        stream.write_all(chunk).await?;
    }
    Ok(())
}

pub(crate) async fn echoes(client: &impl Stream) -> bool {
    client.write_all(b"x".to_vec()).await.is_ok() && matches!(client.recv().await, Ok(Some(_)))
}

pub(crate) async fn is_ended(client: &TcpStream) -> bool {
    !matches!(client.recv().await, Ok(Some(_)))
}

/// Lets whatever is ready run, on a context with one thread.
pub(crate) async fn settle(handle: &Handle) {
    let (near, far) = crate::support::tcp_pair(handle);
    handle.spawn(echo(far));
    for _ in 0..10 {
        assert!(echoes(&near).await);
    }
}
