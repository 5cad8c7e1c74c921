//! The bounds on what a connection holds.

use crate::lab::{Client, Rig};
use crate::raw::{Raw, frame};
use crate::support::on_every_context;
use futures_util::future::try_join_all;
use otus::Executor;
use otus_rpc::__wire::Header;
use otus_rpc::Channel;
use std::sync::atomic::Ordering::SeqCst;

#[test]
fn calls_past_either_end_s_limit_wait_their_turn() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            for (at_server, at_client) in [(3, 100), (100, 3)] {
                let rig = Rig::with(&ctx, |server| server.max_calls_in_flight(at_server));
                let builder = Channel::builder().max_calls_in_flight(at_client);
                let client = Client::new(builder.connect(&ctx, rig.address).await.unwrap());
                let texts: Vec<_> = (0..50).map(|n| n.to_string()).collect();
                let calls = ctx.spawn(try_join_all(texts.iter().map(|text| client.held(text))));
                rig.arrivals(3).await;
                rig.settle(&ctx).await;
                assert_eq!(rig.probes.seen.load(SeqCst), 3);
                rig.probes.gate.add_permits(50);
                assert_eq!(calls.await.unwrap().unwrap(), texts);
            }
        });
    });
}

#[test]
fn large_calls_in_flight_are_bounded_by_their_bytes() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let (client, text) = (rig.client(&ctx).await, "x".repeat(8 << 20));
            let large = [ctx.spawn(client.held(&text)), ctx.spawn(client.held(&text))];
            rig.arrivals(2).await;
            let small = ctx.spawn(client.add(1, 1));
            rig.settle(&ctx).await;
            assert_eq!(rig.probes.seen.load(SeqCst), 2);
            large.iter().for_each(|call| call.cancel());
            rig.probes.gate.add_permits(1);
            assert_eq!(small.await.unwrap().unwrap(), 2);
        });
    });
}

#[test]
fn client_that_does_not_read_is_pushed_back_and_loses_nothing() {
    const CALLS: u32 = 400;
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let mut raw = Raw::connect(&ctx, rig.address).await;
            let calls = (0..CALLS).flat_map(|id| frame(Header::call(5, id), &(64u32 << 10)));
            raw.send(Vec::from_iter(calls)).await;
            for _ in 0..10 {
                rig.settle(&ctx).await;
            }
            let seen = rig.probes.seen.load(SeqCst);
            assert!(seen < CALLS as usize / 2, "{seen} replies were made for nobody");
            for id in 0..CALLS {
                assert_eq!(raw.next().await.unwrap().header, Header::call(5, id).reply());
            }
        });
    });
}

#[test]
fn workers_are_given_a_bounded_number_of_jobs() {
    on_every_context(|ctx| {
        let workers = otus::IoContext::new().unwrap();
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.workers(workers.handle(), 2));
            let client = rig.client(&ctx).await;
            rig.probes.gate.add_permits(6);
            let calls = ctx.spawn(try_join_all((0..6).map(|_| client.held_thread(""))));
            for _ in 0..3 {
                rig.settle(&ctx).await;
                workers.restart();
                assert_eq!(workers.poll().unwrap(), 2);
            }
            assert_eq!(calls.await.unwrap().unwrap().len(), 6);
        });
    });
}
