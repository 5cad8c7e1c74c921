//! A service with a call for each behaviour, and a server for it.

use crate::support::{Ctx, loopback};
use async_lock::Semaphore;
use bytes::Bytes;
use futures_util::future::select;
use otus::net::TcpListener;
use otus::server::{Acceptor, Control, Listener};
use otus::{Executor, Task};
use otus_rpc::{CallError, FaultCode, Message, Server, Session};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{fmt, io, thread};

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum LabError {
    #[error("{0} needs a login")]
    Denied(String),
    #[error("over {max}")]
    Overflow { max: u32 },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Access {
    Anyone,
    User,
}

otus_rpc::service! {
    pub(crate) trait Lab {
        type Error = LabError;
        type Requirement = Access;

        1 => fn add(a: u32, b: u32) -> u32, requires Access::Anyone;
        2 => fn log_in(), requires Access::Anyone;
        3 => fn length(text: &str) -> u64, requires Access::User;
        4 => fn count() -> u32, requires Access::Anyone;
        5 => fn zeros(len: u32) -> Bytes, requires Access::Anyone;
        6 => fn leave(), requires Access::Anyone;
        /// Returns `text` once the gate lets it through.
        7 => async fn held(text: &str) -> String, requires Access::Anyone;
        8 => async fn until_closing(), requires Access::Anyone;
        9 => async fn count_async() -> u32, requires Access::Anyone;
        /// Like `held`, but gives its thread's id.
        10 => blocking fn held_thread(tag: &str) -> String, requires Access::Anyone;
        11 => fn panic_now(), requires Access::Anyone;
        12 => async fn panic_later(), requires Access::Anyone;
        13 => blocking fn panic_elsewhere(), requires Access::Anyone;
    }
    pub(crate) struct Client;
    pub(crate) struct BlockingClient;
}

#[derive(Default)]
pub(crate) struct Visitor {
    is_user: AtomicBool,
    count: AtomicU32,
}

pub(crate) struct Probes {
    pub(crate) gate: Semaphore,
    /// Gets a permit as each handler that waits begins.
    pub(crate) arrivals: Semaphore,
    /// Calls that reached the service.
    pub(crate) seen: AtomicUsize,
}

pub(crate) struct Bench(Arc<Probes>);

type Outcome<T> = Result<T, LabError>;

impl Lab for Bench {
    type State = Visitor;

    fn authorize(&self, session: &Session<Visitor>, message: &Message<Access>) -> Outcome<()> {
        self.0.seen.fetch_add(1, SeqCst);
        if *message.requirement() == Access::User && !session.is_user.load(SeqCst) {
            return Err(LabError::Denied(message.to_string()));
        }
        Ok(())
    }

    fn add(&self, _: &Session<Visitor>, a: u32, b: u32) -> Outcome<u32> {
        a.checked_add(b).ok_or(LabError::Overflow { max: u32::MAX })
    }

    fn log_in(&self, session: &Session<Visitor>) -> Outcome<()> {
        session.is_user.store(true, SeqCst);
        session.set_body_limit(16 << 20);
        Ok(())
    }

    fn length(&self, _: &Session<Visitor>, text: &str) -> Outcome<u64> {
        Ok(text.len() as u64)
    }

    fn count(&self, session: &Session<Visitor>) -> Outcome<u32> {
        Ok(session.count.fetch_add(1, SeqCst))
    }

    fn zeros(&self, _: &Session<Visitor>, len: u32) -> Outcome<Bytes> {
        Ok(vec![0; len as usize].into())
    }

    fn leave(&self, session: &Session<Visitor>) -> Outcome<()> {
        session.close();
        Ok(())
    }

    async fn held(&self, _: &Session<Visitor>, text: &str) -> Outcome<String> {
        self.0.arrivals.add_permits(1);
        self.0.gate.acquire().await.forget();
        Ok(text.into())
    }

    async fn until_closing(&self, session: &Session<Visitor>) -> Outcome<()> {
        self.0.arrivals.add_permits(1);
        select(pin!(session.closing()), pin!(self.0.gate.acquire())).await;
        Ok(())
    }

    async fn count_async(&self, session: &Session<Visitor>) -> Outcome<u32> {
        self.count(session)
    }

    fn held_thread(&self, _: &Session<Visitor>, tag: &str) -> Outcome<String> {
        self.0.arrivals.add_permits(1);
        self.0.gate.acquire_blocking().forget();
        Ok(format!("{tag}{:?}", thread::current().id()))
    }

    fn panic_now(&self, _: &Session<Visitor>) -> Outcome<()> {
        panic!("a secret")
    }

    async fn panic_later(&self, session: &Session<Visitor>) -> Outcome<()> {
        session.on_worker(|| ()).await.unwrap();
        panic!("a secret")
    }

    fn panic_elsewhere(&self, _: &Session<Visitor>) -> Outcome<()> {
        panic!("a secret")
    }
}

pub(crate) fn bench(ctx: &Ctx) -> (Server<Visitor>, Arc<Probes>) {
    let (gate, arrivals) = (Semaphore::new(0), Semaphore::new(0));
    let probes = Arc::new(Probes { gate, arrivals, seen: AtomicUsize::new(0) });
    (Bench(probes.clone()).into_server(ctx), probes)
}

pub(crate) fn spawn_server<L: Listener>(
    ctx: &Ctx,
    acceptor: Acceptor<L>,
    server: Server<Visitor>,
) -> Task<io::Result<()>> {
    ctx.spawn(
        acceptor.serve(move |stream, client| server.serve(stream, client, Visitor::default())),
    )
}

/// The idle timeout of every rig, which only a manual clock reaches.
pub(crate) const IDLE: Duration = Duration::from_secs(1000);

pub(crate) struct Rig {
    pub(crate) address: SocketAddr,
    pub(crate) probes: Arc<Probes>,
    pub(crate) control: Control<SocketAddr>,
    pub(crate) served: Task<io::Result<()>>,
    /// What ended each connection that failed.
    pub(crate) errors: async_channel::Receiver<String>,
}

impl Rig {
    pub(crate) fn new(ctx: &Ctx) -> Self {
        Self::with(ctx, |server| server)
    }

    pub(crate) fn with(ctx: &Ctx, tune: impl FnOnce(Server<Visitor>) -> Server<Visitor>) -> Self {
        let listener = TcpListener::bind(ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let (report, errors) = async_channel::unbounded();
        let acceptor = Acceptor::new(listener)
            .idle_timeout(IDLE)
            .on_error(move |_, error| _ = report.try_send(error.to_string()));
        let (server, probes) = bench(ctx);
        let control = acceptor.control();
        Self { address, probes, control, served: spawn_server(ctx, acceptor, tune(server)), errors }
    }

    pub(crate) async fn client(&self, ctx: &Ctx) -> Client {
        Client::connect(ctx, self.address).await.unwrap().with_timeout(Duration::MAX)
    }

    pub(crate) async fn arrivals(&self, count: usize) {
        for _ in 0..count {
            self.probes.arrivals.acquire().await.forget();
        }
    }

    /// Gives the server every chance to do what it should not: each ping is a turn of the loop.
    pub(crate) async fn settle(&self, ctx: &Ctx) {
        let client = self.client(ctx).await;
        for _ in 0..20 {
            client.channel().ping([]).await.unwrap();
        }
    }
}

#[track_caller]
pub(crate) fn fault<T: fmt::Debug, E: fmt::Debug>(
    result: Result<T, CallError<E>>,
    code: FaultCode,
) -> String {
    match result {
        Err(CallError::Fault(fault)) if fault.code() == code => fault.message().to_owned(),
        other => panic!("expected {code}, got {other:?}"),
    }
}
