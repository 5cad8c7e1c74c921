//! Calls that are answered with a stream of items.

use crate::feed::{BlockingClient, Client, Rig};
use crate::lab::fault;
use crate::raw::{Raw, frame};
use crate::support::{MS, on_every_context, tcp_pair};
use bytes::Bytes;
use otus::FutureExt;
use otus_rpc::__wire::{Header, STREAM_WINDOW};
use otus_rpc::{CallError, Channel, FaultCode};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

#[test]
fn items_come_in_order_and_then_the_end_or_the_error() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            for (count, len) in [(0, 0), (3, 0), (3000, 1000), (3, 3 << 20)] {
                for fails in [false, true] {
                    let mut items = client.items(count, len, fails);
                    for expected in 0..count {
                        let (number, bytes) = items.next().await.unwrap().unwrap();
                        assert_eq!((number, bytes.len()), (expected, len as usize));
                    }
                    if fails {
                        let error = items.next().await.unwrap_err();
                        assert!(matches!(error, CallError::Service(text) if text == "ran dry"));
                    }
                    assert_eq!(items.next().await.unwrap(), None);
                }
            }
        });
    });
}

#[test]
fn stream_that_is_not_read_pauses_and_holds_up_no_other_call() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(2));
            let client = rig.client(&ctx).await;
            let (unread, mut quiet) = (client.items(u32::MAX, 10_000, false), client.quiet("hoot"));
            for _ in 0..200 {
                client.status().await.unwrap();
            }
            assert_eq!(quiet.next().await.unwrap().unwrap(), "hoot");
            assert_eq!(rig.counts.made.load(SeqCst) as usize, STREAM_WINDOW.div_ceil(10_036));
            fault(client.quiet("").next().await, FaultCode::TOO_MANY_STREAMS);
            drop(unread);
            rig.ended(1).await;
            assert_eq!(client.quiet("room").next().await.unwrap().unwrap(), "room");
        });
    });
}

#[test]
fn wait_that_times_out_leaves_the_stream_open_and_a_lost_connection_is_no_clean_end() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (near, far) = tcp_pair(&ctx);
            let (client, mut server) = (Client::new(Channel::open(&ctx, near)), Raw::new(far));
            let mut items = client.quiet("");
            let reply = server.next().await.unwrap().header.reply();
            assert!(matches!(items.next().cancel_after(MS).await, Err(CallError::TimedOut)));
            server.send(frame(reply, &Some("late"))).await;
            drop(server);
            assert_eq!(items.next().await.unwrap().unwrap(), "late");
            assert!(matches!(items.next().await, Err(CallError::Disconnected(_))));
            assert!(matches!(client.quiet("").next().await, Err(CallError::Disconnected(_))));
        });
    });
}

#[test]
fn item_over_the_limit_a_panic_or_bad_arguments_end_only_their_stream() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.reply_limit(100));
            let client = rig.client(&ctx).await;
            fault(client.items(2, 100, false).next().await, FaultCode::TOO_LARGE);
            rig.ended(1).await;
            let mut items = client.panics();
            assert_eq!(items.next().await.unwrap(), Some(()));
            fault(items.next().await, FaultCode::INTERNAL);
            fault(client.channel().stream::<(), String>(3, &()).next().await, FaultCode::BAD_BODY);
            assert_eq!(client.status().await.unwrap(), 1);
        });
    });
}

#[test]
fn client_that_has_finished_sending_needs_no_credit() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let mut raw = Raw::connect(&ctx, Rig::new(&ctx).address).await;
            raw.send(frame(Header::call(3, 1), &(4u32, 1u32 << 20, false))).await;
            raw.stream.shutdown().await.unwrap();
            for expected in [Some(0), Some(1), Some(2), Some(3), None] {
                let item: Option<(u32, Bytes)> = raw.next().await.unwrap().decode().unwrap();
                assert_eq!(item.map(|(number, _)| number), expected);
            }
        });
    });
}

#[test]
fn server_that_ignores_its_credit_is_disconnected() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (near, far) = tcp_pair(&ctx);
            let (client, mut server) = (Client::new(Channel::open(&ctx, near)), Raw::new(far));
            let _items = client.quiet("");
            let reply = server.next().await.unwrap().header.reply();
            let texts = ["x".repeat(STREAM_WINDOW), String::new()];
            server.send(texts.map(|text| frame(reply, &Some(text))).concat()).await;
            assert!(client.status().await.unwrap_err().to_string().contains("no credit"));
        });
    });
}

#[test]
fn blocking_client_iterates() {
    on_every_context(|ctx| {
        let address = Rig::new(&ctx).address;
        let (finished, wait) = async_channel::bounded::<()>(1);
        let caller = thread::spawn(move || {
            let _finished = finished;
            let items = BlockingClient::connect(address).unwrap().items(300, 10_000, false);
            assert!(items.map(|item| item.unwrap().0).eq(0..300));
        });
        ctx.block_on(wait.recv()).unwrap_err();
        caller.join().unwrap();
    });
}
