//! Reading the log at a start. This writes nothing, so a log that is damaged stays as it was found.

use super::frame::{self, FRAME_HEADER_BYTES, Frame, SEGMENT_HEADER_BYTES};
use super::{Appender, Entry, Log, Segment, name_of, parse_name};
use crate::storage::fault::damaged;
use crate::storage::folder::Folder;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Gives `replay` the entries that follow `in_tree`, which is the tree's last write.
///
/// It fails if a write that was acknowledged is missing. With `accepts_loss` it logs that instead,
/// and the log then ends before the first such write.
pub(in crate::storage) fn recover(
    folder: &Arc<Folder>,
    in_tree: u64,
    accepts_loss: bool,
    mut replay: impl FnMut(Entry),
) -> io::Result<Appender> {
    let mut starts = Vec::from_iter(folder.names()?.iter().filter_map(|name| parse_name(name)));
    starts.sort_unstable();
    let (mut segments, mut strays) = (Vec::new(), Vec::new());
    // A crash may have cut the creation of a segment short. The one before it is then the last.
    if let Some(&newest) = starts.last()
        && let Found::Unfinished = open_segment(folder, newest, true)?
    {
        strays.extend(starts.pop());
    }
    let (mut reached, mut last) = (in_tree, in_tree);
    // Whether the log is known to have more than has been read.
    let mut is_incomplete = true;
    let mut is_cut = false;
    for (place, &after) in starts.iter().enumerate() {
        let is_needed = starts.get(place + 1).is_none_or(|&next| next > in_tree);
        let segment = match open_segment(folder, after, is_needed)? {
            Found::Sound(segment) if !is_needed => Some(segment),
            _ if !is_needed => {
                // The tree has these writes. Only mirrors and watchers lose the older ones too.
                strays.extend(segments.drain(..).map(|older: Arc<Segment>| older.after));
                None
            }
            Found::Sound(segment) if after <= reached && !is_cut => {
                let end = replay_segment(&segment, &mut reached, &mut replay)?;
                last = end.last;
                is_incomplete = end.is_final || end.synced > reached;
                if end.unreadable_bytes > 0 && !is_incomplete {
                    tracing::warn!(
                        "{} ends in {} bytes that are no whole write, and are dropped: a crash has \
                         cut off the writes after {reached}, or else those were damaged",
                        name_of(after),
                        end.unreadable_bytes
                    );
                }
                Some(segment)
            }
            _ => {
                is_cut = true;
                None
            }
        };
        match segment {
            Some(segment) => segments.push(segment),
            None => strays.push(after),
        }
    }
    if is_cut || is_incomplete {
        let loss = format!("the log lacks acknowledged writes, or may, after write {reached}");
        if !accepts_loss {
            return Err(damaged(format!(
                "{loss}: put its files back, restore a backup, or run `verify --accept-loss` to go \
                 on without them"
            )));
        }
        tracing::warn!("{loss}: going on without them");
    }
    Ok(Appender::new(folder.clone(), Log(segments.into()), last, strays))
}

enum Found {
    Sound(Arc<Segment>),
    Unfinished,
    Damaged,
}

fn open_segment(folder: &Folder, after: u64, is_needed: bool) -> io::Result<Found> {
    let device = folder.file(&name_of(after))?;
    if is_needed {
        // No reader may see a write that is only in the cache. If the sync fails, the eviction
        // discards such writes, none of which was acknowledged.
        _ = device.sync();
        device.evict_cache()?;
    }
    let len = device.len()?;
    let mut header = vec![0; len.min(SEGMENT_HEADER_BYTES as u64) as usize];
    if len > 0 {
        device.read(0, &mut header)?;
    }
    Ok(match frame::decode_segment_header(&header, after) {
        Some(marker) => Found::Sound(Segment::new(after, marker, device, len)),
        // The header is synced before anything is added to it.
        None if len <= SEGMENT_HEADER_BYTES as u64 => Found::Unfinished,
        None => Found::Damaged,
    })
}

/// How a segment ends.
struct End {
    /// The last write of the frames that are kept.
    last: u64,
    /// The last write that any frame vouches for.
    synced: u64,
    is_final: bool,
    /// The bytes after the frames that are kept, apart from an end mark and zeros.
    unreadable_bytes: usize,
}

/// Replays the frames that follow the write `reached`, and moves that on.
fn replay_segment(
    segment: &Segment,
    reached: &mut u64,
    replay: &mut impl FnMut(Entry),
) -> io::Result<End> {
    let mut bytes = vec![0; segment.len.load(Relaxed) as usize];
    segment.device.read(0, &mut bytes)?;
    let mut end = End { last: segment.after, synced: 0, is_final: false, unreadable_bytes: 0 };
    let (mut offset, mut kept) = (SEGMENT_HEADER_BYTES, SEGMENT_HEADER_BYTES);
    while offset < bytes.len() {
        let Some(frame) = Frame::decode(&segment.marker, &bytes[offset..]) else {
            let next = bytes[offset + 1..].iter().position(|&byte| byte == segment.marker[0]);
            offset = next.map_or(bytes.len(), |distance| offset + 1 + distance);
            continue;
        };
        end.synced = end.synced.max(frame.synced);
        end.is_final |= frame.is_final;
        let is_whole = frame.len > 0 && offset + frame.size() <= bytes.len();
        if is_whole
            && frame.after == *reached
            && let Some(entries) = frame.entries(&bytes[offset + FRAME_HEADER_BYTES..])
        {
            for (entry, _) in entries {
                replay(entry);
            }
            *reached = frame.last;
        }
        if is_whole && frame.last <= *reached {
            segment.note(frame.after, offset as u64);
            kept = offset + frame.size();
            segment.note(frame.last, kept as u64);
            end.last = frame.last;
        }
        offset += frame.size();
    }
    segment.len.store(kept as u64, Relaxed);
    let rest = &bytes[kept..];
    let has_mark = Frame::decode(&segment.marker, rest).is_some_and(|frame| frame.len == 0);
    let rest = if has_mark { &rest[FRAME_HEADER_BYTES..] } else { rest };
    end.unreadable_bytes = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    Ok(end)
}
