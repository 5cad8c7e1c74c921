//! What a server does with frames that no client of its own would send.

use crate::lab::{LabError, Rig, fault};
use crate::raw::{Raw, frame};
use crate::support::{MANUAL_CLOCK, in_child_process, on_every_context, on_every_context_with};
use otus::time;
use otus_rpc::__wire::{Header, Kind};
use otus_rpc::FaultCode;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

fn addition() -> Vec<u8> {
    frame(Header::call(1, 9), &(1u32, 2u32))
}

fn with_flipped(at: usize) -> Vec<u8> {
    let mut bytes = addition();
    bytes[at] ^= 2;
    bytes
}

#[test]
fn unknown_message_and_bad_body_are_named_and_the_connection_goes_on() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let client = Rig::new(&ctx).client(&ctx).await;
            let call = |id| client.channel().call::<(), LabError>(id, &(7u8,));
            assert_eq!(fault(call(99).await, FaultCode::UNKNOWN_MESSAGE), "Lab has no message 99");
            for id in [1, 4, 7, 10] {
                assert!(!fault(call(id).await, FaultCode::BAD_BODY).is_empty());
            }
            assert_eq!(client.count().await.unwrap(), 0);
        });
    });
}

#[test]
fn corrupt_frame_closes_only_its_connection_after_the_earlier_replies() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            let bystander = rig.client(&ctx).await;
            for (bytes, cause) in [
                (with_flipped(0), "wrong magic"),
                (with_flipped(4), "wrong version"),
                (with_flipped(9), "wrong header CRC"),
                (with_flipped(25), "wrong body CRC"),
                (frame(Header::call(1, 1).reply(), &()), "not replies"),
            ] {
                let mut raw = Raw::connect(&ctx, rig.address).await;
                let never_answered = frame(Header::call(7, 1), &"held");
                raw.send([never_answered, addition(), bytes, addition()].concat()).await;
                assert_eq!(raw.next().await.unwrap().decode(), Ok(3u32));
                assert_eq!(raw.next().await, None);
                drop(raw);
                let error = rig.errors.recv().await.unwrap();
                assert!(error.contains(cause), "{error}");
                assert_eq!(bystander.add(1, 1).await.unwrap(), 2);
            }
        });
    });
}

#[test]
fn length_over_the_limit_is_refused_from_the_header_alone() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.body_limit(7));
            let mut raw = Raw::connect(&ctx, rig.address).await;
            raw.send(&addition()[..24]).await;
            let reply = raw.next().await.unwrap();
            assert_eq!(reply.header, Header { kind: Kind::Error, ..Header::call(1, 9) });
            assert_eq!(raw.next().await, None);
        });
    });
}

#[test]
fn refusal_reaches_a_client_that_is_still_sending() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let client = Rig::with(&ctx, |server| server.body_limit(64)).client(&ctx).await;
            fault(client.channel().ping(vec![0; 12 << 20]).await, FaultCode::TOO_LARGE);
        });
    });
}

#[test]
fn stream_that_ends_within_a_frame_is_reported() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            let rig = Rig::new(&ctx);
            Raw::connect(&ctx, rig.address).await.send(&addition()[..30]).await;
            assert!(rig.errors.recv().await.unwrap().contains("in the middle of a frame"));
        });
    });
}

#[test]
fn trickling_frame_times_out_though_slow_frames_and_silence_do_not() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        ctx.block_on(async {
            let rig = Rig::with(&ctx, |server| server.frame_timeout(Duration::from_secs(10)));
            let mut raw = Raw::connect(&ctx, rig.address).await;
            let trickle = async |raw: &Raw, bytes: &[u8], seconds| {
                raw.send(bytes).await;
                rig.settle(&ctx).await;
                time::advance(&ctx, Duration::from_secs(seconds)).unwrap();
            };
            for _ in 0..2 {
                trickle(&raw, &addition()[..5], 9).await;
                trickle(&raw, &addition()[5..], 100).await;
                assert_eq!(raw.next().await.unwrap().decode(), Ok(3u32));
            }
            for byte in addition()[..5].chunks(1) {
                trickle(&raw, byte, 2).await;
            }
            assert_eq!(raw.next().await, None);
            drop(raw);
            assert_eq!(rig.errors.recv().await.unwrap(), "a frame was still incomplete after 10s");
        });
    });
}

#[test]
fn causes_are_logged_with_the_peer_and_the_name_of_the_call() {
    in_child_process(|| {
        let (mut log, writer) = io::pipe().unwrap();
        tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::new(writer)).init();
        on_every_context(|ctx| {
            ctx.block_on(async {
                let rig = Rig::new(&ctx);
                rig.client(&ctx).await.panic_now().await.unwrap_err();
                Raw::connect(&ctx, rig.address).await.send(with_flipped(25)).await;
                rig.errors.recv().await.unwrap();
            });
        });
        let mut text = vec![0; 1 << 16];
        let len = log.read(&mut text).unwrap();
        let text = String::from_utf8_lossy(&text[..len]);
        let has = |words: &[&str]| text.lines().any(|line| words.iter().all(|w| line.contains(w)));
        assert!(has(&["ERROR", "peer=127.0.0.1:", "panic_now", "a secret"]), "{text}");
        assert!(has(&["WARN", "peer=127.0.0.1:", "wrong body CRC"]), "{text}");
    });
}
