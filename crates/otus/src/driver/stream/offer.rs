//! A message on its way into a queue, and how small ones are copied together into *batches*.

use std::io;

use crate::buf::Payload;

/// Queued bytes that make a further message wait, unless the user sets another limit.
pub(crate) const DEFAULT_QUEUE_LIMIT: usize = 256 * 1024;
/// A longer message is sent from where it is.
pub(crate) const LONGEST_COPIED: usize = 8 * 1024;
/// No batch grows past this, and this much is worth sending without waiting for more.
pub(crate) const FULL_BATCH: usize = 64 * 1024;
const FIRST_CAPACITY: usize = 1024;

pub(crate) enum Offer<'a> {
    /// At most `LONGEST_COPIED` bytes, since they are copied under the object's lock.
    Slice(&'a [u8]),
    /// It is left where it is if it is refused or copied.
    Owned(&'a mut Option<Payload>),
}

pub(crate) enum Refusal {
    /// The message must wait: for room, or to pass the gate.
    NotNow,
    Failed(io::Error),
}

/// For a caller that cannot wait.
impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotNow => {
                Self::new(io::ErrorKind::WouldBlock, "the write queue is at its limit")
            }
            Refusal::Failed(error) => error,
        }
    }
}

impl Offer<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Slice(bytes) => bytes.len(),
            Self::Owned(payload) => payload.as_ref().map_or(0, Payload::len),
        }
    }

    #[inline(always)]
    fn copy_to(&self, batch: &mut Vec<u8>) {
        match self {
            Self::Slice(bytes) => batch.extend_from_slice(bytes),
            Self::Owned(Some(payload)) if let Some(bytes) = payload.contiguous() => {
                batch.extend_from_slice(bytes)
            }
            Self::Owned(chain) => {
                let slices = chain.iter().flat_map(|chain| chain.slices(0, usize::MAX));
                slices.for_each(|slice| batch.extend_from_slice(&slice));
            }
        }
    }

    /// Copies it to the end of `last`, which the system must not hold, if that can be a batch.
    #[inline(always)]
    pub(crate) fn append_to(&self, last: &mut Payload) -> bool {
        match last {
            Payload::Vec(batch)
                if self.len() <= LONGEST_COPIED && batch.len() + self.len() <= FULL_BATCH =>
            {
                self.copy_to(batch);
                true
            }
            _ => false,
        }
    }

    /// A small message starts a batch, with room for more if `may_grow`.
    pub(crate) fn into_payload(mut self, may_grow: bool) -> Payload {
        let len = self.len();
        if let Self::Owned(payload) = &mut self
            && let Some(large) = payload.take_if(|_| len > LONGEST_COPIED)
        {
            return large;
        }
        let mut batch = Vec::with_capacity(if may_grow { len.max(FIRST_CAPACITY) } else { len });
        self.copy_to(&mut batch);
        Payload::Vec(batch)
    }
}
