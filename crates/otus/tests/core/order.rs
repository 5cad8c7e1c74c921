use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};

use otus::{Executor, Job};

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

#[test]
fn a_new_write_does_not_overtake_a_long_queue_that_is_moving() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let (large, small) = (pattern(TOO_MUCH), pattern(1000));
        let first = started(stream.write_all(large.clone()));
        let _queued = Vec::from_iter(small.iter().map(|&it| started(stream.write_all(vec![it]))));
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.block_on(async {
            first.await.unwrap();
            stream.write_all("last").await.unwrap();
            stream.shutdown().await.unwrap();
        });
        assert!(reader.join().unwrap() == [&large[..], &small, b"last"].concat());
    });
}

#[test]
fn a_later_read_takes_nothing_while_an_earlier_one_has_the_turn() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let first = started(stream.read_exact(Vec::new(), 2));
        peer.write_all(b"abcd").unwrap();
        // Ends once the first read has been woken.
        ctx.run();
        let mut second = started(stream.read_exact(Vec::new(), 2));
        assert!(poll_once(&mut second).is_pending());
        assert_eq!(ctx.block_on(first).unwrap().1, b"ab");
        assert_eq!(ctx.block_on(second).unwrap().1, b"cd");
    });
}

#[test]
fn handlers_run_in_order_even_if_their_wakes_are_served_backwards() {
    #[derive(Clone, Default)]
    struct Stack(Arc<Mutex<Vec<Job>>>);
    impl Executor for Stack {
        fn execute(&self, job: Job) {
            self.0.lock().unwrap().push(job);
        }

        fn running_in_this_thread(&self) -> bool {
            false
        }
    }

    on_every_context(|ctx| {
        let ((stream, mut peer), stack) = (narrow(&ctx), Stack::default());
        let ((wrote, writes), (read, reads)) = (mpsc::channel(), mpsc::channel());
        for (number, len) in [TOO_MUCH, 1, 1].into_iter().enumerate() {
            let (wrote, read) = (wrote.clone(), read.clone());
            stack.submit(stream.write_all(vec![0; len]), move |_| wrote.send(number).unwrap());
            stack.submit(stream.read_exact(Vec::new(), 1), move |_| read.send(number).unwrap());
        }
        peer.write_all(b"abc").unwrap();
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.block_on(stream.shutdown()).unwrap();
        reader.join().unwrap();
        let next = || stack.0.lock().unwrap().pop();
        while Arc::strong_count(&stack.0) > 1 {
            std::iter::from_fn(next).for_each(Job::run);
            ctx.restart();
            ctx.poll();
        }
        assert_eq!([writes, reads].map(|order| Vec::from_iter(order.try_iter())), [[0, 1, 2]; 2]);
    });
}
