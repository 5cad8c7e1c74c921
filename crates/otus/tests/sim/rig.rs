//! Small programs that many of the tests run.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use otus::net::{TcpListener, TcpStream};
use otus::sim::Sim;
use otus::{Executor, Handle};

pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn any(port: u16) -> SocketAddr {
    ([0, 0, 0, 0], port).into()
}

pub(crate) fn on_seeds(count: u64, test: impl FnMut(&mut Sim) -> io::Result<()>) {
    Sim::builder().run_seeds(0..count, test).unwrap();
}

/// What the hosts tell the test.
#[derive(Debug)]
pub(crate) struct Log<T>(Rc<RefCell<Vec<T>>>);

impl<T> Log<T> {
    /// One end for a host, and one for the test.
    pub(crate) fn new() -> (Self, Self) {
        let log = Self(Rc::default());
        (log.clone(), log)
    }

    pub(crate) fn push(&self, value: T) {
        self.0.borrow_mut().push(value);
    }

    pub(crate) fn take(&self) -> Vec<T> {
        self.0.take()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) async fn echo_server(io: Handle) -> io::Result<()> {
    let listener = TcpListener::bind(&io, any(80))?;
    loop {
        let (stream, _) = listener.accept().await?;
        io.spawn(async move {
            while let Some(chunk) = stream.recv().await? {
                stream.write_all(chunk).await?;
            }
            io::Result::Ok(())
        });
    }
}

pub(crate) async fn connect(io: &Handle) -> io::Result<TcpStream> {
    TcpStream::connect_host(io, "server:80").await
}

pub(crate) async fn ping(stream: &TcpStream, text: &'static str) -> io::Result<()> {
    stream.write_all(text).await?;
    assert_eq!(stream.read_exact(Vec::new(), text.len()).await?.1, text.as_bytes());
    Ok(())
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index ^ index >> 8 ^ index >> 16) as u8).collect()
}
