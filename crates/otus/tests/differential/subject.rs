//! The near side in Otus.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use async_channel::Receiver;
use fastrand::Rng;
use futures_util::future::join;
use otus::buf::BufResult;
use otus::net::TcpStream;
use otus::{Backend, Executor, Handle, time};

use crate::link::End;
use crate::peer::Cues;
use crate::reference;
use crate::script::{Script, Threads, Transport, content};
use crate::support::{Ctx, DEFAULTS, MS, poll_once};
use crate::transcript::{Ending, Recorder};

#[derive(Clone)]
enum Stream {
    Tcp(TcpStream),
    #[cfg(target_os = "linux")]
    Unix(otus::net::UnixStream),
    #[cfg(target_os = "linux")]
    Pipe(otus::pipe::PipeReader),
    #[cfg(target_os = "linux")]
    Device(otus::pipe::Device),
}

macro_rules! any {
    ($this:expr, $stream:ident => $call:expr) => {
        match $this {
            Stream::Tcp($stream) => $call,
            #[cfg(target_os = "linux")]
            Stream::Unix($stream) => $call,
            #[cfg(target_os = "linux")]
            Stream::Pipe($stream) => $call,
            #[cfg(target_os = "linux")]
            Stream::Device($stream) => $call,
        }
    };
}

impl Stream {
    fn adopt(handle: &Handle, script: &Script, near: End) -> io::Result<Self> {
        match (script.transport, near) {
            (Transport::Tcp, End::Socket(socket)) => {
                TcpStream::from_std(handle, socket.into()).map(Self::Tcp)
            }
            #[cfg(target_os = "linux")]
            (Transport::UnixStream, End::Socket(socket)) => {
                let stream = otus::net::UnixStream::from_std(handle, socket.into())?;
                if script.keeps_descriptors {
                    stream.keep_descriptors(usize::MAX);
                }
                Ok(Self::Unix(stream))
            }
            #[cfg(target_os = "linux")]
            (Transport::Pipe | Transport::Fifo, End::File(file)) => {
                otus::pipe::PipeReader::adopt(handle, file).map(Self::Pipe)
            }
            #[cfg(target_os = "linux")]
            (_, End::Socket(socket)) => otus::pipe::Device::adopt(handle, socket).map(Self::Device),
            #[cfg(target_os = "linux")]
            (_, End::File(file)) => otus::pipe::Device::adopt(handle, file).map(Self::Device),
            #[cfg(not(target_os = "linux"))]
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    async fn write_all(&self, bytes: Vec<u8>) -> io::Result<()> {
        let write = match self {
            Self::Tcp(stream) => stream.write_all(bytes),
            #[cfg(target_os = "linux")]
            Self::Unix(stream) => stream.write_all(bytes),
            #[cfg(target_os = "linux")]
            Self::Device(device) => device.write_all(bytes),
            #[cfg(target_os = "linux")]
            Self::Pipe(_) => unreachable!("no script writes to a pipe's reading end"),
        };
        Ok(write.await.map(drop)?)
    }
}

/// What a read gave: bytes, and the end if it met one.
type Outcome = (Vec<u8>, Option<Ending>);

struct Reader {
    handle: Handle,
    stream: Stream,
    script: Arc<Script>,
    recorder: Arc<Recorder>,
    random: Rng,
}

impl Reader {
    /// Returns whether it has handed the stream back, so that `std` must read the rest.
    async fn run(mut self, cue: Receiver<()>) -> bool {
        for _ in 0..self.script.ends() {
            _ = cue.recv().await;
            self.recorder.update(|progress| progress.starts += 1);
            let ending = loop {
                let (bytes, ending) = self.read().await;
                self.record(&bytes);
                if let Some(ending) = ending {
                    break ending;
                } else if self.script.hands_back_at.is_some_and(|at| self.recorder.offset() >= at) {
                    return self.hand_back().await;
                }
            };
            self.recorder.end(ending);
            if !self.script.transport.reopens() {
                // The end is final. A second one that differs shows in the transcript.
                let (bytes, again) = self.recv().await;
                self.record(&bytes);
                if let Some(again) = again.filter(|&again| again != ending) {
                    self.recorder.end(again);
                }
            }
        }
        false
    }

    fn record(&self, bytes: &[u8]) {
        self.recorder.read(self.script.transport, bytes);
        #[cfg(target_os = "linux")]
        if let (Stream::Unix(stream), true) = (&self.stream, self.script.keeps_descriptors) {
            let arrived = stream.take_descriptors().unwrap();
            let devices = arrived.into_iter().map(crate::linux::device_number);
            self.recorder.update(|progress| progress.transcript.descriptors.extend(devices));
        }
    }

    async fn read(&mut self) -> Outcome {
        let before_wait = self.script.bytes_before_wait(self.recorder.offset());
        let most = if self.random.bool() { 100 } else { 100_000 };
        let count = self.random.usize(1..most).min(before_wait.unwrap_or(usize::MAX));
        let stream = &self.stream;
        match self.random.u8(..8) {
            0 => self.abandon_read().await,
            // Only `recv` shows where a message ends.
            _ if self.script.transport == Transport::Messages => self.recv().await,
            1 => outcome(any!(stream, it => it.read_some(Vec::with_capacity(count))).await, 1),
            2 => outcome(any!(stream, it => it.read_exact(Vec::new(), count)).await, count),
            3 => outcome(any!(stream, it => it.read_up_to(Vec::new(), count)).await, count),
            4 if before_wait.is_none() => {
                let read = any!(stream, it => it.read_to_end(Vec::new(), usize::MAX));
                outcome(read.await, usize::MAX)
            }
            _ => self.recv().await,
        }
    }

    async fn recv(&self) -> Outcome {
        received(any!(&self.stream, it => it.recv()).await)
    }

    /// Drops a read that has to wait, so that what follows may arrive while none is waiting.
    async fn abandon_read(&mut self) -> Outcome {
        let first_poll = poll_once(&mut any!(&self.stream, it => it.recv()));
        if let Poll::Ready(result) = first_poll {
            return received(result);
        }
        time::sleep(&self.handle, Duration::from_micros(self.random.u64(..2000))).await.unwrap();
        (Vec::new(), None)
    }

    async fn hand_back(self) -> bool {
        // This gives the back end the chance to learn of the end first.
        time::sleep(&self.handle, 3 * MS).await.unwrap();
        let result = any!(self.stream, it => it.into_std().await.map(|(_, read_ahead)| read_ahead))
            .map(|read_ahead| self.recorder.read(self.script.transport, &read_ahead))
            .map_err(|error| error.kind());
        self.recorder.update(|progress| progress.transcript.hand_back = Some(result));
        if result.is_err() {
            self.recorder.end(result);
        }
        result.is_ok()
    }
}

fn received(result: io::Result<Option<otus::buf::Chunk>>) -> Outcome {
    match result {
        Ok(Some(chunk)) => (chunk.to_vec(), None),
        Ok(None) => (Vec::new(), Some(Ok(()))),
        Err(error) => (Vec::new(), Some(Err(error.kind()))),
    }
}

/// The result of a read that gives fewer than `least` bytes only at the end.
fn outcome(result: BufResult<usize, Vec<u8>>, least: usize) -> Outcome {
    match result.map_err(|error| (error.kind(), error.into_buffer())) {
        Ok((count, bytes)) => (bytes, (count < least).then_some(Ok(()))),
        Err((ErrorKind::UnexpectedEof, bytes)) => (bytes, Some(Ok(()))),
        Err((kind, bytes)) => (bytes, Some(Err(kind))),
    }
}

async fn write(stream: Stream, script: Arc<Script>, cue: Receiver<()>, recorder: Arc<Recorder>) {
    // `std` reads on only after both futures have ended, and the peer may wait for those reads
    // before it gives the cue.
    if script.hands_back_at.is_none() {
        _ = cue.recv().await;
    }
    let writes = async {
        for len in script.writes.lengths() {
            stream.write_all(content(len)).await?;
        }
        Ok(())
    };
    recorder.writes_ended(writes.await);
}

/// Otus gets a duplicate of `near`, which so outlives the context for the peer's last steps.
pub(crate) fn run(
    backend: Backend,
    script: &Arc<Script>,
    near: &End,
    cues: Cues,
    recorder: &Arc<Recorder>,
) {
    let is_local = matches!(script.threads, Threads::Local | Threads::LocalAndGuest);
    let ctx = Ctx::new(backend, is_local, DEFAULTS);
    let stream = Stream::adopt(&ctx, script, near.try_clone().unwrap()).unwrap();
    let reader = Reader {
        handle: ctx.handle(),
        stream: stream.clone(),
        script: script.clone(),
        recorder: recorder.clone(),
        random: Rng::with_seed(script.read_seed),
    };
    let writing = write(stream, script.clone(), cues.writing, recorder.clone());
    if drive(&ctx, script.threads, reader.run(cues.reading), writing) {
        recorder.end(reference::read_to_end(script, near, recorder));
    }
}

/// Runs both futures to their ends, and gives the result of `reading`.
fn drive(
    ctx: &Ctx,
    threads: Threads,
    reading: impl Future<Output = bool> + Send + 'static,
    writing: impl Future<Output = ()> + Send + 'static,
) -> bool {
    let handle = ctx.handle();
    match (threads, ctx) {
        (Threads::TwoRunners, Ctx::Shared(shared)) => {
            let (reading, writing) = (shared.spawn(reading), shared.spawn(writing));
            thread::scope(|threads| {
                (0..2).for_each(|_| _ = threads.spawn(|| shared.run().unwrap()));
            });
            writing.wait().unwrap().unwrap();
            reading.wait().unwrap().unwrap()
        }
        (Threads::TwoCallers, _) => thread::scope(|threads| {
            threads.spawn(|| handle.wait_for(writing).unwrap());
            handle.wait_for(reading).unwrap()
        }),
        (Threads::LocalAndGuest, _) => thread::scope(|threads| {
            let (sender, result) = async_channel::bounded(1);
            threads.spawn(move || sender.try_send(handle.wait_for(reading).unwrap()));
            ctx.block_on(join(result.recv(), writing)).0.unwrap()
        }),
        _ => ctx.block_on(join(reading, writing)).0,
    }
}

/// Reads and writes as `run` does, on a simulated host, where tasks stand for the threads.
#[cfg(feature = "sim")]
pub(crate) async fn run_simulated(
    stream: TcpStream,
    script: Arc<Script>,
    cues: Cues,
    recorder: Arc<Recorder>,
) -> io::Result<()> {
    let (handle, stream) = (stream.handle(), Stream::Tcp(stream));
    let writing =
        handle.spawn(write(stream.clone(), script.clone(), cues.writing, recorder.clone()));
    let random = Rng::with_seed(script.read_seed);
    handle
        .spawn(
            Reader { handle: handle.clone(), stream, script, recorder, random }.run(cues.reading),
        )
        .await?;
    Ok(writing.await?)
}
