//! The protocol's state, and the plaintext that no read has taken yet. Nothing here does I/O.

use std::collections::VecDeque;
use std::io::{self, BufRead, IoSlice, Write};

use bytes::Bytes;
use rustls::IoState;
use smallvec::SmallVec;

use super::collector::Collector;
use super::error::{failed, truncated};
use crate::buf::Chunk;
use crate::driver::Core;

/// The most that rustls takes from us at once.
const MOST_READ_AHEAD: usize = 4096;
/// Room for more chunks than this is not kept once they have all been read.
const MOST_KEPT: usize = 4;

pub(super) struct Session {
    pub(super) protocol: rustls::Connection,
    /// None is empty.
    plaintext: VecDeque<Bytes>,
    held: usize,
    /// All that reads have taken, less what has been put back.
    taken: i64,
    end: Option<End>,
    /// A failure of the transport, for the first read that the plaintext does not satisfy.
    pub(super) failure: Option<io::Error>,
}

/// What follows the plaintext.
enum End {
    Clean,
    Cut,
    Failed(rustls::Error),
}

impl Session {
    pub(super) fn new(mut protocol: rustls::Connection) -> Self {
        // The sender bounds it instead, by sealing a piece only when the last has gone.
        protocol.set_buffer_limit(None);
        Self { protocol, plaintext: VecDeque::new(), held: 0, taken: 0, end: None, failure: None }
    }

    /// Notes that the transport has ended.
    pub(super) fn cut(&mut self) {
        self.end.get_or_insert(End::Cut);
    }

    /// Decrypts what the transport has received, into as few chunks as it can.
    pub(super) fn absorb(&mut self, core: &Core, received: &[Chunk]) {
        let mut unread: usize = received.iter().map(|chunk| chunk.len()).sum();
        let (mut chunks, mut records) = (received.iter(), &[][..]);
        let mut opened = Collector::new(core, |bytes| self.plaintext.push_back(bytes));
        while unread > 0 && self.end.is_none() {
            while records.is_empty() {
                records = chunks.next().expect("some bytes are unread");
            }
            unread -= records.len();
            let state = match self.protocol.read_tls(&mut records) {
                Ok(_) => self.protocol.process_new_packets(),
                Err(_) => Err(rustls::InvalidMessage::MessageTooLarge.into()),
            };
            unread += records.len();
            let mut left = state.as_ref().map_or(0, IoState::plaintext_bytes_to_read);
            // rustls may hold the start of a record that the rest will complete.
            let later = if unread == 0 { 0 } else { unread + MOST_READ_AHEAD };
            let mut reader = self.protocol.reader();
            while let Ok(piece @ [_, ..]) = reader.fill_buf() {
                let len = piece.len();
                left = left.saturating_sub(len);
                opened.push(piece, left + later);
                self.held += len;
                reader.consume(len);
            }
            self.end = match state {
                Ok(state) => state.peer_has_closed().then_some(End::Clean),
                Err(error) => Some(End::Failed(error)),
            };
        }
        opened.finish_piece();
    }

    /// The count of plaintext bytes.
    pub(super) fn held(&self) -> usize {
        self.held
    }

    pub(super) fn pop(&mut self, most: usize) -> Option<Bytes> {
        let front = self.plaintext.front_mut().filter(|_| most > 0)?;
        let bytes =
            if most < front.len() { front.split_to(most) } else { self.plaintext.pop_front()? };
        self.held -= bytes.len();
        self.taken += bytes.len() as i64;
        if self.held == 0 {
            self.plaintext.shrink_to(MOST_KEPT);
        }
        Some(bytes)
    }

    pub(super) fn taken(&self) -> i64 {
        self.taken
    }

    /// `bytes` must not be empty.
    pub(super) fn unread(&mut self, bytes: Bytes) {
        self.held += bytes.len();
        self.taken -= bytes.len() as i64;
        self.plaintext.push_front(bytes);
    }

    /// How the input ended, if no more plaintext will come.
    pub(super) fn end(&self) -> Option<io::Result<()>> {
        Some(match self.end.as_ref()? {
            End::Clean => Ok(()),
            End::Cut => Err(truncated()),
            End::Failed(_) => self.check(),
        })
    }

    /// Fails if the protocol has, which ends both directions.
    pub(super) fn check(&self) -> io::Result<()> {
        match &self.end {
            Some(End::Failed(error)) => Err(failed(error.clone())),
            _ => Ok(()),
        }
    }

    /// Encrypts, and gives the count. The records are numbered, so now they must all be sent.
    pub(super) fn seal(&mut self, plaintext: &[IoSlice<'_>]) -> io::Result<usize> {
        self.check()?;
        match self.protocol.writer().write_vectored(plaintext)? {
            0 => Err(io::ErrorKind::WriteZero.into()),
            count => Ok(count),
        }
    }

    /// Lends the records that wait to `send`, which gives how many bytes it took.
    pub(super) fn lend_records(
        &mut self,
        send: impl FnMut(&[IoSlice<'_>]) -> io::Result<usize>,
    ) -> io::Result<()> {
        struct Lent<F>(F);
        impl<F: FnMut(&[IoSlice<'_>]) -> io::Result<usize>> Write for Lent<F> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0(&[IoSlice::new(bytes)])
            }

            fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
                self.0(slices)
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        self.protocol.write_tls(&mut Lent(send)).map(drop)
    }

    /// The records that wait to be sent, in pieces.
    pub(super) fn take_records(&mut self, core: &Core) -> SmallVec<[Bytes; 2]> {
        let mut pieces = SmallVec::new();
        let mut records = Collector::new(core, |bytes| pieces.push(bytes));
        while self.protocol.wants_write() {
            self.protocol.write_tls(&mut records).expect("a collector takes every write");
        }
        records.finish_piece();
        pieces
    }
}
