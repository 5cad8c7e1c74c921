//! A service whose handlers never end by themselves, or answer with streams, and a server for it.

use crate::support::{Ctx, loopback};
use async_lock::Semaphore;
use bytes::Bytes;
use otus::Executor;
use otus::net::TcpListener;
use otus::server::Acceptor;
use otus_rpc::{ItemSender, Server, Session};
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

otus_rpc::service! {
    pub(crate) trait Feed {
        type Error = String;

        1 => fn status() -> u32;
        2 => async fn hang(padding: Bytes);
        /// Sends `count` numbered items of `len` bytes, and then fails if asked to.
        3 => stream fn items(count: u32, len: u32, fails: bool) -> (u32, Bytes);
        /// Sends one item, and no more.
        4 => stream fn quiet(text: &str) -> String;
        5 => stream fn panics();
        6 => blocking fn work();
        7 => async fn until_closing();
    }
    pub(crate) struct Client;
    pub(crate) struct BlockingClient;
}

pub(crate) struct Counts {
    begun: Semaphore,
    ended: Semaphore,
    /// Items made, and jobs done.
    pub(crate) made: AtomicU32,
}

struct Live<'a>(&'a Counts);

impl Counts {
    fn enter(&self) -> Live<'_> {
        self.begun.add_permits(1);
        Live(self)
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.0.ended.add_permits(1);
    }
}

struct Source(Arc<Counts>);

type Outcome = Result<(), String>;

impl Feed for Source {
    type State = ();

    fn status(&self, _: &Session<()>) -> Result<u32, String> {
        Ok(1)
    }

    async fn hang(&self, _: &Session<()>, _: Bytes) -> Outcome {
        let _live = self.0.enter();
        pending().await
    }

    async fn items(
        &self,
        _: &Session<()>,
        count: u32,
        len: u32,
        fails: bool,
        items: &mut ItemSender<(u32, Bytes)>,
    ) -> Outcome {
        let _live = self.0.enter();
        for number in 0..count {
            self.0.made.fetch_add(1, SeqCst);
            items.send((number, vec![0; len as usize].into())).await;
        }
        if fails { Err("ran dry".into()) } else { Ok(()) }
    }

    async fn quiet(&self, _: &Session<()>, text: &str, items: &mut ItemSender<String>) -> Outcome {
        let _live = self.0.enter();
        items.send(text.into()).await;
        pending().await
    }

    async fn panics(&self, _: &Session<()>, items: &mut ItemSender<()>) -> Outcome {
        items.send(()).await;
        panic!("a secret")
    }

    fn work(&self, _: &Session<()>) -> Outcome {
        self.0.made.fetch_add(1, SeqCst);
        Ok(())
    }

    async fn until_closing(&self, session: &Session<()>) -> Outcome {
        let _live = self.0.enter();
        session.closing().await;
        Ok(())
    }
}

pub(crate) struct Rig {
    pub(crate) address: SocketAddr,
    pub(crate) counts: Arc<Counts>,
    /// What ended each connection that failed.
    pub(crate) errors: async_channel::Receiver<String>,
}

impl Rig {
    pub(crate) fn new(ctx: &Ctx) -> Self {
        Self::with(ctx, |server| server)
    }

    pub(crate) fn with(ctx: &Ctx, tune: impl FnOnce(Server<()>) -> Server<()>) -> Self {
        let listener = TcpListener::bind(ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let (report, errors) = async_channel::unbounded();
        let acceptor = Acceptor::new(listener)
            .on_error(move |_, error| _ = report.try_send(error.to_string()));
        let (begun, ended) = (Semaphore::new(0), Semaphore::new(0));
        let counts = Arc::new(Counts { begun, ended, made: AtomicU32::new(0) });
        let server = tune(Source(counts.clone()).into_server(ctx));
        ctx.spawn(acceptor.serve(move |stream, client| server.serve(stream, client, ())));
        Self { address, counts, errors }
    }

    pub(crate) async fn client(&self, ctx: &Ctx) -> Client {
        Client::connect(ctx, self.address).await.unwrap()
    }

    pub(crate) async fn begun(&self, count: usize) {
        for _ in 0..count {
            self.counts.begun.acquire().await.forget();
        }
    }

    pub(crate) async fn ended(&self, count: usize) {
        for _ in 0..count {
            self.counts.ended.acquire().await.forget();
        }
    }

    /// Gives the server every chance to do what it should not: each ping is a turn of the loop.
    pub(crate) async fn settle(&self, ctx: &Ctx) {
        let client = self.client(ctx).await;
        for _ in 0..50 {
            client.channel().ping([]).await.unwrap();
        }
    }
}
