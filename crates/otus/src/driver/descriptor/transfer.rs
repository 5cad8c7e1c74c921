//! Messages that make their own calls.

use std::any::Any;
use std::io;

use super::Message;
use super::write::Outcome;
use crate::buf::{BufError, BufResult};
use crate::driver::sys;

/// A message that takes its turn in a descriptor's queue, and is attempted whenever the descriptor
/// may be writable. Both methods run under the descriptor's lock, so they must run no user code.
pub(crate) trait Transfer: Any + Send + Sync {
    /// Makes one call that does not block, and returns how much it moved. `WouldBlock` waits for
    /// the descriptor; moving nothing without becoming complete fails with `WriteZero`.
    fn attempt(&mut self, raw: &sys::Raw) -> io::Result<usize>;

    /// Asked after each attempt that succeeds.
    fn is_complete(&self) -> bool;

    /// Whether the descriptor's readiness tells when a blocked attempt can get on. If not, it is
    /// repeated after a pause.
    fn is_announced(&self) -> bool {
        true
    }
}

impl Message {
    /// Undoes `Message::Custom`.
    pub(crate) fn into_transfer<T: Transfer>(self) -> Box<T> {
        let transfer = match self {
            Self::Custom(transfer) => (transfer as Box<dyn Any>).downcast().ok(),
            _ => None,
        };
        transfer.expect("a write gets back the message that it gave")
    }
}

impl Outcome {
    /// The result of a transfer, with the buffer that `unpack` gets out of it.
    #[inline]
    pub(crate) fn with_buffer<T: Transfer, B>(
        self,
        unpack: impl FnOnce(T) -> B,
    ) -> BufResult<usize, B> {
        let buffer = unpack(*self.message.into_transfer());
        match self.error {
            None => Ok((self.sent, buffer)),
            Some(error) => Err(BufError::new(error, self.sent, buffer)),
        }
    }
}
