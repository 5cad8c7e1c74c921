//! What has arrived on a stream and has not been taken yet: bytes and then an end, or else items.
//!
//! Bytes stay in the chunks that they arrived in, so that `recv` can hand one over with no copy.

use std::collections::VecDeque;
use std::num::NonZeroI32;
use std::{io, iter, mem};

use bytes::{Buf, Bytes, BytesMut};

use crate::driver::os::Item;

/// Read-ahead stops here, so that TCP pushes back on the sender.
const LIMIT: usize = 128 * 1024;
/// Past this many waiting chunks, small ones are copied, so that a trickle cannot pin a block each.
const LOOSE_CHUNKS: usize = 4;
const SMALL_CHUNK: usize = 16 * 1024;
const MOST_CHECKED: usize = 32;

#[derive(Default)]
pub(crate) struct Inbox {
    /// `None` only if no bytes are waiting, and never empty.
    first: Option<Bytes>,
    len: usize,
    end: Option<End>,
    backlog: Option<Box<Backlog>>,
}

#[derive(Clone, Copy)]
struct End {
    /// The system's code for the failure, if it was one.
    code: Option<NonZeroI32>,
    /// Otherwise more may follow, as when a FIFO gets another writer, and one reader is told.
    is_final: bool,
}

#[derive(Default)]
struct Backlog {
    chunks: VecDeque<Bytes>,
    /// Copied bytes, which come after the chunks.
    spill: BytesMut,
    items: VecDeque<Item>,
    /// A user has put bytes back. They may have an owner whose drop runs the user's code.
    may_have_owners: bool,
    /// Chunks that are used up, and that must not be dropped under the stream's lock.
    spent: Vec<Bytes>,
    /// A delimiter that is known not to be in the first chunk.
    absent: Option<Box<[u8]>>,
}

impl Inbox {
    #[inline(always)]
    pub(in crate::driver) fn push(&mut self, bytes: Bytes) {
        debug_assert!(!bytes.is_empty());
        self.len += bytes.len();
        match self.first {
            None => self.first = Some(bytes),
            Some(_) => self.push_behind(bytes),
        }
        self.check();
    }

    /// Like `push`, for bytes that may be empty, or have an owner of a user's.
    pub(super) fn push_foreign(&mut self, bytes: Bytes) {
        self.backlog.get_or_insert_default().may_have_owners = true;
        if bytes.is_empty() { self.discard(bytes) } else { self.push(bytes) }
    }

    #[inline(never)]
    fn push_behind(&mut self, bytes: Bytes) {
        self.backlog.get_or_insert_default().push(bytes);
    }

    /// Puts bytes back, ahead of all others.
    pub(crate) fn unread(&mut self, bytes: Bytes) {
        if bytes.is_empty() {
            return self.discard(bytes);
        }
        self.len += bytes.len();
        self.forget_search();
        if let Some(displaced) = self.first.replace(bytes) {
            self.backlog.get_or_insert_default().chunks.push_front(displaced);
        }
        self.check();
    }

    /// Like `unread`, for bytes that were searched for `delimiter` in vain. A read that keeps being
    /// dropped and made again then need not search and copy the start of its message each time.
    pub(crate) fn unread_searched(&mut self, bytes: Bytes, delimiter: &[u8]) {
        if !bytes.is_empty() {
            self.unread(bytes);
            self.backlog.get_or_insert_default().absent = Some(delimiter.into());
        }
    }

    /// Whether the first chunk is what `unread_searched` was given with this delimiter.
    pub(crate) fn was_searched_for(&self, delimiter: &[u8]) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.absent.as_deref() == Some(delimiter))
    }

    fn forget_search(&mut self) {
        if let Some(backlog) = &mut self.backlog {
            backlog.absent = None;
        }
    }

    /// Like `unread`, for bytes that may not have come from this inbox.
    pub(in crate::driver) fn unread_foreign(&mut self, bytes: Bytes) {
        self.backlog.get_or_insert_default().may_have_owners = true;
        self.unread(bytes);
    }

    /// Leaves an empty inbox, which still knows whether a reader may hold bytes that have an owner.
    pub(in crate::driver) fn take_all(&mut self) -> Self {
        let all = mem::take(self);
        if all.may_have_owners() {
            self.backlog.get_or_insert_default().may_have_owners = true;
        }
        all
    }

    /// Disposes of bytes that came from `pop_chunk`, without running any user's code.
    #[inline]
    pub(crate) fn discard(&mut self, bytes: Bytes) {
        if let Some(backlog) = self.backlog.as_mut().filter(|backlog| backlog.may_have_owners) {
            backlog.spent.push(bytes);
        }
    }

    /// What `discard` has kept, to be dropped once the lock is released.
    #[inline]
    pub(in crate::driver) fn take_spent(&mut self, has_readers: bool) -> Option<Vec<Bytes>> {
        let backlog = self.backlog.as_mut()?;
        // A reader may hold such bytes for now, and put them back.
        backlog.may_have_owners &= self.len > 0 || has_readers;
        (!backlog.spent.is_empty()).then(|| mem::take(&mut backlog.spent))
    }

    #[inline]
    pub(in crate::driver) fn may_have_owners(&self) -> bool {
        self.backlog.as_ref().is_some_and(|backlog| backlog.may_have_owners)
    }

    /// The first chunk, which is empty only if no bytes are waiting.
    #[inline]
    pub(crate) fn front(&self) -> &[u8] {
        self.first.as_deref().unwrap_or_default()
    }

    /// Drops the first `count` bytes of `front`. Unlike `pop_chunk`, this touches no reference count
    /// until the chunk is used up.
    #[inline(always)]
    pub(crate) fn consume(&mut self, count: usize) {
        match &mut self.first {
            Some(first) if first.len() > count => {
                first.advance(count);
                self.len -= count;
            }
            _ => self.discard_front(),
        }
    }

    #[inline(never)]
    fn discard_front(&mut self) {
        if let Some(bytes) = self.pop_chunk() {
            self.discard(bytes);
        }
    }

    #[inline(always)]
    pub(crate) fn pop_chunk(&mut self) -> Option<Bytes> {
        if self.backlog.is_some() {
            return self.pop_before_backlog();
        }
        self.len = 0;
        self.first.take()
    }

    #[inline]
    fn pop_before_backlog(&mut self) -> Option<Bytes> {
        let bytes = self.first.take()?;
        self.first = self.backlog.as_mut().and_then(|backlog| backlog.pop());
        self.len -= bytes.len();
        self.forget_search();
        self.check();
        Some(bytes)
    }

    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        iter::from_fn(|| self.pop_chunk()).collect::<Vec<_>>().concat()
    }

    pub(in crate::driver) fn push_item(&mut self, item: Item) {
        self.backlog.get_or_insert_default().items.push_back(item);
    }

    /// Leaves the next item where it is unless it is wanted.
    pub(crate) fn pop_item_if(
        &mut self,
        is_wanted: impl FnOnce(&mut Item) -> bool,
    ) -> Option<Item> {
        let items = &mut self.backlog.as_mut()?.items;
        let Item::Segments(bytes, size, sender, destination) = items.front_mut()? else {
            return items.pop_front_if(is_wanted);
        };
        let first = bytes.slice(..bytes.len().min(*size));
        let rest = bytes.len() - first.len();
        let mut item = Item::Datagram(first, (**sender).clone(), *destination);
        if !is_wanted(&mut item) {
            return None;
        } else if rest == 0 {
            items.pop_front();
        } else {
            bytes.advance(*size);
        }
        Some(item)
    }

    #[inline]
    pub(crate) fn pop_item(&mut self) -> Option<Item> {
        self.pop_item_if(|_| true)
    }

    /// The first end stands: the system reports a reset once, and a clean end after it.
    pub(crate) fn finish(&mut self, code: Option<i32>, is_final: bool) {
        self.end.get_or_insert(End { code: code.and_then(NonZeroI32::new), is_final });
    }

    /// How the stream ended, if it has, for a reader that has taken all the bytes.
    #[inline]
    pub(crate) fn end(&mut self) -> Option<io::Result<()>> {
        let end = self.end.take_if(|end| !end.is_final).or(self.end)?;
        Some(end.code.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code.get()))))
    }

    /// Copies the small chunks that share their memory, so that they pin no block of the pool.
    pub(in crate::driver) fn unpin(&mut self) {
        let mut spent = Vec::new();
        let mut copy = |bytes: &mut Bytes| {
            if (1..SMALL_CHUNK).contains(&bytes.len()) && !bytes.is_unique() {
                spent.push(mem::replace(bytes, Bytes::copy_from_slice(bytes)));
            }
        };
        if let Some(first) = &mut self.first {
            copy(first);
        }
        if let Some(backlog) = &mut self.backlog {
            backlog.chunks.iter_mut().for_each(&mut copy);
            for item in &mut backlog.items {
                if let Item::Datagram(bytes, ..) | Item::Segments(bytes, ..) = item {
                    copy(bytes);
                }
            }
        }
        for bytes in spent {
            self.discard(bytes);
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether a reader that waits for `need` bytes, or for an item, can get on.
    #[inline]
    pub(in crate::driver) fn satisfies(&self, need: usize) -> bool {
        self.len >= need.min(LIMIT)
            || self.end.is_some()
            || self.backlog.as_ref().is_some_and(|backlog| !backlog.items.is_empty())
    }

    /// Whether dropping the inbox would free anything.
    pub(in crate::driver) fn is_holding(&self) -> bool {
        self.len > 0 || self.backlog.is_some()
    }

    #[inline]
    pub(in crate::driver) fn is_overfull(&self) -> bool {
        self.len > LIMIT
    }

    #[inline]
    fn check(&self) {
        let backlog = self.backlog.as_deref();
        // A long backlog is not checked, since that would make each change slow.
        if cfg!(debug_assertions) && backlog.is_none_or(|it| it.chunks.len() <= MOST_CHECKED) {
            let chunks = self.first.iter().chain(backlog.into_iter().flat_map(|it| &it.chunks));
            let spilled = backlog.map_or(0, |it| it.spill.len());
            assert_eq!(self.len, chunks.map(Bytes::len).sum::<usize>() + spilled);
            assert_eq!(self.len == 0, self.first.is_none());
        }
    }
}

impl Backlog {
    fn push(&mut self, bytes: Bytes) {
        if bytes.len() < SMALL_CHUNK
            && (self.chunks.len() >= LOOSE_CHUNKS || !self.spill.is_empty())
        {
            self.spill.extend_from_slice(&bytes);
            if self.may_have_owners {
                self.spent.push(bytes);
            }
            return;
        }
        if !self.spill.is_empty() {
            self.chunks.push_back(mem::take(&mut self.spill).freeze());
        }
        self.chunks.push_back(bytes);
    }

    fn pop(&mut self) -> Option<Bytes> {
        let spilled = || (!self.spill.is_empty()).then(|| mem::take(&mut self.spill).freeze());
        self.chunks.pop_front().or_else(spilled)
    }
}
