//! The result of a handler's read or write.

use std::io;

use crate::buf::Chain;

/// A read or write that has ended, with the token `T` that it was started with.
#[derive(Debug)]
pub struct Completion<T> {
    pub(super) buffer: Vec<u8>,
    pub(super) chain: Option<Chain>,
    pub(super) requested: usize,
    pub(super) transferred: usize,
    pub(super) error: Option<io::Error>,
    pub(super) token: T,
}

impl<T> Completion<T> {
    pub(super) fn new(buffer: Vec<u8>, requested: usize, token: T) -> Self {
        Self { buffer, chain: None, requested, transferred: 0, error: None, token }
    }

    /// The buffer, with what a read has appended.
    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// Takes back the chain of a [`write_chain`](super::Link::write_chain), whose buffer is empty.
    pub fn take_chain(&mut self) -> Option<Chain> {
        self.chain.take()
    }

    /// The bytes asked for.
    pub fn requested(&self) -> usize {
        self.requested
    }

    /// The bytes that moved, even if there was then an error.
    pub fn transferred(&self) -> usize {
        self.transferred
    }

    /// Why it failed, if it did.
    pub fn error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    /// The token.
    pub fn token(&self) -> &T {
        &self.token
    }

    /// The buffer and the token, unless it failed.
    pub fn into_result(self) -> io::Result<(Vec<u8>, T)> {
        self.error.map_or(Ok((self.buffer, self.token)), Err)
    }

    /// The buffer and the token, whether or not it failed.
    pub fn into_parts(self) -> (Vec<u8>, T, Option<io::Error>) {
        (self.buffer, self.token, self.error)
    }
}
