//! How a server's connections end.

use crate::lab::{IDLE, Rig, fault};
use crate::raw::{Raw, frame};
use crate::support::{FOREVER, MANUAL_CLOCK, MS, on_every_context, on_every_context_with};
use otus::{Executor, time};
use otus_rpc::__wire::Header;
use otus_rpc::{CallError, FaultCode};
use std::sync::Arc;
use std::time::Duration;

#[test]
fn shutdown_answers_the_calls_in_flight_and_refuses_new_ones() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let (client, idle) = (rig.client(&ctx).await, rig.client(&ctx).await);
            idle.add(0, 0).await.unwrap();
            let held = [ctx.spawn(client.held("a")), ctx.spawn(client.held_thread("b"))];
            let long_poll = ctx.spawn(client.until_closing());
            rig.arrivals(3).await;
            rig.control.shutdown(FOREVER);
            long_poll.await.unwrap().unwrap();
            fault(client.add(1, 1).await, FaultCode::CLOSING);
            assert!(!rig.served.is_finished());
            rig.probes.gate.add_permits(2);
            for (call, tag) in held.into_iter().zip(["a", "b"]) {
                assert!(call.await.unwrap().unwrap().starts_with(tag));
            }
            rig.served.await.unwrap().unwrap();
            assert!(client.channel().is_closed() && idle.channel().is_closed());
            assert!(rig.errors.is_empty());
        });
    });
}

#[test]
fn every_pending_call_fails_when_the_connection_dies() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let client = rig.client(&ctx).await;
            let calls: Vec<_> = (0..2000).map(|_| ctx.spawn(client.held(""))).collect();
            rig.arrivals(100).await;
            rig.control.shutdown(MS);
            for call in calls {
                assert!(matches!(call.await.unwrap(), Err(CallError::Disconnected(_))));
            }
            assert!(matches!(client.add(1, 1).await, Err(CallError::Disconnected(_))));
            rig.served.await.unwrap().unwrap();
            assert_eq!(Arc::strong_count(&rig.probes), 1, "a handler outlived the server");
        });
    });
}

#[test]
fn client_that_has_finished_sending_still_gets_its_replies() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            // At its limit the connection is not read, and must notice the end all the same.
            let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(2));
            let mut raw = Raw::connect(&ctx, rig.address).await;
            raw.send([frame(Header::call(7, 1), &"a"), frame(Header::call(8, 2), &())].concat())
                .await;
            raw.stream.shutdown().await.unwrap();
            assert_eq!(raw.next().await.unwrap().header, Header::call(8, 2).reply());
            rig.probes.gate.add_permits(1);
            assert_eq!(raw.next().await.unwrap().decode(), Ok("a"));
            assert_eq!(raw.next().await, None);
        });
    });
}

#[test]
fn handler_does_not_outlast_a_departed_client_for_ever() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            Raw::connect(&ctx, rig.address).await.send(frame(Header::call(7, 1), &"a")).await;
            rig.settle(&ctx).await;
            time::advance(&ctx, Duration::from_secs(60)).unwrap();
            assert!(rig.errors.recv().await.unwrap().contains("still unsent after 60s"));
        });
    });
}

#[test]
fn handler_can_close_its_connection_after_its_reply() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let mut raw = Raw::connect(&ctx, Rig::new(&ctx).address).await;
            raw.send(frame(Header::call(6, 1), &())).await;
            assert_eq!(raw.next().await.unwrap().header, Header::call(6, 1).reply());
            assert_eq!(raw.next().await, None);
        });
    });
}

#[test]
fn connection_is_not_idle_while_a_call_is_in_flight() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let client = rig.client(&ctx).await;
            let held = ctx.spawn(client.held("a"));
            rig.arrivals(1).await;
            time::advance(&ctx, IDLE * 2).unwrap();
            rig.settle(&ctx).await;
            rig.probes.gate.add_permits(1);
            assert_eq!(held.await.unwrap().unwrap(), "a");
            rig.settle(&ctx).await;
            time::advance(&ctx, IDLE).unwrap();
            assert!(rig.errors.recv().await.unwrap().contains("idle"));
        });
    });
}
