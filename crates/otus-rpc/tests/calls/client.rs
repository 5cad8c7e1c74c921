//! Deadlines, cancels, the blocking client, and servers that misbehave.

use crate::lab::{BlockingClient, Client, LabError, Rig};
use crate::raw::{Raw, frame};
use crate::support::{
    MANUAL_CLOCK, MS, on_every_context, on_every_context_with, started, submitted, tcp_pair,
};
use otus::{CancelToken, Executor, FutureExt, Handle, time};
use otus_rpc::__wire::Header;
use otus_rpc::{CallError, Channel};
use std::thread;
use std::time::Duration;

fn with_raw_server(handle: &Handle) -> (Client, Raw) {
    let (near, far) = tcp_pair(handle);
    (Client::new(Channel::builder().body_limit(100).open(handle, near)), Raw::new(far))
}

#[test]
fn deadline_or_cancel_fails_one_call_and_its_late_reply_is_ignored() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let builder = Channel::builder().max_calls_in_flight(1);
            let client = Client::new(builder.connect(&ctx, rig.address).await.unwrap());
            assert!(matches!(client.with_timeout(MS).held("a").await, Err(CallError::TimedOut)));
            assert!(matches!(client.held("b").cancel_after(MS).await, Err(CallError::TimedOut)));
            let token = CancelToken::new();
            let call = ctx.spawn(client.held("c").with_cancel(&token));
            rig.settle(&ctx).await;
            token.cancel();
            assert!(matches!(call.await.unwrap(), Err(CallError::Cancelled)));
            rig.probes.gate.add_permits(4);
            assert_eq!(client.held("d").await.unwrap(), "d");
        });
    });
}

#[test]
fn call_that_is_dropped_or_cancelled_before_it_is_sent_never_runs() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            let token = CancelToken::new();
            token.cancel();
            let error = client.count().with_cancel(&token).await.unwrap_err();
            assert!(matches!(error, CallError::Cancelled));
            assert!(otus::is_cancelled(&std::io::Error::from(error)));
            drop(client.count());
            drop(started(client.count()));
            assert_eq!(client.count().await.unwrap(), 0);
        });
    });
}

#[test]
fn calls_made_together_share_a_write_and_replies_may_come_in_any_order() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (client, mut server) = with_raw_server(&ctx);
            let calls: Vec<_> = (0..16).map(|n| submitted(&*ctx, client.add(n, 0))).collect();
            let last = started(client.add(16, 0));
            let chunk = server.stream.recv().await.unwrap().unwrap();
            assert_eq!(chunk.len(), 17 * 32);
            otus::io::ReadStream::unread(&server.stream, chunk);
            let mut replies = Vec::new();
            for _ in 0..17 {
                let call = server.next().await.unwrap();
                replies.push(frame(call.header.reply(), &call.decode::<(u32, u32)>().unwrap().0));
            }
            replies[..16].reverse();
            server.send(replies.concat()).await;
            assert_eq!(last.await.unwrap(), 16);
            ctx.spawn(async {}).await.unwrap();
            for (call, n) in calls.into_iter().zip(0..) {
                assert_eq!(call.try_recv().unwrap().unwrap(), n);
            }
        });
    });
}

#[test]
fn call_or_reply_that_does_not_fit_fails_alone() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (client, mut server) = with_raw_server(&ctx);
            let too_long = client.length(&"x".repeat(100)).await;
            assert!(matches!(too_long, Err(CallError::BadArguments(why)) if why.contains("limit")));
            for (message_id, body, cause) in [(1, 3u64, ""), (4, 3, "it is for message 4")] {
                let call = started(client.add(1, 2));
                let header = server.next().await.unwrap().header.reply();
                server.send(frame(Header { message_id, ..header }, &body)).await;
                assert!(matches!(call.await, Err(CallError::BadReply(why)) if why.contains(cause)));
            }
            assert!(!client.channel().is_closed());
        });
    });
}

#[test]
fn corrupt_reply_fails_every_pending_call_with_its_cause() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            for (bytes, cause) in [
                (b"HTTP/1.1 400".to_vec(), "wrong magic"),
                (frame(Header::call(1, 1), &()), "not calls"),
                (frame(Header::call(1, 1).reply(), &vec![0u8; 100]), "over the limit of 100"),
            ] {
                let (client, server) = with_raw_server(&ctx);
                let calls = [started(client.add(1, 2)), started(client.add(3, 4))];
                server.send(bytes).await;
                for call in calls {
                    let error = call.await.unwrap_err();
                    assert!(matches!(error, CallError::Disconnected(_)));
                    assert!(error.to_string().contains(cause), "{error}");
                }
            }
        });
    });
}

#[test]
fn trickling_reply_ends_the_connection_even_if_each_call_times_out_sooner() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let (rig, (client, server)) = (Rig::new(&ctx), with_raw_server(&ctx));
            let mut errors = Vec::new();
            for byte in b"OT".chunks(1) {
                let call = ctx.spawn(client.with_timeout(Duration::from_secs(40)).add(1, 2));
                server.send(byte).await;
                for seconds in [20, 20] {
                    rig.settle(&ctx).await;
                    time::advance(&ctx, Duration::from_secs(seconds)).unwrap();
                }
                errors.push(call.await.unwrap().unwrap_err().to_string());
            }
            let lost = "the connection was lost: a frame was still incomplete after 60s";
            assert_eq!(errors, ["the call timed out", lost]);
        });
    });
}

#[test]
fn connection_ends_with_its_last_client_and_call() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let (client, mut server) = with_raw_server(&ctx);
            let call = started(client.add(1, 2));
            drop(client);
            let header = server.next().await.unwrap().header;
            server.send(frame(header.reply(), &3u32)).await;
            assert_eq!(call.await.unwrap(), 3);
            assert_eq!(server.next().await, None);
        });
    });
}

#[test]
fn calls_fail_when_their_channel_is_closed_or_their_context_dropped() {
    on_every_context(|ctx| {
        let other = ctx.sibling();
        let ((closed, _server), (orphan, _other)) =
            (with_raw_server(&ctx), with_raw_server(&other));
        let calls = [started(closed.add(1, 2)), started(orphan.add(1, 2))];
        closed.channel().close();
        drop(other);
        for call in calls {
            assert!(matches!(ctx.block_on(call), Err(CallError::Disconnected(_))));
        }
    });
}

#[test]
fn blocking_client_serves_many_threads_at_once() {
    on_every_context(|ctx| {
        let rig = Rig::new(&ctx);
        let (finished, wait) = async_channel::bounded::<()>(1);
        let caller = thread::spawn(move || {
            let _finished = finished;
            let client = BlockingClient::connect(rig.address).unwrap();
            thread::scope(|threads| {
                let held = threads.spawn(|| client.held("a").unwrap());
                for a in 0..3 {
                    let client = &client;
                    let adder = move || (0..100).all(|b| client.add(a, b).unwrap() == a + b);
                    threads.spawn(move || assert!(adder()));
                }
                assert!(matches!(client.length(""), Err(CallError::Service(LabError::Denied(_)))));
                assert_eq!(client.channel().ping(*b"hoot").unwrap(), &b"hoot"[..]);
                rig.probes.gate.add_permits(1);
                assert_eq!(held.join().unwrap(), "a");
            });
            assert!(matches!(client.with_timeout(MS).held(""), Err(CallError::TimedOut)));
        });
        ctx.block_on(wait.recv()).unwrap_err();
        caller.join().unwrap();
    });
}
