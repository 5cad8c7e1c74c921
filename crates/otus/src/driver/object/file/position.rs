//! Where a file's next streamed operation starts.
//!
//! This is kept here and not in the kernel. A read moves it only when its result is taken, which is
//! why a dropped read loses nothing.

use std::mem;

use bytes::Bytes;

use crate::driver::backend::Wakeups;

#[derive(Default)]
pub(super) struct Position {
    /// Where reading goes on once `unread` is used up.
    pub(super) offset: u64,
    pub(super) unread: Bytes,
}

impl Position {
    /// The position as the user sees it.
    pub(super) fn apparent(&self) -> u64 {
        self.offset.saturating_sub(self.unread.len() as u64)
    }

    /// Moves to `offset`, and forgets what was put back.
    pub(super) fn jump(&mut self, offset: u64, wakeups: &mut Wakeups) {
        self.offset = offset;
        wakeups.discard_bytes(mem::take(&mut self.unread));
    }

    pub(super) fn put_back(&mut self, bytes: Bytes, wakeups: &mut Wakeups) {
        if self.unread.is_empty() {
            self.unread = bytes;
        } else if !bytes.is_empty() {
            let joined = [&bytes[..], &self.unread[..]].concat().into();
            wakeups.discard((mem::replace(&mut self.unread, joined), bytes));
        }
    }
}
