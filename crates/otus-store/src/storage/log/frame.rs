//! The bytes of the log. Numbers in headers are little-endian.
//!
//! A segment is a header and then frames. A frame is a header and then [`Entry`]s, one after
//! another in postcard's encoding.
//!
//! | Bytes | A segment's header |
//! |---|---|
//! | 8 | `otus-log` |
//! | 8 | Its marker, which is random, so that no value that a client stores can pass for a frame |
//! | 8 | The write that comes before the segment, as in its file's name |
//! | 4 | The CRC-32 of all that |
//!
//! | Bytes | A frame's header |
//! |---|---|
//! | 8 | The segment's marker, by which a frame is found after one that is torn |
//! | 8 each | [`after`](Frame::after), [`last`](Frame::last), [`synced`](Frame::synced) |
//! | 4 | 1 if [`is_final`](Frame::is_final), and otherwise 0 |
//! | 4 each | The length of the entries, and their CRC-32 |
//! | 4 | The CRC-32 of all that |

use crate::storage::schema::Change;
use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"otus-log";
pub(super) const SEGMENT_HEADER_BYTES: usize = 28;
pub(super) const FRAME_HEADER_BYTES: usize = 48;

/// A frame stops growing at this size, so that a reader need not read a whole group for one write.
const FRAME_BYTES: usize = 32 << 10;

pub(super) type Marker = [u8; 8];

/// One write. On a mirror it is one update, which may have the changes of many.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::storage) struct Entry {
    pub(in crate::storage) sequence: u64,
    pub(in crate::storage) run: u64,
    pub(in crate::storage) changes: Vec<Change>,
    /// How many records there are after it, which spares a start looking each key up.
    pub(in crate::storage) records: u64,
}

/// Encoded entries that will be appended together.
#[derive(Default)]
pub(in crate::storage) struct Group {
    /// The last write of each frame, and its entries.
    frames: Vec<(u64, Vec<u8>)>,
}

impl Group {
    pub(in crate::storage) fn push(&mut self, entry: &Entry) {
        let mut bytes = match self.frames.pop_if(|(_, bytes)| bytes.len() < FRAME_BYTES) {
            Some((_, bytes)) => bytes,
            None => Vec::new(),
        };
        postcard::to_io(entry, &mut bytes).expect("an entry is plain data");
        self.frames.push((entry.sequence, bytes));
    }

    pub(in crate::storage) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(in crate::storage) fn bytes(&self) -> usize {
        self.frames.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Each frame's header and entries, for a group that follows the write `synced`.
    pub(super) fn frames(&self, synced: u64) -> impl Iterator<Item = (Frame, &[u8])> {
        self.frames.iter().scan(synced, move |before, (last, bytes)| {
            let (after, len) = (std::mem::replace(before, *last), bytes.len() as u32);
            let checksum = crc32fast::hash(bytes);
            Some((Frame { after, last: *last, synced, is_final: false, len, checksum }, &bytes[..]))
        })
    }
}

/// A frame's header.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    /// The write before its first entry.
    pub(super) after: u64,
    /// The write of its last entry.
    pub(super) last: u64,
    /// The last write that was durable when this was written. If the log lacks that write, it is
    /// damaged. If it lacks only later ones, a crash may have cut their append short.
    pub(super) synced: u64,
    /// Whether the log goes on in another segment.
    pub(super) is_final: bool,
    pub(super) len: u32,
    checksum: u32,
}

impl Frame {
    /// The empty frame that ends a segment, and vouches for all writes up to `last`.
    pub(super) fn end_mark(last: u64, is_final: bool) -> Self {
        Self { after: last, last, synced: last, is_final, len: 0, checksum: 0 }
    }

    pub(super) fn encode(&self, marker: &Marker, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(marker);
        for number in [self.after, self.last, self.synced] {
            out.put_u64_le(number);
        }
        for number in [self.is_final.into(), self.len, self.checksum] {
            out.put_u32_le(number);
        }
        out.put_u32_le(crc32fast::hash(&out[start..]));
    }

    /// Reads the header at the start of `bytes`, if a sound one is there.
    pub(super) fn decode(marker: &Marker, bytes: &[u8]) -> Option<Self> {
        if !bytes.starts_with(marker) {
            return None;
        }
        let mut fields = &checked(bytes.get(..FRAME_HEADER_BYTES)?)?[marker.len()..];
        Some(Self {
            after: fields.get_u64_le(),
            last: fields.get_u64_le(),
            synced: fields.get_u64_le(),
            is_final: fields.get_u32_le() == 1,
            len: fields.get_u32_le(),
            checksum: fields.get_u32_le(),
        })
    }

    /// The bytes of the header and the entries.
    pub(super) fn size(&self) -> usize {
        FRAME_HEADER_BYTES + self.len as usize
    }

    /// Each entry and its size, if `bytes` start with the entries that were written.
    pub(super) fn entries(&self, bytes: &[u8]) -> Option<Vec<(Entry, usize)>> {
        let bytes = bytes.get(..self.len as usize);
        let mut rest = bytes.filter(|bytes| crc32fast::hash(bytes) == self.checksum)?;
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes(rest).ok()?;
            entries.push((entry, rest.len() - after.len()));
            rest = after;
        }
        Some(entries)
    }
}

pub(super) fn encode_segment_header(marker: &Marker, after: u64) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], marker, &after.to_le_bytes()].concat();
    bytes.put_u32_le(crc32fast::hash(&bytes));
    bytes
}

/// The segment's marker, if the header is sound and is of the segment that follows write `after`.
pub(super) fn decode_segment_header(bytes: &[u8], after: u64) -> Option<Marker> {
    let marker = bytes.get(MAGIC.len()..)?.first_chunk()?;
    (bytes == encode_segment_header(marker, after)).then_some(*marker)
}

/// The bytes before the checksum at the end, if they match it.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (fields, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(fields).to_le_bytes() == *checksum).then_some(fields)
}
