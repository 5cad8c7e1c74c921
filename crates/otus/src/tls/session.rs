//! The protocol's state, and the plaintext that no read has taken yet. Nothing here does I/O.

use std::collections::VecDeque;
use std::io::{self, BufRead, IoSlice, Write};

use bytes::Bytes;

use super::error::{failed, truncated};

pub(super) struct Session {
    pub(super) protocol: rustls::Connection,
    /// None is empty.
    plaintext: VecDeque<Bytes>,
    held: usize,
    end: Option<End>,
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
        Self { protocol, plaintext: VecDeque::new(), held: 0, end: None }
    }

    /// Takes the result of a receive from the transport.
    pub(super) fn absorb(&mut self, records: Option<&[u8]>) {
        let Some(mut records) = records else {
            self.end.get_or_insert(End::Cut);
            return;
        };
        let mut opened = Vec::new();
        while !records.is_empty() && self.end.is_none() {
            let state = match self.protocol.read_tls(&mut records) {
                Ok(_) => self.protocol.process_new_packets(),
                Err(_) => Err(rustls::InvalidMessage::MessageTooLarge.into()),
            };
            let mut reader = self.protocol.reader();
            while let Ok(piece @ [_, ..]) = reader.fill_buf() {
                let len = piece.len();
                if opened.is_empty() {
                    opened.reserve_exact(len + records.len());
                }
                opened.extend_from_slice(piece);
                reader.consume(len);
            }
            self.end = match state {
                Ok(state) => state.peer_has_closed().then_some(End::Clean),
                Err(error) => Some(End::Failed(error)),
            };
        }
        self.held += opened.len();
        self.plaintext.extend((!opened.is_empty()).then(|| opened.into()));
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
        Some(bytes)
    }

    pub(super) fn unread(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.held += bytes.len();
            self.plaintext.push_front(bytes);
        }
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

    /// The records that wait to be sent, if there are any.
    pub(super) fn take_records(&mut self) -> Option<Vec<u8>> {
        let mut records = Vec::new();
        while self.protocol.wants_write() {
            self.protocol.write_tls(&mut records).expect("a Vec takes every write");
        }
        (!records.is_empty()).then_some(records)
    }
}
