//! Replies that have been made arrive, or their calls fail, however the server's program ends.

use crate::raw::{Raw, control, frame};
use crate::support::{FOREVER, MS, loopback, on_every_backend, on_every_context, thread};
use bytes::Bytes;
use otus::net::{TcpListener, TcpStream};
use otus::server::Acceptor;
use otus::sync::{Event, Semaphore};
use otus::{Backend, Executor, Handle, ThreadPool, time};
use otus_rpc::__wire::{Control, Decoder, Header};
use otus_rpc::{ItemSender, Session};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

otus_rpc::service! {
    trait Depot {
        type Error = String;

        /// Each of these makes its bytes once the depot is open.
        1 => async fn fetch(len: u32) -> Bytes;
        2 => stream fn fetch_item(len: u32) -> Bytes;
        3 => blocking fn fetch_blocking(len: u32) -> Bytes;
    }
    struct Client;
    struct BlockingClient;
}

#[derive(Clone)]
struct Stock {
    open: Event,
    arrivals: Semaphore,
    made: Arc<AtomicU32>,
}

impl Stock {
    fn new() -> Self {
        Self { open: Event::new(), arrivals: Semaphore::new(0), made: Arc::default() }
    }

    fn make(&self, len: u32) -> Bytes {
        self.made.fetch_add(1, SeqCst);
        vec![7; len as usize].into()
    }

    async fn make_when_open(&self, len: u32) -> Bytes {
        self.arrivals.add_permits(1);
        self.open.wait().await.unwrap();
        self.make(len)
    }

    async fn arrivals(&self, count: u32) {
        for _ in 0..count {
            self.arrivals.acquire().await.unwrap().forget();
        }
    }

    fn serve(&self, io: &Handle, stop: &Event) -> (SocketAddr, otus::Task<io::Result<()>>) {
        let listener = TcpListener::bind(io, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let server = self.clone().into_server(io).workers(io.clone(), 1);
        let acceptor = Acceptor::new(listener).with_graceful_shutdown(stop.wait());
        let serve = move |stream: TcpStream, connection| {
            stream.set_send_buffer_size(64 << 10).unwrap();
            server.serve(stream, connection, ())
        };
        (address, io.spawn(acceptor.serve(serve)))
    }
}

impl Depot for Stock {
    type State = ();

    async fn fetch(&self, _: &Session<()>, len: u32) -> Result<Bytes, String> {
        Ok(self.make_when_open(len).await)
    }

    async fn fetch_item(
        &self,
        _: &Session<()>,
        len: u32,
        items: &mut ItemSender<Bytes>,
    ) -> Result<(), String> {
        items.send(self.make_when_open(len).await).await;
        Ok(())
    }

    fn fetch_blocking(&self, _: &Session<()>, len: u32) -> Result<Bytes, String> {
        Ok(self.make(len))
    }
}

fn calls(message_id: u16, count: u32, len: u32) -> Vec<u8> {
    (1..=count).flat_map(|id| frame(Header::call(message_id, id), &len)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    GracefulShutdown,
    EndOfRun,
    DroppedContext,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Fast,
    /// It takes twice the linger in all.
    Slow,
    /// It reads only after the server's program has ended.
    Stalled,
    Gone,
    /// It goes on sending frames that the server never reads.
    Late,
}

const REPLIES: u32 = 16;

/// The number of whole replies, and whether the end was clean.
fn read_replies(mut peer: impl Read + Write, reader: Reader) -> (u32, bool) {
    let (mut bytes, mut is_clean) = (Vec::new(), true);
    loop {
        match reader {
            Reader::Gone => break,
            Reader::Slow => thread::sleep(50 * MS),
            // The system reports a reset once, to whichever call comes first.
            Reader::Late => {
                let sent = peer.write_all(&control(Control::Unknown));
                is_clean &= !sent.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset);
            }
            _ => {}
        }
        match Read::take(&mut peer, 32 << 10).read_to_end(&mut bytes) {
            Ok(0) => break,
            Ok(_) => {}
            Err(_) => return (count_replies(bytes), false),
        }
    }
    (count_replies(bytes), is_clean)
}

fn count_replies(bytes: Vec<u8>) -> u32 {
    let (mut bytes, mut decoder) = (Bytes::from(bytes), Decoder::default());
    std::iter::from_fn(|| decoder.decode(&mut bytes).unwrap()).count() as u32
}

fn check(backend: Backend, ending: Ending, reader: Reader) {
    let linger = match reader {
        Reader::Slow => 1500 * MS,
        Reader::Stalled => 200 * MS,
        _ => FOREVER,
    };
    let builder = ThreadPool::builder().threads(1).backend(backend).linger(linger);
    let (mut reading, mut stalled) = (None, None);
    let mut program = async |io: Handle| {
        let (stock, stop) = (Stock::new(), Event::new());
        let (address, served) = stock.serve(&io, &stop);
        let connect = move || {
            let mut peer = crate::support::BlockingPeer::connect(address)?;
            peer.write_all(&calls(1, REPLIES, 128 << 10)).map(|()| peer)
        };
        stock.open.set();
        let peer = io.spawn_blocking(connect).await??;
        stock.arrivals(2).await;
        // From here on, the replies wait for the reader in every place that they can.
        time::sleep(&io, 20 * MS).await?;
        match reader {
            Reader::Stalled => stalled = Some(peer),
            _ => reading = Some(thread::spawn(move || read_replies(peer, reader))),
        }
        if ending == Ending::GracefulShutdown {
            stop.set();
            served.await??;
        }
        io::Result::Ok(stock.made)
    };
    let made = if ending == Ending::DroppedContext {
        let pool = builder.build().unwrap();
        pool.wait_for(program(pool.handle())).unwrap()
    } else {
        builder.on_error(|_| {}).run(program)
    };
    let (count, is_clean) = match stalled {
        Some(peer) => read_replies(peer, reader),
        None => reading.unwrap().join().unwrap(),
    };
    let cell = format!("{ending:?}, {reader:?}: {count} replies of {made:?}");
    let may_lose = ending == Ending::DroppedContext || reader == Reader::Stalled;
    match made {
        _ if reader == Reader::Gone => assert!(made.is_ok(), "{cell}"),
        Ok(made) if count >= made.load(SeqCst) => {}
        _ => assert!(may_lose && !is_clean, "{cell}"),
    }
}

#[test]
fn replies_that_have_been_made_arrive_or_the_connection_is_reset() {
    on_every_backend(|backend| {
        thread::scope(|scope| {
            for ending in [Ending::GracefulShutdown, Ending::EndOfRun, Ending::DroppedContext] {
                for reader in [Reader::Fast, Reader::Slow, Reader::Gone, Reader::Late] {
                    scope.spawn(move || check(backend, ending, reader));
                }
            }
            for ending in [Ending::EndOfRun, Ending::DroppedContext] {
                scope.spawn(move || check(backend, ending, Reader::Stalled));
            }
        });
    });
}

#[test]
fn client_that_reads_nothing_holds_bounded_bytes_and_no_worker_and_loses_nothing() {
    const CALLS: u32 = 12;
    const LEN: u32 = 15 << 20;
    let ctx = otus::IoContext::new().unwrap();
    let test = async {
        for message_id in 1..=3 {
            let (stock, stop) = (Stock::new(), Event::new());
            let (address, _) = stock.serve(&ctx, &stop);
            let mut raw = Raw::connect(&ctx, address).await;
            raw.send(calls(message_id, CALLS, LEN)).await;
            stock.arrivals(if message_id == 3 { 0 } else { CALLS }).await;
            stock.open.set();
            // Each of these waits behind whatever work is ready.
            let bystander = Client::connect(&ctx, address).await.unwrap();
            for _ in 0..CALLS {
                bystander.fetch_blocking(0).await.unwrap();
            }
            let made = stock.made.load(SeqCst) - CALLS;
            assert!(made <= 7, "message {message_id}: {made} replies were made for nobody");
            let mut whole = 0;
            while whole < CALLS {
                whole += u32::from(raw.next().await.unwrap().body.len() > LEN as usize);
            }
        }
    };
    ctx.block_on(time::timeout(&ctx, crate::support::PATIENCE, test)).unwrap().unwrap();
}

#[test]
fn calls_that_a_program_leaves_behind_are_sent_whole_and_cancelled() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let (address, backend) = (listener.local_addr().unwrap(), ctx.backend());
        let began = Event::new();
        let seen = began.clone();
        let program = thread::spawn(move || {
            ThreadPool::builder().threads(1).backend(backend).run(async |io| {
                let client = Client::connect(&io, address).await?;
                io.spawn(client.channel().ping(vec![0; 8 << 20]));
                seen.wait().await
            })
        });
        ctx.block_on(async {
            let mut raw = Raw::new(listener.accept().await.unwrap().0);
            raw.stream.peek().await.unwrap();
            began.set();
            let call = raw.next().await.unwrap();
            assert_eq!(call.body.len(), 8 << 20);
            let cancel = Control::decode(&raw.next().await.unwrap());
            assert_eq!(cancel, Some(Control::Cancel(call.header.call_id)));
            assert_eq!(raw.next().await, None);
        });
        program.join().unwrap().unwrap();
    });
}

#[test]
fn bad_input_reaches_the_context_s_hook_and_a_client_that_leaves_does_not() {
    on_every_backend(|backend| {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let builder = ThreadPool::builder().threads(1).backend(backend);
        let builder = builder.on_error(move |error| log.lock().unwrap().push(error.kind()));
        let run = builder.run(async |io| {
            let stop = Event::new();
            let (address, served) = Stock::new().serve(&io, &stop);
            Client::connect(&io, address).await?.fetch_blocking(1).await.unwrap();
            let mut raw = Raw::connect(&io, address).await;
            raw.send("GET / HTTP/1.1\r\n\r\n").await;
            assert_eq!(raw.next().await, None);
            drop(raw);
            stop.set();
            served.await?
        });
        run.unwrap();
        assert_eq!(*heard.lock().unwrap(), [io::ErrorKind::InvalidData]);
    });
}
