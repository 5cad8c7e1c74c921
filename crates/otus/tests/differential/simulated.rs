//! Both sides on simulated hosts. The reference is still what `std` got from the real system.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use async_channel::{Sender, unbounded};
use otus::net::{TcpListener, TcpStream};
use otus::sim::Sim;
use otus::{Executor, Handle, time};

use crate::peer::Cues;
use crate::script::{Script, Step, Threads, Transport, content};
use crate::subject;
use crate::support::MS;
use crate::transcript::{Progress, Recorder, Transcript};

/// Long enough for all that has been sent to arrive, and for every buffer to fill.
const SETTLING: Duration = Duration::from_millis(500);

/// Other transports are not simulated, and neither is `into_std`. Urgent data is no part of the
/// stream, so the peer just leaves it out.
pub(crate) fn can_play(script: &Script) -> bool {
    script.transport == Transport::Tcp && script.hands_back_at.is_none()
}

pub(crate) fn play(script: &Arc<Script>) -> Result<Transcript, String> {
    let threads = if matches!(script.threads, Threads::Local | Threads::Shared) { 1 } else { 2 };
    let mut sim = Sim::builder().threads(threads).build(script.read_seed);
    let recorder = Arc::new(Recorder::default());
    let ((reading, may_read), (writing, may_write)) = (unbounded(), unbounded());
    let (cut, is_cut) = unbounded();
    let cues = Cues { reading: may_read, writing: may_write };
    let shared = (script.clone(), recorder.clone());
    sim.client("far", |io| async move {
        let stream = TcpListener::bind(&io, ([0; 4], 1).into())?.accept().await?.0;
        let (script, recorder) = shared;
        let mut peer = Peer { io, stream, script, recorder, reading, writing, cut, sent: 0 };
        for step in peer.script.steps.clone() {
            peer.take(step).await?;
        }
        keep_open(peer.stream);
        Ok(())
    });
    let shared = (script.clone(), recorder.clone());
    sim.client("near", |io| async move {
        let stream = TcpStream::connect_host(&io, "far:1").await?;
        // Its probes stand for the bytes that the real peer will not take.
        stream.set_keepalive_times(SETTLING, SETTLING)?;
        subject::run_simulated(stream.clone(), shared.0, cues, shared.1).await?;
        keep_open(stream);
        Ok(())
    });
    let mut run = || {
        if script.steps.contains(&Step::TimeOut) {
            while is_cut.is_empty() && !is_cut.is_closed() {
                sim.run_for(MS)?;
            }
            sim.partition("near", "far");
        }
        sim.run()
    };
    run().map_err(|error| format!("failed ({error}) after {}", recorder.transcript()))?;
    Ok(recorder.transcript())
}

/// Holds `stream` until the simulation ends, since a close would be one more event.
fn keep_open(stream: TcpStream) {
    stream.handle().spawn(async move {
        let _held = stream;
        std::future::pending::<()>().await;
    });
}

struct Peer {
    io: Handle,
    stream: TcpStream,
    script: Arc<Script>,
    recorder: Arc<Recorder>,
    reading: Sender<()>,
    writing: Sender<()>,
    /// Asks for a partition.
    cut: Sender<()>,
    sent: usize,
}

impl Peer {
    async fn wait_until(&self, holds: impl Fn(&Progress) -> bool) -> io::Result<()> {
        let start = time::now(&self.io);
        while !self.recorder.update(|progress| holds(progress)) {
            let waited = time::now(&self.io) - start;
            if waited > Duration::from_secs(3600) {
                return Err(ErrorKind::TimedOut.into());
            }
            time::sleep(&self.io, waited / 4 + MS / 100).await?;
        }
        Ok(())
    }

    async fn take(&mut self, step: Step) -> io::Result<()> {
        let sent = self.sent;
        match step {
            Step::Send { len, times, .. } => {
                self.sent += len * times;
                for bytes in content(self.sent)[sent..].chunks(len) {
                    self.stream.write_all(bytes.to_vec()).await?;
                }
            }
            Step::SendUrgent => {}
            Step::Pause(duration) => time::sleep(&self.io, duration).await?,
            Step::StartReading => _ = self.reading.try_send(()),
            Step::AwaitFirstRead => self.wait_until(|it| it.starts > 0).await?,
            Step::AwaitBytes => self.wait_until(|it| it.transcript.bytes.len() >= sent).await?,
            Step::StartWriting => _ = self.writing.try_send(()),
            Step::AwaitFullBuffer => time::sleep(&self.io, SETTLING).await?,
            Step::AwaitWriter => self.wait_until(|it| it.writes.is_some()).await?,
            Step::ReceiveAll => {
                let count = self.script.writes.lengths().sum();
                let (_, bytes) = self.stream.read_exact(Vec::new(), count).await?;
                self.recorder.update(|progress| progress.transcript.delivered = bytes);
            }
            Step::HalfClose => self.stream.shutdown().await?,
            Step::Close => self.stream.close(),
            Step::Reset => {
                // The real peer also waits until its bytes have arrived.
                time::sleep(&self.io, SETTLING).await?;
                self.stream.set_linger(Some(Duration::ZERO))?;
                self.stream.close();
            }
            Step::TimeOut => {
                time::sleep(&self.io, SETTLING).await?;
                _ = self.cut.try_send(());
            }
            Step::Open | Step::AwaitEnd => unreachable!("TCP does not reopen"),
        }
        Ok(())
    }
}
