//! A device that takes each write as one packet.

use otus::pipe::Device;
use rustix::event::{EventfdFlags, eventfd};

use crate::support::*;

/// An event counter stands in for a tunnel: each write adds just one number to it.
#[test]
fn queued_packets_reach_a_device_one_by_one() {
    on_every_context(|ctx| {
        let device = Device::adopt(&ctx, eventfd(0, EventfdFlags::CLOEXEC).unwrap()).unwrap();
        let sum = ctx.block_on(async {
            let before = ctx.counters().system_calls;
            for number in 1..=20_u64 {
                device.queue_slice(&number.to_ne_bytes()).await.unwrap();
            }
            device.flush().await.unwrap();
            assert!(ctx.counters().system_calls - before >= 20);
            device.recv().await.unwrap().unwrap()
        });
        assert_eq!(sum[..], 210_u64.to_ne_bytes());
    });
}
