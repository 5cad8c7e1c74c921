//! The hooks of a service handler, and their order.

use std::io::{self, ErrorKind};
use std::iter;
use std::sync::Mutex;
use std::time::Duration;

use async_channel::{Receiver, Sender};
use futures_util::future::join_all;
use otus::buf::Chain;
use otus::net::TcpStream;
use otus::server::{Completion, Connector, Link, ServiceHandler};
use otus::{CancelReason, Executor, Handle, cancel_reason, is_cancelled, sync};

use crate::rig::{Rig, echo, is_ended, listen, settle};
use crate::support::{FOREVER, MS, on_every_backend, on_every_context, pattern, shared, thread};

type Script = fn(&mut Link<&'static str>);

/// Runs a script when it is opened, and tells of each hook. The token `fail` or `panic` does that.
struct Reporter(Script, Sender<String>);

impl Reporter {
    fn tell(&self, event: String, token: &str) -> io::Result<()> {
        _ = self.1.try_send(event);
        assert!(token != "panic");
        if token == "fail" { Err(io::Error::other("failed")) } else { Ok(()) }
    }

    fn completed(&self, done: Completion<&'static str>) -> io::Result<()> {
        let (moved, asked) = (done.transferred(), done.requested());
        let (buffer, token, error) = done.into_parts();
        let outcome = match &error {
            Some(error) if is_cancelled(error) => "cancelled".into(),
            Some(error) => format!("{:?}", error.kind()),
            None => "ok".into(),
        };
        let event = match buffer.len() {
            0..100 => format!("{token} {moved}/{asked} {} {outcome}", buffer.escape_ascii()),
            len => {
                format!("{token} {len} {} {outcome}", if moved < asked { "part" } else { "all" })
            }
        };
        self.tell(event, token).and(error.filter(is_cancelled).map_or(Ok(()), Err))
    }
}

impl ServiceHandler for Reporter {
    type Token = &'static str;

    fn on_open(&mut self, link: &mut Link<Self::Token>) -> io::Result<()> {
        (self.0)(link);
        self.tell("open".into(), "")
    }

    fn on_read(&mut self, link: &mut Link<&str>, read: Completion<Self::Token>) -> io::Result<()> {
        if read.error().is_some_and(is_cancelled) {
            link.read_some(Vec::new(), 1, "too late");
        }
        self.completed(read)
    }

    fn on_write(&mut self, _: &mut Link<&str>, write: Completion<Self::Token>) -> io::Result<()> {
        self.completed(write)
    }

    fn on_timer(&mut self, _: &mut Link<&str>, token: &str) -> io::Result<()> {
        self.tell(token.into(), token)
    }

    fn on_close(&mut self, error: Option<&io::Error>) {
        _ = self.tell(error.map_or("close".into(), |error| format!("close: {error}")), "");
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        _ = self.tell("drop".into(), "");
    }
}

fn serve(handle: &Handle, script: Script) -> (Rig, Receiver<String>) {
    let ((acceptor, rig), (tell, events)) = (listen(handle), async_channel::unbounded());
    handle.spawn(acceptor.serve_handlers(move |_| Reporter(script, tell.clone())));
    (rig, events)
}

async fn expect(events: &Receiver<String>, expected: &[&str]) {
    for event in expected {
        assert_eq!(events.recv().await.unwrap(), *event);
    }
}

#[test]
fn reads_complete_in_order_with_their_buffers_counts_and_tokens() {
    on_every_context(|ctx| {
        let (rig, events) = serve(&ctx, |link| {
            link.read_exact(b">".to_vec(), 4, "exact");
            link.read_some(Vec::new(), 0, "nothing");
            link.read_some(Vec::new(), 2, "capped");
            link.read_some(Vec::new(), 9, "short");
            link.read_exact(Vec::new(), usize::MAX, "cut");
            link.read_some(Vec::new(), 9, "end");
        });
        ctx.block_on(async {
            let client = rig.connect().await;
            client.write_all(b"ab").await.unwrap();
            settle(&ctx).await;
            client.write_all(b"cdefg").await.unwrap();
            let first =
                ["exact 4/4 >abcd ok", "nothing 0/0  ok", "capped 2/2 ef ok", "short 1/9 g ok"];
            expect(&events, &[&["open"], &first[..]].concat()).await;
            client.write_all(b"h").await.unwrap();
            client.shutdown().await.unwrap();
            let cut = format!("cut 1/{} h UnexpectedEof", usize::MAX);
            expect(&events, &[&cut, "end 0/9  ok", "close", "drop"]).await;
            assert!(is_ended(&client).await);
        });
    });
}

#[test]
fn timers_fire_in_order_unless_cancelled() {
    on_every_context(|ctx| {
        let (rig, events) = serve(&ctx, |link| {
            let unwanted = [Duration::ZERO, Duration::MAX].map(|delay| link.set_timer(delay, "no"));
            link.set_timer(MS, "first");
            link.set_timer(MS, "second");
            link.set_timer(MS * 5, "third");
            assert_eq!(unwanted.map(|id| link.cancel_timer(id)), [Some("no"); 2]);
            assert_eq!(link.cancel_timer(unwanted[0]), None);
        });
        let _client = ctx.block_on(rig.connect());
        ctx.block_on(expect(&events, &["open", "first", "second", "third", "close", "drop"]));
    });
}

const LARGE: usize = 32 << 20;

fn start_everything(link: &mut Link<&'static str>) {
    link.read_some(b"kept".to_vec(), 1, "read");
    link.write_all(vec![0; LARGE], "large");
    link.write_all(b"last".to_vec(), "queued");
    link.set_timer(FOREVER, "never");
}

#[test]
fn disconnect_delivers_every_completion_before_the_close_and_the_drop() {
    on_every_context(|ctx| {
        let (rig, events) = serve(&ctx, start_everything);
        ctx.block_on(async {
            let _client = rig.connect().await;
            expect(&events, &["open"]).await;
            rig.control.connections()[0].disconnect();
            let mut cancelled = Vec::new();
            for _ in 0..3 {
                cancelled.push(events.recv().await.unwrap());
            }
            cancelled.sort();
            let large = format!("large {LARGE} part cancelled");
            assert_eq!(cancelled, [&large, "queued 0/4 last cancelled", "read 0/1 kept cancelled"]);
            expect(&events, &["close: the object was closed", "drop"]).await;
        });
    });
}

#[test]
fn shutdown_cancels_reads_and_lets_writes_finish() {
    on_every_context(|ctx| {
        let (rig, events) = serve(&ctx, start_everything);
        ctx.block_on(async {
            let client = rig.connect().await;
            expect(&events, &["open"]).await;
            rig.control.shutdown(FOREVER);
            expect(&events, &["read 0/1 kept cancelled"]).await;
            client.write_all(b"never read").await.unwrap();
            let (_, bytes) = client.read_exact(Vec::new(), LARGE + 4).await.unwrap();
            assert!(bytes.ends_with(b"last"));
            let large = format!("large {LARGE} all ok");
            expect(&events, &[&large, "queued 4/4 last ok", "close", "drop"]).await;
        });
    });
}

#[test]
fn error_in_a_hook_cancels_the_rest_and_a_panic_only_drops() {
    on_every_context(|ctx| {
        let (failing, events) = serve(&ctx, |link| {
            link.read_some(Vec::new(), 1, "read");
            link.set_timer(MS, "fail");
        });
        let (panicking, last_words) = serve(&ctx, |link| _ = link.set_timer(MS, "panic"));
        ctx.block_on(async {
            assert!(is_ended(&failing.connect().await).await);
            expect(&events, &["open", "fail", "read 0/1  cancelled", "close: failed", "drop"])
                .await;
            assert_eq!(failing.errors.recv().await.unwrap().2, "failed");
            assert!(is_ended(&panicking.connect().await).await);
            expect(&last_words, &["open", "panic", "drop"]).await;
            assert!(panicking.errors.recv().await.unwrap().2.contains("panicked"));
        });
    });
}

#[test]
fn connector_makes_a_handler_for_each_connection() {
    on_every_context(|ctx| {
        let ((acceptor, rig), (tell, events)) = (listen(&ctx), async_channel::unbounded());
        ctx.spawn(acceptor.serve(|stream, _| echo(stream)));
        let mut scripts = <[Script; 2]>::into_iter([
            |link| _ = link.set_timer(MS, "fail"),
            |link| {
                link.write_all(b"hi".to_vec(), "write");
                link.read_exact(Vec::new(), 2, "read");
            },
        ]);
        let connector = Connector::tcp(&ctx, rig.address).backoff(MS, MS);
        let served = connector.serve_handlers(|| Reporter(scripts.next().unwrap(), tell.clone()));
        ctx.block_on(served).unwrap();
        let mut events: Vec<_> = iter::from_fn(|| events.try_recv().ok()).collect();
        events[5..7].sort();
        assert_eq!(events[..4], ["open", "fail", "close: failed", "drop"]);
        assert_eq!(events[4..], ["open", "read 2/2 hi ok", "write 2/2 hi ok", "close", "drop"]);
    });
}

/// Echoes with reads, writes and a timer all outstanding, and counts them without a lock.
struct Juggler {
    echoed: usize,
    totals: Sender<usize>,
}

impl ServiceHandler for Juggler {
    type Token = ();

    fn on_open(&mut self, link: &mut Link<()>) -> io::Result<()> {
        (0..3).for_each(|_| link.read_some(Vec::new(), 500, ()));
        self.on_timer(link, ())
    }

    fn on_read(&mut self, link: &mut Link<()>, read: Completion<()>) -> io::Result<()> {
        match read.into_result()?.0 {
            bytes if bytes.is_empty() => link.close(),
            bytes => link.write_all(bytes, ()),
        }
        link.read_some(Vec::new(), 500, ());
        Ok(())
    }

    fn on_write(&mut self, _: &mut Link<()>, write: Completion<()>) -> io::Result<()> {
        self.echoed += write.transferred();
        write.error().map_or(Ok(()), |_| Err(ErrorKind::BrokenPipe.into()))
    }

    fn on_timer(&mut self, link: &mut Link<()>, (): ()) -> io::Result<()> {
        link.set_timer(Duration::ZERO, ());
        Ok(())
    }

    fn on_close(&mut self, _: Option<&io::Error>) {
        self.totals.try_send(self.echoed).unwrap();
    }
}

#[test]
fn handlers_keep_order_on_many_threads() {
    const LEN: usize = 100_000;
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let ((acceptor, rig), (totals, closed)) = (listen(&ctx), async_channel::unbounded());
        ctx.spawn(acceptor.serve_handlers(move |_| Juggler { echoed: 0, totals: totals.clone() }));
        let client = async |_| {
            let client = rig.connect().await;
            client.write_all(pattern(LEN)).await?;
            client.shutdown().await?;
            let (_, echoed) = client.read_exact(Vec::new(), LEN).await?;
            io::Result::Ok(echoed == pattern(LEN) && closed.recv().await == Ok(LEN))
        };
        thread::scope(|threads| {
            (0..3).for_each(|_| _ = threads.spawn(|| ctx.run().unwrap()));
            let results = ctx.block_on(join_all((0..4).map(client)));
            ctx.stop();
            assert!(results.unwrap().into_iter().all(Result::unwrap));
        });
    });
}

#[derive(Debug)]
enum Order {
    Named(&'static str),
    Run(fn(&mut Link<Order>) -> String),
}

impl PartialEq for Order {
    fn eq(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Named(one), Self::Named(other)) if one == other)
    }
}

/// Does what its events say, tells of each hook, and outlasts errors.
struct Remote(Option<sync::Receiver<Order>>, Sender<String>);

impl Remote {
    fn completed(&self, mut done: Completion<Order>) -> io::Result<()> {
        let Order::Named(name) = *done.token() else { unreachable!() };
        let outcome = match (done.error().map(cancel_reason), done.transferred()) {
            (None, _) => "ok",
            (Some(Some(CancelReason::Object)), 0) => "cancelled",
            (Some(Some(CancelReason::Object)), _) => "cut",
            _ => "failed",
        };
        let held = done.take_chain().map_or(done.buffer().len(), |chain| chain.pieces().count());
        _ = self.1.try_send(format!("{name} {held} {outcome}"));
        Ok(())
    }
}

impl ServiceHandler for Remote {
    type Token = Order;

    fn on_open(&mut self, link: &mut Link<Order>) -> io::Result<()> {
        link.subscribe(self.0.take().unwrap());
        Ok(())
    }

    fn on_event(&mut self, link: &mut Link<Order>, event: Order) -> io::Result<()> {
        _ = self.1.try_send(match event {
            Order::Named(name) => name.into(),
            Order::Run(order) => order(link),
        });
        Ok(())
    }

    fn on_read(&mut self, _: &mut Link<Order>, read: Completion<Order>) -> io::Result<()> {
        self.completed(read)
    }

    fn on_write(&mut self, _: &mut Link<Order>, write: Completion<Order>) -> io::Result<()> {
        self.completed(write)
    }

    fn on_close(&mut self, error: Option<&io::Error>) {
        _ = self.1.try_send(format!("close {}", error.is_some()));
    }
}

async fn remote(handle: &Handle) -> (Rig, TcpStream, sync::Sender<Order>, Receiver<String>) {
    let ((acceptor, rig), (tell, told)) = (listen(handle), async_channel::unbounded());
    let (orders, events) = sync::channel(1);
    let events = Mutex::new(Some(events));
    handle.spawn(
        acceptor.serve_handlers(move |_| Remote(events.lock().unwrap().take(), tell.clone())),
    );
    let client = rig.connect().await;
    (rig, client, orders, told)
}

#[test]
fn events_from_another_thread_arrive_in_order_and_keep_the_connection_until_the_last() {
    on_every_context(|ctx| {
        let (_rig, client, orders, told) = ctx.block_on(remote(&ctx));
        let names = ["one", "two", "three"];
        let sender = thread::spawn(move || {
            let own = otus::LocalContext::new().unwrap();
            for name in names {
                own.block_on(orders.send(Order::Named(name))).unwrap().unwrap();
            }
        });
        ctx.block_on(expect(&told, &["one", "two", "three", "close false"]));
        assert!(ctx.block_on(is_ended(&client)));
        sender.join().unwrap();
    });
}

#[test]
fn an_event_for_a_closed_or_disconnected_handler_comes_back() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (_rig, _client, orders, told) = remote(&ctx).await;
            let close = |link: &mut Link<Order>| {
                link.close();
                "closing".into()
            };
            orders.send(Order::Run(close)).await.unwrap();
            expect(&told, &["closing", "close false"]).await;
            let refused = orders.send(Order::Named("late")).await.unwrap_err();
            assert_eq!(refused.into_message(), Order::Named("late"));

            let (rig, _client, orders, told) = remote(&ctx).await;
            orders.send(Order::Named("here")).await.unwrap();
            expect(&told, &["here"]).await;
            rig.control.connections()[0].disconnect();
            expect(&told, &["close true"]).await;
            assert!(orders.is_closed());
        });
    });
}

#[test]
fn a_handler_reaches_its_stream_and_writes_a_chain_in_its_turn() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (_rig, client, orders, told) = remote(&ctx).await;
            let order = |link: &mut Link<Order>| {
                let mut chain = Chain::new();
                ["b", "c", "d"].into_iter().for_each(|piece| chain.push_back(piece));
                link.write_all(b"a".to_vec(), Order::Named("before"));
                link.write_chain(chain, Order::Named("chain"));
                link.write_all(b"e".to_vec(), Order::Named("after"));
                assert!(link.stream::<std::net::TcpStream>().is_none());
                link.stream::<TcpStream>().unwrap().peer_addr().unwrap().to_string()
            };
            orders.send(Order::Run(order)).await.unwrap();
            let address = client.local_addr().unwrap().to_string();
            expect(&told, &[&address, "before 1 ok", "chain 3 ok", "after 1 ok"]).await;
            assert_eq!(client.read_exact(Vec::new(), 5).await.unwrap().1, b"abcde");
        });
    });
}

#[test]
fn a_cancel_ends_one_read_or_write_and_the_others_go_on() {
    fn cancel(link: &mut Link<Order>, name: &'static str) -> String {
        format!("{} then {}", link.cancel(&Order::Named(name)), link.cancel(&Order::Named(name)))
    }
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (_rig, client, orders, told) = remote(&ctx).await;
            let run = async |order, expected: &[&str]| {
                orders.send(Order::Run(order)).await.unwrap();
                expect(&told, expected).await;
            };
            let start = |link: &mut Link<Order>| {
                link.read_exact(Vec::new(), 4, Order::Named("reading"));
                link.read_some(Vec::new(), 4, Order::Named("queued read"));
                link.read_exact(Vec::new(), 3, Order::Named("last read"));
                link.write_all(vec![0; LARGE], Order::Named("writing"));
                link.write_all(b"no".to_vec(), Order::Named("queued write"));
                link.write_all(b"end".to_vec(), Order::Named("last write"));
                "started".into()
            };
            run(start, &["started"]).await;
            client.write_all("ab").await.unwrap();
            settle(&ctx).await;
            run(|link| cancel(link, "queued read"), &["1 then 0", "queued read 0 cancelled"]).await;
            run(|link| cancel(link, "reading"), &["1 then 0", "reading 2 cut"]).await;
            client.write_all("cde").await.unwrap();
            expect(&told, &["last read 3 ok"]).await;
            run(|link| cancel(link, "queued write"), &["1 then 0", "queued write 2 cancelled"])
                .await;
            if cfg!(windows) {
                return crate::support::skip("Windows lets no write follow a cancelled one");
            }
            run(|link| cancel(link, "writing"), &["1 then 0", &format!("writing {LARGE} cut")])
                .await;
            let (_, received) = client.read_until(Vec::new(), b'd', LARGE).await.unwrap();
            assert!(received.ends_with(b"\0end"));
            expect(&told, &["last write 3 ok"]).await;
        });
    });
}
