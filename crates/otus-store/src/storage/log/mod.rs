//! The write-ahead log: a group of writes is one append and one sync.
//!
//! The tree takes the writes later, many at a time, and a start replays those that it lacks. A
//! primary keeps more of the log than that, for its mirrors and watchers to read.
//!
//! The log is a row of *segments*, each a file that is named for its first write. There is always
//! at least one, so that a folder which has lost its log is noticed.

mod appender;
mod frame;
mod recovery;

pub(super) use appender::Appender;
pub(super) use frame::{Entry, Group};
pub(super) use recovery::recover;

use super::device::Device;
use super::fault::damaged;
use frame::{FRAME_HEADER_BYTES, Frame, Marker, SEGMENT_HEADER_BYTES};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const NAME_START: &str = "log-";

/// The name of the segment that follows the write `after`.
fn name_of(after: u64) -> String {
    format!("{NAME_START}{:020}", after + 1)
}

/// The reverse of [`name_of`], for the names of segments alone.
pub(super) fn parse_name(name: &str) -> Option<u64> {
    let after = name.strip_prefix(NAME_START)?.parse::<u64>().ok()?.checked_sub(1)?;
    (name_of(after) == name).then_some(after)
}

/// The segments as of one moment, oldest first. It can still read one that is removed later.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<[Arc<Segment>]>);

struct Segment {
    after: u64,
    marker: Marker,
    device: Arc<dyn Device>,
    /// The bytes of its header and its durable frames.
    len: AtomicU64,
    /// For each frame so far as it has been read or written: the write before it, and its offset.
    index: Mutex<Vec<(u64, u64)>>,
}

impl Log {
    /// The first write that the log has, or will have.
    pub(super) fn oldest(&self) -> u64 {
        self.0.first().map_or(u64::MAX, |segment| segment.after + 1)
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the oldest segment ends by write `sequence`, and is not the only one.
    pub(super) fn has_segment_before(&self, sequence: u64) -> bool {
        self.0.get(1).is_some_and(|next| next.after <= sequence)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.iter().map(|segment| segment.len.load(Relaxed)).sum()
    }

    /// Shows `visit` the entries after write `after` and up to `last`, each with its size, until it
    /// has had enough. Those writes must be durable, and no older than [`oldest`](Self::oldest).
    pub(super) fn read(
        &self,
        mut after: u64,
        last: u64,
        mut visit: impl FnMut(Entry, usize) -> ControlFlow<()>,
    ) -> io::Result<()> {
        while after < last {
            let segment = &self.0[self.0.partition_point(|segment| segment.after <= after) - 1];
            for (entry, size) in segment.read_frame_after(after)? {
                if (after + 1..=last).contains(&entry.sequence) {
                    after = entry.sequence;
                    if visit(entry, size).is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}

impl Segment {
    fn new(after: u64, marker: Marker, device: Arc<dyn Device>, len: u64) -> Arc<Self> {
        let index = Mutex::new(vec![(after, SEGMENT_HEADER_BYTES as u64)]);
        Arc::new(Self { after, marker, device, len: len.into(), index })
    }

    /// Notes that the frame after write `after` is at `offset`, or will be.
    fn note(&self, after: u64, offset: u64) {
        let mut index = self.index.lock().unwrap();
        if index.last().is_some_and(|(known, _)| *known < after) {
            index.push((after, offset));
        }
    }

    /// The entries of the frame that has the write after `wanted`.
    fn read_frame_after(&self, wanted: u64) -> io::Result<Vec<(Entry, usize)>> {
        let damage =
            || damaged(format!("{} is damaged at write {}", name_of(self.after), wanted + 1));
        let read = |offset, out: &mut [u8]| match self.device.read(offset, out) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(damage()),
            other => other,
        };
        loop {
            let index = self.index.lock().unwrap();
            let (after, offset) = index[index.partition_point(|(after, _)| *after <= wanted) - 1];
            drop(index);
            let mut header = [0; FRAME_HEADER_BYTES];
            read(offset, &mut header)?;
            let frame = Frame::decode(&self.marker, &header);
            let frame =
                frame.filter(|it| it.after == after && it.last > after).ok_or_else(damage)?;
            self.note(frame.last, offset + frame.size() as u64);
            if frame.last > wanted {
                let mut bytes = vec![0; frame.len as usize];
                read(offset + FRAME_HEADER_BYTES as u64, &mut bytes)?;
                return frame.entries(&bytes).ok_or_else(damage);
            }
        }
    }
}
