use std::io::ErrorKind;
use std::task::Poll;
use std::time::Duration;

use otus::sync::{channel, oneshot};
use otus::{CancelToken, Executor, FutureExt, ThreadPool, is_cancelled, time};

use crate::fixtures::{Log, foreign_block_on, once};
use crate::support::{
    FOREVER, MANUAL_CLOCK, MS, on_every_context, on_every_context_with, poll_once, started,
    submitted, thread,
};

#[test]
fn without_capacity_try_send_needs_a_waiting_receive() {
    once(|| {
        let (sender, receiver) = channel(0);
        let refused = sender.try_send(Box::new(1)).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::WouldBlock);
        let waiting = started(receiver.recv());
        sender.try_send(refused.into_message()).unwrap();
        assert!(sender.try_send(Box::new(2)).is_err());
        assert_eq!(foreign_block_on(waiting).unwrap(), Some(Box::new(1)));
        drop(started(receiver.recv()));
        assert!(sender.try_send(Box::new(3)).is_err());
    });
}

#[test]
fn a_channel_holds_its_capacity_and_no_more() {
    let (sender, receiver) = channel(1);
    assert_eq!(receiver.try_recv().unwrap_err().kind(), ErrorKind::WouldBlock);
    sender.try_send(1).unwrap();
    assert_eq!(sender.try_send(2).unwrap_err().into_message(), 2);
    assert_eq!((sender.len(), sender.capacity()), (1, 1));
    assert_eq!(receiver.try_recv().unwrap(), Some(1));
    let (vast, _receiver) = channel(usize::MAX);
    vast.try_send(1).unwrap();
}

#[test]
fn try_recv_completes_waiting_sends_in_order() {
    on_every_context(|ctx| {
        for capacity in [0, 1] {
            let (sender, receiver) = channel(capacity);
            let sends = [1, 2, 3].map(|number| submitted(&*ctx, sender.send(number)));
            assert_eq!([(); 3].map(|()| receiver.try_recv().unwrap()), [1, 2, 3].map(Some));
            ctx.restart();
            ctx.run();
            assert!(sends.iter().all(|send| send.try_recv().unwrap().is_ok()));
        }
    });
}

#[test]
fn close_fails_the_sends_and_delivers_what_is_buffered() {
    on_every_context(|ctx| {
        let (sender, receiver) = channel(1);
        sender.try_send(1).unwrap();
        let waiting = submitted(&*ctx, sender.send(2));
        receiver.close();
        assert_eq!(ctx.block_on(receiver.recv()).unwrap(), Some(1));
        assert_eq!(ctx.block_on(receiver.recv()).unwrap(), None);
        ctx.run();
        let refused = waiting.try_recv().unwrap().unwrap_err();
        assert_eq!((refused.kind(), refused.into_message()), (ErrorKind::BrokenPipe, 2));
        assert_eq!(ctx.block_on(sender.send(3)).unwrap_err().into_message(), 3);
    });
}

#[test]
fn the_last_handle_of_either_side_closes_the_channel() {
    on_every_context(|ctx| {
        let (sender, receiver) = channel::<u8>(1);
        let waiting = [(); 2].map(|()| submitted(&*ctx, receiver.recv()));
        drop(sender.clone());
        assert!(!receiver.is_closed());
        drop(sender);
        ctx.run();
        assert_eq!(waiting.map(|recv| recv.try_recv().unwrap().unwrap()), [None; 2]);

        let ((sender, receiver), log) = (channel(1), Log::new());
        sender.try_send(log.on_drop("buffered")).unwrap();
        drop(receiver);
        assert!(sender.is_closed());
        assert_eq!(log.take(), ["buffered"]);
    });
}

#[test]
fn a_dropped_receive_leaves_its_message_to_the_next() {
    on_every_context(|ctx| {
        for capacity in [0, 1] {
            let (sender, receiver) = channel(capacity);
            let dropped = started(receiver.recv());
            let next = submitted(&*ctx, receiver.recv());
            sender.try_send(7).unwrap();
            drop(dropped);
            ctx.restart();
            ctx.run();
            assert_eq!(next.try_recv().unwrap().unwrap(), Some(7));
        }
    });
}

#[test]
fn a_dropped_or_cancelled_send_is_withdrawn() {
    let ((sender, receiver), token) = (channel(0), CancelToken::new());
    drop(started(sender.send(1)));
    let mut cancelled = started(sender.send(2).with_cancel(&token));
    token.cancel();
    let Poll::Ready(Err(error)) = poll_once(&mut cancelled) else { panic!("not cancelled") };
    assert!(is_cancelled(&error) && error.into_message() == 2);
    assert_eq!(receiver.try_recv().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_cancel_comes_too_late_for_what_has_succeeded_and_fails_what_is_new() {
    let ((sender, receiver), token) = (channel(0), CancelToken::new());
    let mut send = started(sender.send(1).with_cancel(&token));
    assert_eq!(receiver.try_recv().unwrap(), Some(1));
    let mut recv = started(receiver.recv().with_cancel(&token));
    sender.try_send(2).unwrap();
    token.cancel();
    assert!(matches!(poll_once(&mut send), Poll::Ready(Ok(()))));
    assert!(matches!(poll_once(&mut receiver.recv().with_cancel(&token)), Poll::Ready(Err(_))));
    assert!(matches!(poll_once(&mut recv), Poll::Ready(Ok(Some(2)))));
}

#[test]
fn a_deadline_follows_the_clock_of_the_context_that_polls() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (_sender, receiver) = channel::<u8>(1);
        let recv = submitted(&*ctx, receiver.recv().cancel_after(FOREVER));
        ctx.poll();
        time::advance(&ctx, FOREVER - MS).unwrap();
        ctx.poll();
        assert!(recv.try_recv().is_err());
        time::advance(&ctx, MS).unwrap();
        ctx.run();
        assert_eq!(recv.try_recv().unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn scopes_work_on_a_foreign_executor() {
    once(|| {
        let ((sender, receiver), token) = (channel(0), CancelToken::new());
        let late = foreign_block_on(sender.send(5).cancel_after(MS)).unwrap_err();
        assert_eq!((late.kind(), late.into_message()), (ErrorKind::TimedOut, 5));
        let recv = started(receiver.recv().with_cancel(&token));
        thread::spawn(move || token.cancel());
        assert!(is_cancelled(&foreign_block_on(recv).unwrap_err()));
    });
}

#[test]
fn racing_deadlines_and_drops_lose_and_repeat_no_message() {
    const EACH: u32 = 1500;
    once(|| {
        let pool = ThreadPool::new(4).unwrap();
        for capacity in [0, 1, 8] {
            let (sender, receiver) = channel(capacity);
            let brief = |rng: &mut fastrand::Rng| Duration::from_micros(rng.u64(0..60));
            for first in [0, EACH, 2 * EACH] {
                let (sender, mut rng) = (sender.clone(), fastrand::Rng::with_seed(first.into()));
                pool.spawn(async move {
                    for number in first..first + EACH {
                        while sender.send(number).cancel_after(brief(&mut rng)).await.is_err() {}
                    }
                });
            }
            drop(sender);
            let consumers = [1, 2, 3].map(|seed| {
                let (receiver, handle) = (receiver.clone(), pool.handle());
                pool.spawn(async move {
                    let (mut received, mut rng) = (Vec::new(), fastrand::Rng::with_seed(seed));
                    loop {
                        let recv = receiver.recv().cancel_after(brief(&mut rng));
                        match time::timeout(&handle, brief(&mut rng), recv).await {
                            Ok(Ok(Some(number))) => received.push(number),
                            Ok(Ok(None)) => return received,
                            _ => {}
                        }
                    }
                })
            });
            let mut received = consumers.map(|task| task.wait().unwrap().unwrap()).concat();
            received.sort_unstable();
            assert_eq!(received, Vec::from_iter(0..3 * EACH));
        }
    });
}

#[test]
fn many_senders_and_receivers_miss_no_wake_up() {
    once(|| {
        let pool = ThreadPool::new(4).unwrap();
        for capacity in [0, 2] {
            let (sender, receiver) = channel(capacity);
            let tasks = [(); 4].map(|()| {
                let (sender, receiver) = (sender.clone(), receiver.clone());
                pool.spawn(async move {
                    for _ in 0..3000 {
                        sender.send(1).await.unwrap();
                    }
                });
                pool.spawn(async move {
                    let mut sum = 0;
                    for _ in 0..3000 {
                        sum += receiver.recv().await.unwrap().unwrap();
                    }
                    sum
                })
            });
            assert_eq!(tasks.map(|task| task.wait().unwrap().unwrap()), [3000; 4]);
        }
    });
}

#[test]
fn a_channel_that_is_always_ready_starves_no_other_task() {
    on_every_context(|ctx| {
        let (sender, receiver) = channel(1);
        let closer = receiver.clone();
        let busy = ctx.spawn(async move {
            while sender.send(()).await.is_ok() {
                receiver.recv().await.unwrap();
            }
        });
        ctx.post(move || closer.close());
        ctx.block_on(busy).unwrap();
    });
}

#[test]
fn a_oneshot_delivers_after_a_cancel_and_reports_a_missing_side() {
    on_every_context(|ctx| {
        let (sender, mut receiver) = oneshot();
        let late = ctx.block_on((&mut receiver).cancel_after(MS));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(receiver.try_recv().unwrap_err().kind(), ErrorKind::WouldBlock);
        ctx.post(move || sender.send(7).unwrap());
        assert_eq!(ctx.block_on(receiver).unwrap(), 7);

        let (sender, receiver) = oneshot::<u8>();
        ctx.post(move || drop(sender));
        assert_eq!(ctx.block_on(receiver).unwrap_err().kind(), ErrorKind::BrokenPipe);
        let (sender, _) = oneshot();
        assert_eq!(sender.send(8).unwrap_err().into_message(), 8);
    });
}

#[test]
fn closing_from_either_side_ends_the_waiting_receives() {
    once(|| {
        for is_by_sender in [true, false] {
            let (sender, receiver) = channel::<u8>(1);
            let waiting = [started(receiver.recv()), started(receiver.recv())];
            if is_by_sender {
                sender.close()
            } else {
                receiver.close()
            };
            assert_eq!(waiting.map(|receive| foreign_block_on(receive).unwrap()), [None, None]);
        }
    });
}

#[test]
fn a_oneshot_gives_its_message_once_and_drops_one_that_nobody_takes() {
    let ((sender, mut receiver), log) = (oneshot(), Log::new());
    sender.send(7).unwrap();
    assert_eq!(receiver.try_recv().unwrap(), 7);
    assert_eq!(receiver.try_recv().unwrap_err().kind(), ErrorKind::BrokenPipe);
    assert!(matches!(poll_once(&mut receiver), Poll::Ready(Err(_))));

    let (sender, receiver) = oneshot();
    sender.send(log.on_drop("unread")).unwrap();
    drop(receiver);
    assert_eq!(log.take(), ["unread"]);

    let (sender, receiver) = oneshot::<u8>();
    let waiting = started(receiver);
    assert!(!sender.is_closed());
    drop(waiting);
    assert!(sender.is_closed());
}

#[test]
fn replies_between_threads_reach_their_own_requests() {
    once(|| {
        let (pool, (requests, inbox)) = (ThreadPool::new(3).unwrap(), channel(2));
        let clients = [0, 1, 2, 3].map(|client| {
            let requests = requests.clone();
            pool.spawn(async move {
                for number in (client..8000_u32).step_by(4) {
                    let (reply, answer) = oneshot();
                    requests.send((number, reply)).await.unwrap();
                    assert_eq!(answer.await.ok(), (number % 7 > 0).then_some(number));
                }
            })
        });
        drop(requests);
        while let Some((number, reply)) = foreign_block_on(inbox.recv()).unwrap() {
            if number % 7 > 0 {
                reply.send(number).unwrap();
            }
        }
        clients.into_iter().for_each(|client| client.wait().unwrap().unwrap());
    });
}
