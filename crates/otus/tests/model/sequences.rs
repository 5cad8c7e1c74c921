//! Random reads, writes, queued writes, cancels, drops and closes, from threads that come and go.
//!
//! A seed fixes the steps, though not their timing. It is in the name of a failing thread, and
//! `OTUS_TEST_SEED` runs it alone.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{env, mem, thread};

use bytes::Bytes;
use fastrand::Rng;
use otus::buf::{BufResult, Chain};
use otus::{Backend, CancelToken, Executor, FutureExt, Handle, Operation, Task};

use crate::link::{LONGEST, Link, MOST_MESSAGES, Outcome, Report, Written, message};
use crate::support::*;
use crate::tools::{Counter, Dropper};

const LINKS: usize = 3;
const STEPS: usize = 160;
const MOMENT: Duration = Duration::from_micros(200);

struct Boxed<T = Outcome>(Pin<Box<dyn Future<Output = T> + Send>>);

impl<T> Future for Boxed<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T: Send + 'static> Operation for Boxed<T> {}

fn boxed<F: Future + Send + 'static, T>(
    future: F,
    outcome: impl FnOnce(F::Output) -> T + Send + 'static,
) -> Boxed<T> {
    Boxed(Box::pin(async { outcome(future.await) }))
}

/// `bytes` gives the content of a buffer.
fn moved<B>(result: BufResult<usize, B>, bytes: impl FnOnce(B) -> Vec<u8>) -> Outcome {
    let (count, error, buffer) = match result {
        Ok((count, buffer)) => (count, None, buffer),
        Err(error) => (error.transferred(), Some(error.kind().into()), error.into_buffer()),
    };
    Outcome { moved: bytes(buffer)[..count].to_vec(), error }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// An operation that the sequence polls itself, and only once it has been woken.
struct Held {
    operation: Boxed,
    woken: Arc<Woken>,
    report: Report,
    link: usize,
    /// The number of its message, if it is a write.
    write: Option<usize>,
}

impl Held {
    fn is_pending(&mut self) -> bool {
        if self.woken.0.swap(false, SeqCst) {
            let waker = Waker::from(self.woken.clone());
            if let Poll::Ready(outcome) =
                Pin::new(&mut self.operation).poll(&mut Context::from_waker(&waker))
            {
                self.report.get_or_init(|| outcome);
            }
        }
        self.report.get().is_none()
    }
}

struct World {
    random: Rng,
    handle: Handle,
    /// Sends may fail for want of memory.
    is_faulty: bool,
    links: Vec<Link>,
    held: Vec<Held>,
    /// Neither polled nor dropped while the context lives.
    forgotten: Vec<Held>,
    tasks: Vec<Task<()>>,
    token: CancelToken,
    /// Buffers, handlers and tasks.
    made: usize,
    dropped: Counter,
    submitted: usize,
    handled: Counter,
}

impl World {
    fn size(&mut self) -> usize {
        let most = [10, 5000, LONGEST][self.random.usize(..3)];
        self.random.usize(1..most)
    }

    fn tracker(&mut self) -> Dropper {
        self.made += 1;
        self.dropped.on_drop()
    }

    fn step(&mut self) {
        let (index, size) = (self.random.usize(..LINKS), self.size());
        let link = &mut self.links[index];
        match self.random.u8(..200) {
            0..35 => self.read(index, size),
            35..60 if link.writes.len() < MOST_MESSAGES => self.write(index, size),
            // A failed send discards the queue, as does a cancelled one on Windows.
            60..70 if self.is_faulty || cfg!(windows) => {}
            60..70 if link.writes.len() < MOST_MESSAGES => self.queue(index, size),
            70..100 => link.peer_writes(size),
            100..120 => link.peer_reads(size),
            120..145 => self.held.retain_mut(Held::is_pending),
            145..180 if !self.held.is_empty() => self.let_go(),
            180..186 if !self.tasks.is_empty() => {
                self.tasks.swap_remove(self.random.usize(..self.tasks.len())).cancel();
            }
            186..192 => mem::take(&mut self.token).cancel(),
            192..198 => {
                link.note_abort();
                link.stream.cancel();
            }
            198 => self.close(index),
            _ => link.stream.set_queue_limit(size),
        }
    }

    fn close(&mut self, index: usize) {
        let link = &mut self.links[index];
        link.note_abort();
        link.stream.close();
        link.is_closed = true;
    }

    fn read(&mut self, index: usize, size: usize) {
        let stream = &self.links[index].stream;
        let appended = |result| moved(result, |buffer| buffer);
        let operation = match self.random.u8(..3) {
            0 => boxed(stream.read_some(Vec::with_capacity(size)), appended),
            1 => boxed(stream.read_exact(Vec::new(), size), appended),
            _ => boxed(stream.recv(), |result| match result {
                Ok(chunk) => Outcome { moved: chunk.unwrap_or_default().to_vec(), error: None },
                Err(error) => Outcome { moved: Vec::new(), error: Some(error) },
            }),
        };
        let operation = if self.random.u8(..4) == 0 { self.in_scope(operation) } else { operation };
        let report = self.start(operation, index, None);
        self.links[index].reads.push(report);
    }

    fn write(&mut self, index: usize, len: usize) {
        let Link { stream, writes, .. } = &self.links[index];
        let number = writes.len();
        self.made += 1;
        let bytes = self.dropped.buffer(message(number, len));
        let sent = |result| moved(result, |buffer: Bytes| buffer.to_vec());
        let form = self.random.u8(..4);
        let operation = match form {
            0 => boxed(stream.write_some(bytes), sent),
            1 => {
                let chain = Chain::from_iter([bytes.slice(..len / 2), bytes.slice(len / 2..)]);
                let joined = |chain: Chain| chain.pieces().collect::<Vec<_>>().concat();
                boxed(stream.write_all(chain), move |result| moved(result, joined))
            }
            _ => boxed(stream.write_all(bytes), sent),
        };
        let is_scoped = self.random.u8(..4) == 0;
        let operation = if is_scoped { self.in_scope(operation) } else { operation };
        let report = self.start(operation, index, Some(number));
        let may_be_cut = form == 0 || is_scoped || self.is_faulty;
        self.links[index].writes.push(Written { len, report, may_be_cut, was_dropped: false });
    }

    /// Queues a few messages. One that the queue has taken counts as written whole.
    fn queue(&mut self, index: usize, most: usize) {
        let (stream, first) = (self.links[index].stream.clone(), self.links[index].writes.len());
        for number in first..MOST_MESSAGES.min(first + self.random.usize(1..4)) {
            let len = self.random.usize(1..=most);
            self.made += 1;
            let bytes = self.dropped.buffer(message(number, len));
            let taken = move |result: io::Result<()>| Outcome {
                moved: if result.is_ok() { message(number, len) } else { Vec::new() },
                error: result.err(),
            };
            let stream = stream.clone();
            let operation = match self.random.u8(..3) {
                0 => boxed(async move { Ok(stream.try_queue(bytes)?) }, taken),
                1 => boxed(async move { stream.queue_slice(&bytes).await }, taken),
                _ => boxed(async move { Ok(stream.queue(bytes).await?) }, taken),
            };
            let operation =
                if self.random.u8(..4) == 0 { self.in_scope(operation) } else { operation };
            let report = self.start(operation, index, Some(number));
            let written = Written { len, report, may_be_cut: false, was_dropped: false };
            self.links[index].writes.push(written);
        }
        if self.random.u8(..4) == 0 {
            let flushed = |result: io::Result<()>| Outcome { moved: vec![], error: result.err() };
            let flush = boxed(stream.flush(), flushed);
            let bump = self.handled.bumper();
            self.submitted += 1;
            self.handle.submit(flush, |_| bump());
        }
    }

    fn in_scope(&mut self, operation: Boxed) -> Boxed {
        let operation = async { io::Result::Ok(operation.await) };
        let heard =
            |outcome: io::Result<Outcome>| outcome.expect("every operation hears its scope");
        if self.random.bool() {
            boxed(operation.with_cancel(&self.token), heard)
        } else {
            boxed(operation.cancel_after(MOMENT * self.random.u32(..10)), heard)
        }
    }

    fn start(&mut self, operation: Boxed, link: usize, write: Option<usize>) -> Report {
        let report = Report::default();
        if self.random.u8(..3) == 0 {
            // Not left to the handler, which teardown may drop with the result.
            let (report, tracker, bump) = (report.clone(), self.tracker(), self.handled.bumper());
            let operation = boxed(operation, move |outcome| _ = report.set(outcome));
            self.submitted += 1;
            self.handle.submit(operation, move |()| {
                bump();
                drop(tracker);
            });
        } else {
            let woken = Arc::new(Woken(AtomicBool::new(true)));
            let mut held = Held { operation, woken, report: report.clone(), link, write };
            if held.is_pending() {
                self.held.push(held);
            }
        }
        report
    }

    /// Drops or forgets an operation, or gives it to a task.
    fn let_go(&mut self) {
        let held = self.held.swap_remove(self.random.usize(..self.held.len()));
        let link = &mut self.links[held.link];
        match self.random.u8(..30) {
            0..20 => held.write.into_iter().for_each(|write| link.writes[write].was_dropped = true),
            20 => {
                link.is_jammed |= held.write.is_none();
                self.forgotten.push(held);
            }
            _ => {
                let (Held { operation, report, .. }, tracker) = (held, self.tracker());
                self.tasks.push(self.handle.spawn(async move {
                    let _tracker = tracker;
                    let outcome = operation.await;
                    report.get_or_init(|| outcome);
                }));
            }
        }
    }

    fn take_steps(&mut self, ctx: &Ctx) {
        let _work = ctx.work_guard();
        let shared = if let Ctx::Shared(shared) = ctx { Some(shared) } else { None };
        thread::scope(|threads| {
            for _ in 0..STEPS / 2 {
                let (place, count) = (self.random.u8(..16), self.random.u32(1..4));
                let mut steps = || (0..count).for_each(|_| self.step());
                match (place, shared) {
                    (0..3, _) => ctx.block_on(async { steps() }),
                    (3..5, _) => ctx.wait_for(async { steps() }).unwrap(),
                    (5, Some(shared)) => elsewhere(|| shared.block_on(async { steps() }).unwrap()),
                    (5..7, _) => elsewhere(steps),
                    (7, Some(shared)) => {
                        threads.spawn(move || shared.run_for(MOMENT * count * 5).unwrap());
                    }
                    (7..9, _) => _ = ctx.poll_one(),
                    (9..12, _) => _ = ctx.poll(),
                    _ => steps(),
                }
            }
        });
    }

    fn run_until(&mut self, ctx: &Ctx, mut is_done: impl FnMut(&Self) -> bool) {
        let _work = ctx.work_guard();
        while !is_done(self) {
            ctx.run_for(MOMENT);
            self.held.retain_mut(Held::is_pending);
            self.links.iter_mut().for_each(|link| link.peer_reads(usize::MAX));
        }
    }

    /// Lets every operation finish, and reads and writes each open stream to its end.
    fn wind_down(&mut self, ctx: &Ctx) {
        for index in 0..LINKS {
            if self.links[index].is_jammed || self.links[index].is_closed {
                self.close(index);
                continue;
            }
            self.links[index].peer_stops_writing();
            let rest = self.links[index].stream.read_exact(Vec::new(), usize::MAX);
            let rest = self.start(boxed(rest, |result| moved(result, |bytes| bytes)), index, None);
            self.links[index].reads.push(rest.clone());
            self.run_until(ctx, |_| rest.get().is_some());
            let end = rest.get().unwrap().error.as_ref().unwrap();
            assert_eq!(end.kind(), ErrorKind::UnexpectedEof);

            let (stream, is_faulty) = (self.links[index].stream.clone(), self.is_faulty);
            self.handle.spawn(async move {
                // A dropped write's error is reported here.
                while let Err(error) = stream.shutdown().await {
                    if cfg!(windows) && error.kind() == ErrorKind::BrokenPipe {
                        // Nothing may follow a cancelled write there.
                        return stream.close();
                    }
                    assert!(is_faulty, "{error}");
                }
            });
        }
        self.run_until(ctx, |world| {
            world.held.is_empty() && world.links.iter().all(|link| link.peer_saw_end)
        });
        // Returns only if no work has leaked.
        ctx.run();
        assert!(self.tasks.iter().all(Task::is_finished));
        assert_eq!(self.handled.get(), self.submitted, "handlers run");
    }
}

fn elsewhere(body: impl FnOnce() + Send) {
    thread::scope(|threads| threads.spawn(body).join().unwrap());
}

fn play(seed: u64, backend: Backend, local: bool, is_faulty: bool) {
    let mut random = Rng::with_seed(seed);
    let mut capacity = || random.choice([Some(1), Some(2), None]).unwrap();
    let settings = Settings { ring_entries: capacity(), pool_blocks: capacity(), ..DEFAULTS };
    let ctx = Ctx::new(backend, local, settings);
    let winds_down = random.u8(..3) > 0;
    let mut world = World {
        links: (0..LINKS).map(|_| Link::new(&ctx, 64 << random.usize(10..12))).collect(),
        random,
        handle: ctx.handle(),
        is_faulty,
        held: Vec::new(),
        forgotten: Vec::new(),
        tasks: Vec::new(),
        token: CancelToken::new(),
        made: 0,
        dropped: Counter::default(),
        submitted: 0,
        handled: Counter::default(),
    };
    world.take_steps(&ctx);
    if winds_down {
        world.wind_down(&ctx);
    }

    world.links.iter_mut().for_each(Link::note_abort);
    drop(ctx);
    assert!(!world.held.iter_mut().any(Held::is_pending), "an operation outlived its context");
    for link in &mut world.links {
        link.peer_reads_to_end();
        let is_drained = winds_down && !link.is_closed;
        link.check_input(is_drained);
        link.check_output(is_drained);
    }
    let (made, dropped) = (world.made, world.dropped.clone());
    drop(world);
    assert_eq!(dropped.get(), made, "buffers, handlers and tasks dropped");
}

/// Counts descriptors, so it needs a process of its own.
pub(crate) fn play_many(backend: Backend, count: usize, is_faulty: bool) {
    let chosen = env::var("OTUS_TEST_SEED").map(|seed| seed.parse().expect("a seed is a number"));
    for seed in chosen.map_or(0..count as u64, |seed| seed..seed + 1) {
        for local in [false, true] {
            let kind = if local { "local" } else { "shared" };
            watched(format!("{backend}, {kind}, seed {seed}"), move || {
                #[cfg(unix)]
                let before = open_descriptors();
                play(seed, backend, local, is_faulty);
                #[cfg(unix)]
                assert_eq!(open_descriptors(), before, "open descriptors");
            });
        }
    }
}

#[test]
fn random_sequences_lose_and_leak_nothing() {
    if !is_child() {
        return assert_passed(child_command().output().unwrap());
    }
    backends().iter().for_each(|&backend| play_many(backend, rounds(12, 1000), false));
}

#[test]
fn random_sequences_lose_and_leak_nothing_on_an_older_ring() {
    if !backends().contains(&Backend::IoUring) {
        skip("there is no io_uring");
    } else if is_child() {
        play_many(Backend::IoUring, rounds(6, 500), false);
    } else {
        for feature in ["multishot-receive", "incremental-buffers"] {
            assert_passed(child_command().env("OTUS_URING_WITHOUT", feature).output().unwrap());
        }
    }
}
