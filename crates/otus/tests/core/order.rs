use std::io::Write;
use std::sync::mpsc;
use std::thread;

use otus::Executor;

use crate::support::*;
use crate::tools::*;

#[test]
fn queued_writes_arrive_whole_and_complete_in_order() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let (sender, completed) = mpsc::channel();
        let messages: Vec<_> = (0..100).map(|number| pattern(1 + number * 7919 % 90_000)).collect();
        ctx.block_on(async {
            for (number, message) in messages.iter().enumerate() {
                let sender = sender.clone();
                ctx.submit(stream.write_all(message.clone()), move |result| {
                    sender.send((number, result.is_ok())).unwrap()
                });
            }
            ctx.submit(stream.shutdown(), Result::unwrap);
        });
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.run();
        assert!(reader.join().unwrap() == messages.concat());
        assert!(completed.try_iter().eq((0..100).map(|number| (number, true))));
    });
}

#[test]
fn writes_keep_the_order_of_their_first_polls_past_a_jobs_fair_share() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let bytes = pattern(1000);
        let writes = bytes.iter().map(|&byte| stream.write_all(vec![byte]));
        assert!(ctx.block_on(futures_util::future::join_all(writes)).iter().all(Result::is_ok));
        drop(stream);
        assert_eq!(read_to_end(peer).unwrap(), bytes);
    });
}

#[test]
fn queued_reads_get_consecutive_bytes_in_order() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (sender, completed) = mpsc::channel();
        let sizes = (0..100).map(|number| number * 37 % 3000);
        let sent = pattern(sizes.clone().sum());
        for size in sizes {
            let sender = sender.clone();
            ctx.submit(stream.read_exact(Vec::new(), size), move |read| {
                sender.send(read.unwrap().1).unwrap()
            });
            drop(started(stream.recv()));
        }
        let bytes = sent.clone();
        let writer = thread::spawn(move || {
            bytes.chunks(1234).for_each(|piece| peer.write_all(piece).unwrap())
        });
        ctx.run();
        assert!(completed.try_iter().flatten().eq(sent));
        writer.join().unwrap();
    });
}
