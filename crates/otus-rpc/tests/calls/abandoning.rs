//! Calls that their client gives up on, and clients that leave or stop reading.

use crate::feed::{BlockingClient, Client, Rig};
use crate::raw::{Raw, control, frame, refused};
use crate::support::{
    MANUAL_CLOCK, MS, on_every_context, on_every_context_with, started, tcp_pair,
};
use bytes::Bytes;
use otus::{FutureExt, time};
use otus_rpc::__wire::{Control, Header};
use otus_rpc::{CallError, Channel, FaultCode};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

fn hang(call_id: u32, padding: usize) -> Vec<u8> {
    frame(Header::call(2, call_id), &Bytes::from(vec![0; padding]))
}

#[test]
fn abandoned_calls_stop_and_free_their_places_even_on_a_full_connection() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(4).body_limit(8));
            let client = rig.client(&ctx).await;
            let calls = Vec::from_iter((0..200).map(|_| started(client.hang(Bytes::new()))));
            rig.begun(4).await;
            drop(calls);
            assert_eq!(client.status().await.unwrap(), 1);
            rig.ended(4).await;
            for _ in 0..5 {
                let timed = client.with_timeout(MS).hang(Bytes::new());
                assert!(matches!(timed.await, Err(CallError::TimedOut)));
                let scoped = client.hang(Bytes::new()).cancel_after(MS);
                assert!(matches!(scoped.await, Err(CallError::TimedOut)));
            }
            assert_eq!(client.status().await.unwrap(), 1);
        });
    });
}

#[test]
fn closing_a_channel_cancels_its_calls() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let client = rig.client(&ctx).await;
            let _call = started(client.hang(Bytes::new()));
            rig.begun(1).await;
            client.channel().close();
            rig.ended(1).await;
        });
    });
}

#[test]
fn blocking_client_cancels_without_waiting_for_its_next_call() {
    on_every_context(|ctx| {
        let rig = Rig::new(&ctx);
        let address = rig.address;
        let caller = thread::spawn(move || {
            let client = BlockingClient::connect(address).unwrap();
            let mut items = client.quiet("one");
            assert_eq!(items.next().unwrap().unwrap(), "one");
            assert!(matches!(items.next_within(MS), Some(Err(CallError::TimedOut))));
            client
        });
        ctx.block_on(rig.ended(1));
        assert!(!caller.join().unwrap().channel().is_closed());
    });
}

#[test]
fn server_keeps_the_deadlines_of_a_client_that_has_gone_silent() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(1));
            let mut raw = Raw::connect(&ctx, rig.address).await;
            let timeout = |timeout| control(Control::Timeout(timeout));
            raw.send(
                [timeout(Some(SECOND)), hang(1, 0), hang(2, 0), timeout(None), hang(3, 0)].concat(),
            )
            .await;
            rig.begun(1).await;
            rig.settle(&ctx).await;
            time::advance(&ctx, SECOND).unwrap();
            assert_eq!(refused(raw.next().await), (1, FaultCode::TIMED_OUT));
            assert_eq!(refused(raw.next().await), (2, FaultCode::TIMED_OUT));
            rig.begun(1).await;
            time::advance(&ctx, 100 * SECOND).unwrap();
            raw.send(
                [Control::Unknown, Control::Cancel(9), Control::Cancel(3)].map(control).concat(),
            )
            .await;
            assert_eq!(refused(raw.next().await), (3, FaultCode::CANCELLED));
        });
    });
}

#[test]
fn client_sends_a_timeout_when_it_changes() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let (near, far) = tcp_pair(&ctx);
            let channel = Channel::builder().body_limit(8).open(&ctx, near);
            let (client, mut server) = (Client::new(channel), Raw::new(far));
            let timed = client.with_timeout(10 * SECOND);
            let calls = [&timed, &timed, &client].map(|client| started(client.status()));
            let mut seen = Vec::new();
            for _ in 0..5 {
                let call = server.next().await.unwrap();
                seen.push(Control::decode(&call));
                if call.header.message_id != 0 {
                    server.send(frame(call.header.reply(), &7_u32)).await;
                }
            }
            let [
                Some(Control::Timeout(Some(told))),
                None,
                None,
                Some(Control::Timeout(None)),
                None,
            ] = seen[..]
            else {
                panic!("{seen:?}")
            };
            assert!((10 * SECOND..11 * SECOND).contains(&told));
            for call in calls {
                assert_eq!(call.await.unwrap(), 7);
            }
        });
    });
}

#[test]
fn blocking_call_that_is_abandoned_in_the_workers_queue_never_runs() {
    on_every_context(|ctx| {
        let workers = otus::IoContext::new().unwrap();
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.workers(workers.handle(), 2));
            let client = rig.client(&ctx).await;
            let call = started(client.work());
            client.status().await.unwrap();
            drop(call);
            client.status().await.unwrap();
            assert_eq!((workers.poll().unwrap(), rig.counts.made.load(SeqCst)), (1, 0));
        });
    });
}

#[test]
fn full_connection_sees_its_client_finish_and_still_runs_every_call() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let mut raw = Raw::connect(&ctx, rig.address).await;
            raw.send(Vec::from_iter((1..=1000).flat_map(|id| frame(Header::call(7, id), &()))))
                .await;
            raw.stream.shutdown().await.unwrap();
            rig.ended(1000).await;
            for _ in 0..1000 {
                assert_eq!(raw.next().await.unwrap().decode(), Ok(()));
            }
            assert_eq!(raw.next().await, None);
        });
    });
}

#[test]
fn client_that_leaves_behind_more_than_the_server_reads_ahead_is_noticed() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(1));
            let raw = Raw::connect(&ctx, rig.address).await;
            raw.send([hang(1, 0), hang(2, 1 << 20), hang(3, 0)].concat()).await;
            drop(raw);
            for _ in 0..6 {
                rig.settle(&ctx).await;
                time::advance(&ctx, SECOND).unwrap();
            }
            rig.ended(1).await;
        });
    });
}

#[test]
fn client_that_reads_nothing_holds_little_and_is_cut_but_a_slow_one_is_not() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.write_timeout(8 * SECOND));
            let mut raw = Raw::connect(&ctx, rig.address).await;
            let endless = frame(Header::call(3, 1), &(u32::MAX, 1u32 << 20, false));
            raw.send([endless, control(Control::Credit(1, u64::MAX))].concat()).await;
            for _ in 0..6 {
                for _ in 0..4 {
                    raw.next().await.unwrap();
                }
                rig.settle(&ctx).await;
                time::advance(&ctx, 2 * SECOND).unwrap();
            }
            assert!(rig.errors.is_empty());
            // The system's buffers grow in real time, and the server rightly takes that for progress.
            let (mut made, mut steps_without_progress) = (0, 0);
            while rig.errors.is_empty() {
                assert!(steps_without_progress < 8, "the client is still connected");
                time::advance(&ctx, 2 * SECOND).unwrap();
                rig.settle(&ctx).await;
                let before = std::mem::replace(&mut made, rig.counts.made.load(SeqCst));
                steps_without_progress =
                    if made == before { steps_without_progress + 1 } else { 0 };
            }
            assert!(rig.errors.recv().await.unwrap().contains("has not read its replies for 8s"));
            rig.ended(1).await;
            // What was read, and what the sockets hold.
            assert!(rig.counts.made.load(SeqCst) < 24 + 48);
        });
    });
}
