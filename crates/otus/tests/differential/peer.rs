//! The peer, which takes a script's steps with blocking calls.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};
use std::{hint, thread};

use async_channel::{Receiver, Sender, unbounded};

use crate::link::{End, Far};
#[cfg(target_os = "linux")]
use crate::linux;
use crate::script::{LONGEST_MESSAGE, Script, Step, content};
use crate::transcript::Recorder;

/// Tells the near side when to start. Both channels close when the peer has finished.
pub(crate) struct Cues {
    pub(crate) reading: Receiver<()>,
    pub(crate) writing: Receiver<()>,
}

pub(crate) struct Peer<'a> {
    script: &'a Script,
    recorder: &'a Recorder,
    /// For the steps that wait on the near side's system. The peer never reads or writes it.
    near: &'a End,
    end: Option<End>,
    open: Option<Box<dyn Fn() -> io::Result<End> + Send>>,
    reading: Sender<()>,
    writing: Sender<()>,
    /// All that the script sends, and how much of it has gone.
    bytes: Vec<u8>,
    sent: usize,
    /// How often the near side has been told to read.
    starts: usize,
}

impl<'a> Peer<'a> {
    pub(crate) fn new(
        script: &'a Script,
        near: &'a End,
        far: Far,
        recorder: &'a Recorder,
    ) -> (Self, Cues) {
        let (end, open) = match far {
            Far::Open(end) => (Some(end), None),
            Far::Named(open) => (None, Some(open)),
        };
        let ((reading, may_read), (writing, may_write)) = (unbounded(), unbounded());
        let bytes = content(script.len());
        let peer =
            Self { script, recorder, near, end, open, reading, writing, bytes, sent: 0, starts: 0 };
        (peer, Cues { reading: may_read, writing: may_write })
    }

    /// Returns its end if the script left it open, since a close would be one more event.
    pub(crate) fn run(mut self) -> io::Result<Option<End>> {
        for &step in &self.script.steps {
            self.take(step).map_err(|error| io::Error::other(format!("{step:?}: {error}")))?;
        }
        Ok(self.end)
    }

    fn end(&self) -> &End {
        self.end.as_ref().expect("a script uses an end only while it is open")
    }

    fn take(&mut self, step: Step) -> io::Result<()> {
        let Self { recorder, sent, starts, .. } = *self;
        match step {
            Step::Open => self.end = Some(self.open.as_ref().expect("the end has a name")()?),
            Step::Send { len, times, descriptors } => {
                (0..times).try_for_each(|_| self.send(len, descriptors))?;
            }
            Step::SendUrgent => _ = self.end().socket().send_out_of_band(b"!")?,
            Step::Pause(duration) => pause(duration),
            Step::StartReading => {
                self.starts += 1;
                _ = self.reading.try_send(());
            }
            Step::AwaitFirstRead => drop(recorder.wait_until(|it| it.starts >= starts)),
            // A near side that has met a false end will read no more.
            Step::AwaitBytes => drop(recorder.wait_until(|it| {
                it.transcript.bytes.len() >= sent || it.transcript.ends.len() >= starts
            })),
            Step::AwaitEnd => drop(recorder.wait_until(|it| it.transcript.ends.len() >= starts)),
            Step::StartWriting => _ = self.writing.try_send(()),
            Step::AwaitFullBuffer => {
                #[cfg(target_os = "linux")]
                linux::await_full_buffer(self.near)?;
            }
            Step::AwaitWriter => drop(recorder.wait_until(|it| it.writes.is_some())),
            Step::ReceiveAll => self.receive_all()?,
            Step::HalfClose => self.end().socket().shutdown(Shutdown::Write)?,
            Step::Close => self.end = None,
            Step::Reset => {
                self.await_arrival()?;
                self.end().socket().set_linger(Some(Duration::ZERO))?;
                self.end = None;
            }
            Step::TimeOut => {
                self.await_arrival()?;
                #[cfg(target_os = "linux")]
                linux::time_out(self.near)?;
            }
        }
        Ok(())
    }

    fn send(&mut self, len: usize, descriptors: usize) -> io::Result<()> {
        self.sent += len;
        let bytes = &self.bytes[self.sent - len..self.sent];
        match descriptors {
            #[cfg(target_os = "linux")]
            1.. => linux::send_with_descriptors(self.end(), bytes, descriptors),
            _ => self.end().write_all(bytes),
        }
    }

    fn receive_all(&self) -> io::Result<()> {
        let mut left: usize = self.script.writes.lengths().sum();
        let mut buffer = vec![0; LONGEST_MESSAGE];
        while left > 0 {
            let count = self.end().read(&mut buffer)?;
            if count == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.recorder.update(|it| it.transcript.delivered.extend_from_slice(&buffer[..count]));
            left = left.saturating_sub(count);
        }
        Ok(())
    }

    /// A TCP connection that breaks loses what is still on its way, which no script can predict.
    fn await_arrival(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if self.script.transport == crate::script::Transport::Tcp {
            linux::await_acknowledgement(self.end().socket())?;
        }
        Ok(())
    }
}

/// No result depends on a pause: it only moves the next step among the near side's. A short one
/// spins, because a sleep would overshoot the races that it aims at.
fn pause(duration: Duration) {
    if duration > Duration::from_micros(100) {
        return thread::sleep(duration);
    }
    let began = Instant::now();
    while began.elapsed() < duration {
        hint::spin_loop();
    }
}
