//! Sockets of messages that are adopted as streams.

use otus::pipe::Device;
use socket2::{Domain, Socket, Type};

use crate::support::*;

#[test]
fn each_message_arrives_whole_and_alone() {
    on_every_context(|ctx| {
        for kind in [Type::SEQPACKET, Type::DGRAM] {
            let (near, far) = Socket::pair(Domain::UNIX, kind, None).unwrap();
            let device = Device::adopt(&ctx, near).unwrap();
            let sizes = || [16, 16, 0, 1000, 100_000, 16].into_iter().cycle().take(600);
            drop(started(device.recv()));
            thread::scope(|threads| {
                let far = &far;
                threads
                    .spawn(move || sizes().for_each(|size| _ = far.send(&pattern(size)).unwrap()));
                for size in sizes().filter(|&size| size > 0) {
                    assert!(*ctx.block_on(device.recv()).unwrap().unwrap() == pattern(size));
                }
            });
            drop(far);
            if kind == Type::SEQPACKET {
                assert_eq!(ctx.block_on(device.recv()).unwrap(), None);
            }
        }
    });
}
