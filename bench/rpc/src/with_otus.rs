//! The workload on otus-rpc, with its default settings.

use crate::{CALLS_EACH, CALLS_IN_FLIGHT, CONNECTIONS, measure};
use otus::{Executor, LocalContext, net::TcpListener, server::Acceptor};
use otus_rpc::{Call, Session};
use std::time::Duration;
use std::{sync::mpsc, thread};

otus_rpc::service! {
    trait Adder {
        type Error = String;
        1 => fn add(a: u64, b: u64) -> u64;
        2 => async fn add_async(a: u64, b: u64) -> u64;
    }
    pub struct Client;
    struct BlockingClient;
}

struct Server;

impl Adder for Server {
    type State = ();

    fn add(&self, _: &Session<()>, a: u64, b: u64) -> Result<u64, String> {
        Ok(a + b)
    }

    async fn add_async(&self, _: &Session<()>, a: u64, b: u64) -> Result<u64, String> {
        Ok(a + b)
    }
}

pub fn run(add: fn(&Client, u64, u64) -> Call<u64, String>) -> Duration {
    let (announce, listening) = mpsc::channel();
    let server = thread::spawn(move || {
        let ctx = LocalContext::new().unwrap();
        let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.local_addr().unwrap();
        // Each round ends by cutting its connections, which is no news.
        let (acceptor, server) =
            (Acceptor::new(listener).on_error(|_, _| {}), Server.into_server(&ctx));
        announce.send((address, acceptor.control())).unwrap();
        let serving = acceptor.serve(move |stream, client| server.serve(stream, client, ()));
        ctx.block_on(serving).unwrap().unwrap();
    });
    let (address, control) = listening.recv().unwrap();
    let ctx = LocalContext::new().unwrap();
    let connect = |_| ctx.block_on(Client::connect(&ctx, address)).unwrap().unwrap();
    let clients: Vec<_> = (0..CONNECTIONS).map(connect).collect();
    let callers = async {
        let caller = |client: Client| async move {
            for n in 0..CALLS_EACH {
                assert_eq!(add(&client, n, 1).await.unwrap(), n + 1);
            }
        };
        let each = clients.iter().flat_map(|client| vec![client.clone(); CALLS_IN_FLIGHT]);
        for task in each.map(|client| ctx.spawn(caller(client))).collect::<Vec<_>>() {
            task.await.unwrap();
        }
    };
    let spent = ctx.block_on(measure(callers)).unwrap();
    control.shutdown(Duration::ZERO);
    server.join().unwrap();
    spent
}
