//! One connection of a random sequence: what was done to it, and what its two ends must have seen.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, LazyLock, OnceLock};

use otus::Handle;
use otus::net::TcpStream;

use crate::support::{BlockingPeer, is_wine, pattern, with_peer};

/// The first byte of a message is this plus its number; no other byte is as large.
const MARK: u8 = 0x80;
/// Keeps the marks below the byte that a freed buffer is filled with.
pub(crate) const MOST_MESSAGES: usize = 90;
pub(crate) const LONGEST: usize = 200_000;

static SOURCE: LazyLock<Vec<u8>> =
    LazyLock::new(|| pattern(1 << 20).into_iter().map(|byte| byte % MARK).collect());

pub(crate) fn message(number: usize, len: usize) -> Vec<u8> {
    [&[MARK + number as u8], &SOURCE[number + 1..number + len]].concat()
}

pub(crate) struct Outcome {
    /// The bytes that were read or written.
    pub(crate) moved: Vec<u8>,
    pub(crate) error: Option<io::Error>,
}

/// Stays empty if the operation is dropped.
pub(crate) type Report = Arc<OnceLock<Outcome>>;

pub(crate) struct Written {
    pub(crate) len: usize,
    pub(crate) report: Report,
    /// Without a report, it may have gone out in part.
    pub(crate) may_be_cut: bool,
    pub(crate) was_dropped: bool,
}

pub(crate) struct Link {
    pub(crate) stream: TcpStream,
    peer: BlockingPeer,
    /// In the order of their first polls.
    pub(crate) reads: Vec<Report>,
    pub(crate) writes: Vec<Written>,
    pub(crate) is_closed: bool,
    /// A forgotten read keeps its turn.
    pub(crate) is_jammed: bool,
    peer_sent: usize,
    peer_got: Vec<u8>,
    pub(crate) peer_saw_end: bool,
    was_reset: bool,
}

impl Link {
    pub(crate) fn new(handle: &Handle, send_buffer: usize) -> Self {
        let (stream, peer) = with_peer(handle);
        stream.set_send_buffer_size(send_buffer).unwrap();
        peer.set_nonblocking(true).unwrap();
        Self {
            stream,
            peer,
            reads: Vec::new(),
            writes: Vec::new(),
            is_closed: false,
            is_jammed: false,
            peer_sent: 0,
            peer_got: Vec::new(),
            peer_saw_end: false,
            was_reset: false,
        }
    }

    /// Notes a cancel or a close, neither of which may pass half a dropped write off as whole.
    pub(crate) fn note_abort(&mut self) {
        self.writes.iter_mut().for_each(|write| write.may_be_cut |= !write.was_dropped);
    }

    pub(crate) fn peer_writes(&mut self, most: usize) {
        let rest = &SOURCE[self.peer_sent..];
        match self.peer.write(&rest[..most.min(rest.len())]) {
            Ok(count) => self.peer_sent += count,
            Err(error) => self.was_reset |= error.kind() != ErrorKind::WouldBlock,
        }
    }

    pub(crate) fn peer_stops_writing(&self) {
        self.peer.shutdown(Shutdown::Write).unwrap();
    }

    pub(crate) fn peer_reads(&mut self, most: usize) {
        match (&self.peer).take(most as u64).read_to_end(&mut self.peer_got) {
            Ok(count) => self.peer_saw_end |= count < most,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => (self.peer_saw_end, self.was_reset) = (true, true),
        }
    }

    /// Blocks until the descriptor has been closed or shut down.
    pub(crate) fn peer_reads_to_end(&mut self) {
        self.peer.set_nonblocking(false).unwrap();
        self.peer_reads(usize::MAX);
    }

    /// With `is_drained`, the stream was read to its end.
    pub(crate) fn check_input(&self, is_drained: bool) {
        let mut position = 0;
        for (number, read) in self.reads.iter().enumerate() {
            let Some(Outcome { moved, .. }) = read.get() else { continue };
            assert!(SOURCE[position..self.peer_sent].starts_with(moved), "read {number} is wrong");
            position += moved.len();
        }
        assert!(!is_drained || position == self.peer_sent, "read {position} of {}", self.peer_sent);
    }

    pub(crate) fn check_output(&self, is_drained: bool) {
        // A close may reset the connection, which Wine 8 can show as a clean end.
        let was_reset = self.was_reset || is_wine() && !is_drained;
        let mut pieces = self.peer_got.chunk_by(|_, &next| next < MARK).peekable();
        for (number, write) in self.writes.iter().enumerate() {
            let whole = message(number, write.len);
            let got = pieces.next_if(|piece| piece[0] == whole[0]).unwrap_or_default();
            assert!(whole.starts_with(got), "message {number} is damaged");
            let may_be_lost = was_reset && pieces.peek().is_none();
            let count = got.len();
            // Windows cannot count the send that a cancel ends, so no other may follow it.
            let has_failed = write.report.get().is_some_and(|outcome| outcome.error.is_some());
            let is_torn = cfg!(windows) && has_failed && pieces.peek().is_none();
            let uncounted = if is_torn { 64 * 1024 } else { 0 };
            match write.report.get().map(|outcome| outcome.moved.len()) {
                Some(reported) => assert!(
                    (reported..=reported + uncounted).contains(&count)
                        || count < reported && may_be_lost,
                    "message {number} reported {reported} bytes, and {count} came"
                ),
                None => assert!(
                    count == 0 || count == write.len || write.may_be_cut || may_be_lost,
                    "{count} of the {} bytes of dropped message {number} came",
                    write.len
                ),
            }
        }
        assert!(pieces.next().is_none(), "bytes came twice or out of order");
    }
}
