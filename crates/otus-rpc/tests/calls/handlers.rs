//! What a declaration gives a server.

use crate::lab::{Access, Client, LabError, Rig, fault};
use crate::raw::{Raw, frame};
use crate::support::{on_every_context, pattern};
use futures_util::future::{join_all, try_join_all};
use otus::Executor;
use otus_rpc::__wire::{ByteOrder, Header};
use otus_rpc::{CallError, FaultCode};
use std::thread;

#[test]
fn results_and_service_errors_keep_their_types() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            assert_eq!(client.add(2, 3).await.unwrap(), 5);
            let error = client.add(u32::MAX, 1).await.unwrap_err();
            assert!(matches!(error, CallError::Service(LabError::Overflow { max: u32::MAX })));
        });
    });
}

#[test]
fn ping_returns_its_body_untouched() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            for len in [0, 1, 7, 3 << 20, 9] {
                assert!(client.channel().ping(pattern(len)).await.unwrap() == pattern(len));
            }
        });
    });
}

#[test]
fn declaration_lists_its_messages() {
    let message = &Client::MESSAGES[2];
    assert_eq!((message.id(), message.name(), message.requirement()), (3, "length", &Access::User));
    assert_eq!(Client::MESSAGES.len(), 13);
}

#[test]
fn each_connection_has_its_own_state_and_handlers_start_in_order() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            for client in [rig.client(&ctx).await, rig.client(&ctx).await] {
                let call = |n| if n % 3 == 0 { client.count_async() } else { client.count() };
                let counts = try_join_all((0..3000).map(call)).await.unwrap();
                assert_eq!(counts, Vec::from_iter(0..3000));
            }
        });
    });
}

#[test]
fn call_is_authorised_before_its_body_is_decoded() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            let garbled = || client.channel().call::<u64, LabError>(3, &(u32::MAX,));
            let error = garbled().await.unwrap_err();
            assert!(
                matches!(error, CallError::Service(LabError::Denied(name)) if name == "length")
            );
            client.log_in().await.unwrap();
            fault(garbled().await, FaultCode::BAD_BODY);
            assert_eq!(client.length("owl").await.unwrap(), 3);
        });
    });
}

#[test]
fn handler_raises_the_limit_of_its_own_connection_only() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.body_limit(64));
            let (user, stranger) = (rig.client(&ctx).await, rig.client(&ctx).await);
            user.log_in().await.unwrap();
            assert_eq!(user.length(&"x".repeat(1000)).await.unwrap(), 1000);
            assert_eq!(stranger.zeros(1000).await.unwrap().len(), 1000);
            assert_eq!(stranger.channel().ping([0; 64]).await.unwrap().len(), 64);
            let cause = fault(stranger.channel().ping([0; 65]).await, FaultCode::TOO_LARGE);
            assert_eq!(cause, "a body of 65 bytes is over the limit of 64");
        });
    });
}

#[test]
fn waiting_handlers_do_not_hold_up_other_calls() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let client = rig.client(&ctx).await;
            let (held, blocked) = (ctx.spawn(client.held("a")), ctx.spawn(client.held_thread("b")));
            rig.arrivals(2).await;
            assert_eq!(client.add(1, 1).await.unwrap(), 2);
            assert!(!held.is_finished() && !blocked.is_finished());
            rig.probes.gate.add_permits(2);
            assert_eq!(held.await.unwrap().unwrap(), "a");
            let worker = blocked.await.unwrap().unwrap();
            assert!(worker.starts_with("bThreadId"));
            assert_ne!(worker, format!("b{:?}", thread::current().id()));
        });
    });
}

#[test]
fn panic_fails_only_its_call_and_its_text_stays_on_the_server() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            let calls = [client.panic_now(), client.panic_later(), client.panic_elsewhere()];
            for result in join_all(calls).await {
                assert_eq!(fault(result, FaultCode::INTERNAL), "the handler did not finish");
            }
            assert_eq!(client.add(1, 1).await.unwrap(), 2);
        });
    });
}

#[test]
fn blocking_call_fails_if_its_workers_are_gone() {
    on_every_context(|ctx| {
        let gone = ctx.sibling().handle();
        ctx.block_on(async {
            let client = Rig::with(&ctx, |server| server.workers(gone, 1)).client(&ctx).await;
            for _ in 0..2 {
                fault(client.held_thread("").await, FaultCode::INTERNAL);
            }
        });
    });
}

#[test]
fn reply_over_the_limit_becomes_an_error_reply() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::with(&ctx, |server| server.reply_limit(100)).client(&ctx).await;
            let cause = fault(client.zeros(97).await, FaultCode::TOO_LARGE);
            assert!(cause.ends_with("a body of 101 bytes is over the limit of 100"), "{cause}");
            assert_eq!(client.zeros(96).await.unwrap().len(), 96);
        });
    });
}

#[test]
fn big_endian_call_is_answered_with_both_its_ids() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let mut raw = Raw::connect(&ctx, Rig::new(&ctx).address).await;
            let call = Header { order: ByteOrder::Big, ..Header::call(1, 77) };
            raw.send(frame(call, &(1u32, 2u32))).await;
            let reply = raw.next().await.unwrap();
            assert_eq!((reply.header, &reply.body[..]), (call.reply(), &[0, 0, 0, 3][..]));
        });
    });
}

#[test]
fn handler_that_answers_at_once_allocates_nothing() {
    on_every_context(|ctx| {
        let raw = ctx.block_on(Raw::connect(&ctx, Rig::new(&ctx).address));
        let calls = frame(Header::call(1, 0), &(1u32, 2u32)).repeat(2000);
        let exchange = async {
            raw.send(&calls[..]).await;
            let read = raw.stream.read_exact(Vec::with_capacity(28 * 2000), 28 * 2000);
            read.await.unwrap();
        };
        let allocations = allocation_counter::measure(|| ctx.block_on(exchange)).count_total;
        assert!(allocations < 200, "{allocations} for 2,000 calls and their connection");
    });
}
