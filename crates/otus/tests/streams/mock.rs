//! A stream and a name service that follow a script.

use std::collections::VecDeque;
use std::future::{self, Ready};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use otus::buf::{BufResult, Chunk, Contents, WriteBuf};
use otus::io::{ReadStream, WriteStream};
use otus::net::{Answer, Family, NameService};
use otus::{Handle, time};

pub(crate) enum Step {
    Bytes(Chunk),
    /// One poll that is not ready.
    Pause,
    Fail(ErrorKind),
}

/// Gives its steps and then its end. What is written to it vanishes.
#[derive(Clone)]
pub(crate) struct Script(Arc<Mutex<VecDeque<Step>>>);

impl Script {
    pub(crate) fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self(Arc::new(Mutex::new(steps.into_iter().collect())))
    }

    pub(crate) fn in_pieces(bytes: &[u8], size: usize) -> Self {
        Self::new(bytes.chunks(size).map(piece))
    }

    /// The bytes that have not been read.
    pub(crate) fn rest(&self) -> Vec<u8> {
        let mut rest = Vec::new();
        for step in &*self.0.lock().unwrap() {
            if let Step::Bytes(chunk) = step {
                rest.extend_from_slice(chunk);
            }
        }
        rest
    }
}

pub(crate) fn piece(bytes: impl AsRef<[u8]>) -> Step {
    Step::Bytes(bytes.as_ref().to_vec().into())
}

pub(crate) struct NextStep(Script);

impl Future for NextStep {
    type Output = io::Result<Option<Chunk>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.0.0.lock().unwrap().pop_front() {
            Some(Step::Bytes(chunk)) => Poll::Ready(Ok(Some(chunk))),
            Some(Step::Fail(kind)) => Poll::Ready(Err(kind.into())),
            None => Poll::Ready(Ok(None)),
            Some(Step::Pause) => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}

impl ReadStream for Script {
    type Recv = NextStep;

    fn recv(&self) -> NextStep {
        NextStep(self.clone())
    }

    fn unread(&self, chunk: Chunk) {
        assert!(!chunk.is_empty());
        self.0.lock().unwrap().push_front(Step::Bytes(chunk));
    }
}

/// Takes every write at once, and reports one byte for each.
#[derive(Clone)]
pub(crate) struct Sink;

impl WriteStream for Sink {
    type WriteAll<B: Contents> = Ready<BufResult<usize, B>>;
    type Shutdown = Ready<io::Result<()>>;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        future::ready(Ok((1, buffer)))
    }

    fn shutdown(&self) -> Self::Shutdown {
        future::ready(Ok(()))
    }
}

/// Polls a future on scripts to its end.
pub(crate) fn finish<F: Future + Unpin>(mut future: F) -> F::Output {
    let mut polls = (0..1_000_000).map(|_| crate::support::poll_once(&mut future));
    let Some(Poll::Ready(output)) = polls.find(Poll::is_ready) else { panic!("it never ended") };
    output
}

/// Knows `host.test`, and never answers about `slow.test`.
pub(crate) struct Names {
    pub(crate) handle: Handle,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) v6_delay: Option<Duration>,
}

impl Names {
    pub(crate) fn new(handle: &Handle, addresses: &[&str]) -> Self {
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        Self { handle: handle.clone(), addresses, v6_delay: None }
    }
}

impl NameService for Names {
    fn addresses(&self, host: &str, family: Family) -> Answer<Vec<IpAddr>> {
        let delay = self.v6_delay.filter(|_| family == Family::V6);
        let delay = delay.map(|delay| time::sleep(&self.handle, delay));
        let addresses = self.addresses.clone();
        match host {
            "slow.test" => Box::pin(future::pending()),
            "host.test" => Box::pin(async move {
                if let Some(delay) = delay {
                    delay.await?;
                }
                Ok(addresses)
            }),
            _ => Box::pin(future::ready(Err(ErrorKind::NotFound.into()))),
        }
    }

    fn name(&self, address: IpAddr) -> Answer<String> {
        let name = self.addresses.contains(&address).then(|| "host.test".to_owned());
        Box::pin(future::ready(name.ok_or(ErrorKind::NotFound.into())))
    }
}
