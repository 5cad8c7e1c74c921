//! Whose turn it is on a connection, which decides whether its silence is idleness.
//!
//! A request is *working* while its handler, or its response's body, has not yet come up with
//! something to send. The silence is the server's own doing if a request is working, the client owes
//! no more of that request's body, and the client is taking what it is sent.
//!
//! In HTTP/1.1, hyper runs with `half_close`, and so reads only when it wants a head or more of a body.
//! In HTTP/2 it always reads, and [`Streams`] knows which bodies are owed.

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, MutexGuard};

use super::streams::Streams;
use crate::base::mutex::Mutex;

/// What an HTTP/2 client sends first.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Shared by a connection's task, its stream and its requests.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Turns>>);

#[derive(Default)]
pub(super) struct Turns {
    protocol: Protocol,
    /// Whether hyper had to wait for a read, or for a write, when it was last polled.
    pub(super) is_reading: bool,
    pub(super) is_writing: bool,
    /// The server has taken a step that may not show as traffic.
    pub(super) has_worked: bool,
    /// Each HTTP/1.1 response is to be the connection's last.
    pub(super) is_draining: bool,
    /// hyper has begun to end its side in good order.
    pub(super) is_shut_down: bool,
    /// How many requests there have been.
    pub(super) requests: u64,
    /// The HTTP/2 streams of the working requests whose bodies the client must finish.
    working_uploads: BTreeSet<u32>,
    /// The other working requests.
    working: usize,
}

enum Protocol {
    /// This much has come, and all of it matches the preface.
    Undecided(usize),
    Http1,
    Http2(Box<Streams>),
}

impl Default for Protocol {
    fn default() -> Self {
        Self::Undecided(0)
    }
}

impl Progress {
    pub(super) fn lock(&self) -> MutexGuard<'_, Turns> {
        self.0.lock()
    }
}

impl Turns {
    pub(super) fn http2(&mut self) -> Option<&mut Streams> {
        match &mut self.protocol {
            Protocol::Http2(streams) => Some(streams),
            Protocol::Undecided(_) | Protocol::Http1 => None,
        }
    }

    /// Follows bytes from the client, and returns how many of them hyper may have now.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> usize {
        match &mut self.protocol {
            Protocol::Http1 => self.has_worked |= self.working > 0,
            Protocol::Http2(streams) => return streams.receive(bytes),
            Protocol::Undecided(seen) => {
                let count = bytes.len().min(PREFACE.len() - *seen);
                if PREFACE[*seen..].starts_with(&bytes[..count]) {
                    *seen += count;
                    if *seen == PREFACE.len() {
                        self.protocol = Protocol::Http2(Box::new(Streams::new()));
                    }
                    return count;
                }
                self.protocol = Protocol::Http1;
            }
        }
        bytes.len()
    }

    /// Counts a request as working. `upload` is its HTTP/2 stream, if the client must finish its body.
    pub(super) fn begin_work(&mut self, upload: Option<u32>) {
        match upload {
            Some(stream) => _ = self.working_uploads.insert(stream),
            None => self.working += 1,
        }
    }

    pub(super) fn end_work(&mut self, upload: Option<u32>) {
        self.has_worked = true;
        match upload {
            Some(stream) => _ = self.working_uploads.remove(&stream),
            None => self.working -= 1,
        }
    }

    /// Whether an HTTP/1.1 request is working, and hyper wants no input meanwhile.
    pub(super) fn is_input_unwatched(&self) -> bool {
        matches!(self.protocol, Protocol::Http1) && self.working > 0 && !self.is_reading
    }

    /// Whether the next move is the server's, or it has only just made one.
    pub(super) fn take_is_servers_turn(&mut self) -> bool {
        let is_working = match &self.protocol {
            Protocol::Http2(streams) => {
                self.working > 0 || self.working_uploads.iter().any(|&id| !streams.awaits_body(id))
            }
            Protocol::Undecided(_) | Protocol::Http1 => self.is_input_unwatched(),
        };
        mem::take(&mut self.has_worked) || is_working && !self.is_writing
    }
}

/// One request's part in its connection's progress. A drop ends its work.
pub(super) struct Work {
    pub(super) progress: Progress,
    /// Its HTTP/2 stream, if the client must finish its body.
    pub(super) upload: Option<u32>,
    pub(super) is_working: bool,
}

impl Work {
    #[inline]
    pub(super) fn set_working(&mut self, is_working: bool) {
        match (mem::replace(&mut self.is_working, is_working), is_working) {
            (false, true) => self.progress.lock().begin_work(self.upload),
            (true, false) => self.progress.lock().end_work(self.upload),
            _ => {}
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.set_working(false);
    }
}
