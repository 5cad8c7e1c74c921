//! The workload on tarpc, with bincode, single-threaded runtimes and tracing compiled out.

use crate::{CALLS_EACH, CALLS_IN_FLIGHT, CONNECTIONS, measure};
use futures_util::StreamExt;
use std::time::{Duration, Instant};
use std::{net, thread};
use tarpc::context::{self, Context};
use tarpc::serde_transport::Transport;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

#[tarpc::service]
trait Adder {
    async fn add(a: u64, b: u64) -> u64;
}

#[derive(Clone)]
struct Server;

impl Adder for Server {
    async fn add(self, _: Context, a: u64, b: u64) -> u64 {
        a + b
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

async fn serve(listener: net::TcpListener, spawns_calls: bool) {
    listener.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(listener).unwrap();
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let transport = Transport::from((stream, Bincode::default()));
        let calls = BaseChannel::with_defaults(transport).execute(Server.serve());
        connections.push(if spawns_calls {
            tokio::spawn(calls.for_each(async |call| drop(tokio::spawn(call))))
        } else {
            tokio::spawn(calls.for_each_concurrent(None, |call| call))
        });
    }
    for connection in connections {
        connection.await.unwrap();
    }
}

async fn call(address: net::SocketAddr) -> Duration {
    let mut clients = Vec::new();
    for _ in 0..CONNECTIONS {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let transport = Transport::from((stream, Bincode::default()));
        clients.push(AdderClient::new(Default::default(), transport).spawn());
    }
    let caller = |client: AdderClient| async move {
        // One context for all the calls spares tarpc a look-up and a clock read on each.
        let mut context = context::current();
        context.deadline = Instant::now() + Duration::from_secs(300);
        for n in 0..CALLS_EACH {
            assert_eq!(client.add(context, n, 1).await.unwrap(), n + 1);
        }
    };
    measure(async {
        let each = clients.iter().flat_map(|client| vec![client.clone(); CALLS_IN_FLIGHT]);
        for task in each.map(|client| tokio::spawn(caller(client))).collect::<Vec<_>>() {
            task.await.unwrap();
        }
    })
    .await
}

pub fn run(spawns_calls: bool) -> Duration {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || runtime().block_on(serve(listener, spawns_calls)));
    let spent = runtime().block_on(call(address));
    server.join().unwrap();
    spent
}
