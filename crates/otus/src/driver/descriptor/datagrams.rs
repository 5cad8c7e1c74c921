//! Filling the inbox of a datagram socket.

use std::cell::Cell;
use std::io;

use bytes::Bytes;

use super::{Descriptor, Inbox, Item, State};
use crate::buf::{BLOCK, Pool};
#[cfg(unix)]
use crate::driver::sys;
use crate::driver::sys::datagram::{self, Arrival, LARGEST_UDP, RECEIVED_AT_ONCE};
use crate::driver::with_pool;

thread_local! {
    /// A datagram's size is unknown until it has been received, so it lands here and is copied to
    /// the pool. Pages that no datagram reaches are never touched.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Lends at least `LARGEST_UDP` bytes for each datagram of a batch.
#[inline]
pub(super) fn with_scratch<R>(body: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    if scratch.is_empty() {
        scratch = vec![0; RECEIVED_AT_ONCE * LARGEST_UDP];
    }
    let result = body(&mut scratch);
    // It fails only while the thread exits.
    _ = SCRATCH.try_with(|kept| kept.set(scratch));
    result
}

#[inline]
pub(super) fn pooled(pool: &mut Pool, bytes: &[u8]) -> Bytes {
    if bytes.is_empty() || bytes.len() > BLOCK {
        return Bytes::copy_from_slice(bytes);
    }
    let block = pool.room(bytes.len());
    block.extend_from_slice(bytes);
    block.split().freeze()
}

impl Inbox {
    fn push_datagram(&mut self, pool: &mut Pool, Arrival { bytes, sender, was_cut }: Arrival<'_>) {
        self.push_item(if was_cut {
            let cause = format!("a datagram of more than {} bytes was discarded", bytes.len());
            Item::Failure(io::Error::new(io::ErrorKind::InvalidData, cause))
        } else {
            Item::Datagram(pooled(pool, bytes), sender)
        });
    }
}

impl State {
    pub(super) fn try_receive_udp(&mut self, descriptor: &Descriptor) {
        let (raw, inbox) = (self.raw.as_ref().expect("the socket is open"), &mut self.input.inbox);
        let result = with_pool(&descriptor.core, |pool| {
            with_scratch(|scratch| {
                datagram::receive_udp(raw, scratch, |arrival| inbox.push_datagram(pool, arrival))
            })
        });
        self.received_items(result);
    }

    #[cfg(unix)]
    pub(super) fn try_receive_local_datagram(&mut self, descriptor: &Descriptor) {
        let result = with_scratch(|scratch| {
            let arrival = datagram::receive_local(self.raw(), scratch)?;
            with_pool(&descriptor.core, |pool| self.input.inbox.push_datagram(pool, arrival));
            Ok(true)
        });
        self.received_items(result);
    }

    /// Receives one message, whole, from a socket that is read as a stream.
    #[cfg(unix)]
    pub(super) fn try_receive_message(&mut self, descriptor: &Descriptor) {
        let received = with_scratch(|scratch| {
            let message = datagram::receive_local(self.raw(), scratch)?.bytes;
            if message.is_empty()
                && !(self.kind.is_connection() && sys::device::has_no_more_messages(self.raw()))
            {
                // A stream has no way to give an empty message, so go on to the next.
                return Err(io::ErrorKind::Interrupted.into());
            }
            Ok(with_pool(&descriptor.core, |pool| pooled(pool, message)))
        });
        self.received(received);
    }

    /// Reports a call that has pushed its own items, and says whether more may be waiting.
    pub(in crate::driver) fn received_items(&mut self, result: io::Result<bool>) {
        match result {
            Ok(has_more) => self.input.channel.ready = has_more,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.input.channel.ready = false
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.input.inbox.push_item(Item::Failure(error)),
        }
    }
}
