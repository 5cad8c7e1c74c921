//! Which of an HTTP/2 connection's streams are open, and which of them wait for the client.
//!
//! hyper tells neither. A request's body cannot be wrapped to find out, since services name its type.
//! So the headers of the frames are followed on their way to and from hyper (RFC 9113). Nothing here
//! judges input: hyper closes a connection whose frames are wrong.

use std::collections::BTreeMap;

use super::frames::{Frame, Kind, Splitter, continue_frame};

const DEFAULT_WINDOW: i64 = 65_535;
const HEADER_TABLE_SIZE: u16 = 1;
const INITIAL_WINDOW_SIZE: u16 = 4;

pub(super) struct Streams {
    received: Splitter,
    sent: Splitter,
    open: BTreeMap<u32, Stream>,
    newest: u32,
    /// hyper ignores the streams after this one, once it has sent a GOAWAY.
    last_accepted: u32,
    /// What the client may still send on the connection.
    window: i64,
    initial_window: i64,
    header_table_size: Option<u32>,
    upload: Upload,
    /// Frames of our own, which go out between two of hyper's.
    pub(super) interjected: Vec<u8>,
}

#[derive(Default)]
struct Stream {
    /// What the client may still send, less the initial window.
    window: i64,
    has_request_ended: bool,
    has_response_ended: bool,
    is_tunnel: bool,
}

/// hyper does not say which stream a request came on. So after the head of a request that has a
/// body, input is held back until hyper has handed that request out.
#[derive(Clone, Copy)]
enum Upload {
    None,
    /// Its head is on its way to hyper.
    Begun(u32),
    /// hyper has asked for more input, so it has handled the head.
    Read(u32),
}

impl Streams {
    /// Starts after the client's preface.
    pub(super) fn new() -> Self {
        Self {
            received: Splitter::new(),
            sent: Splitter::new(),
            open: BTreeMap::new(),
            newest: 0,
            last_accepted: u32::MAX,
            window: DEFAULT_WINDOW,
            initial_window: DEFAULT_WINDOW,
            header_table_size: None,
            upload: Upload::None,
            interjected: Vec::new(),
        }
    }

    /// Follows bytes from the client, and returns how many of them hyper may have now.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() && !self.is_holding_input() {
            if let Some(frame) = self.received.advance(&mut rest) {
                self.note_received(&frame);
            }
        }
        bytes.len() - rest.len()
    }

    /// Follows hyper's bytes to the client.
    pub(super) fn send(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if let Some(frame) = self.sent.advance(&mut bytes) {
                self.note_sent(&frame);
            }
        }
    }

    fn note_received(&mut self, frame: &Frame) {
        let id = frame.stream;
        match frame.kind {
            Kind::Headers if id > self.newest && id <= self.last_accepted => {
                self.newest = id;
                self.open.insert(id, Stream::default());
                if !frame.ends_stream {
                    self.upload = Upload::Begun(id);
                }
            }
            Kind::Data => {
                self.window -= i64::from(frame.len);
                self.change(id, |stream| stream.window -= i64::from(frame.len));
            }
            Kind::Reset => _ = self.open.remove(&id),
            Kind::Settings => {
                let size = self.received.setting(HEADER_TABLE_SIZE);
                self.header_table_size = size.or(self.header_table_size);
            }
            _ => {}
        }
        if frame.ends_stream {
            self.change(id, |stream| stream.has_request_ended = true);
        }
    }

    fn note_sent(&mut self, frame: &Frame) {
        let (id, number) = (frame.stream, self.sent.first_number());
        match frame.kind {
            Kind::Reset => _ = self.open.remove(&id),
            Kind::WindowUpdate if id == 0 => self.window += i64::from(number),
            Kind::WindowUpdate => self.change(id, |stream| stream.window += i64::from(number)),
            Kind::Settings => {
                if let Some(size) = self.sent.setting(INITIAL_WINDOW_SIZE) {
                    self.initial_window = size.into();
                }
            }
            Kind::GoAway => {
                self.last_accepted = number;
                self.open.retain(|&id, _| id <= number);
            }
            _ if frame.ends_stream => self.change(id, |stream| stream.has_response_ended = true),
            _ => {}
        }
    }

    fn change(&mut self, id: u32, change: impl FnOnce(&mut Stream)) {
        let Some(stream) = self.open.get_mut(&id) else { return };
        change(stream);
        if stream.has_request_ended && stream.has_response_ended {
            self.open.remove(&id);
        }
    }

    fn is_holding_input(&self) -> bool {
        !matches!(self.upload, Upload::None)
    }

    /// Called as hyper asks for input. Returns whether it must go without for now.
    pub(super) fn refuses_read(&mut self) -> bool {
        if let Upload::Begun(id) = self.upload {
            self.upload = Upload::Read(id);
        }
        self.is_holding_input()
    }

    /// Called as hyper hands out a request that has a body. Gives its stream.
    pub(super) fn take_upload(&mut self) -> Option<u32> {
        match std::mem::replace(&mut self.upload, Upload::None) {
            Upload::None => None,
            Upload::Begun(id) | Upload::Read(id) => Some(id),
        }
    }

    /// Called after each poll of hyper. Returns whether input was held back for a request that hyper
    /// has rejected, so that it needs another poll.
    pub(super) fn forget_rejected_upload(&mut self) -> bool {
        matches!(self.upload, Upload::Read(_)) && self.take_upload().is_some()
    }

    /// Sends a 100 Continue, which hyper does only in HTTP/1.1.
    pub(super) fn invite_body(&mut self, id: u32) {
        self.interjected.extend(continue_frame(id, self.header_table_size));
    }

    /// How many more of hyper's bytes must go out before a frame of our own can, at the least.
    pub(super) fn output_before_gap(&self) -> usize {
        self.sent.left_before_gap()
    }

    pub(super) fn note_tunnel(&mut self, id: u32) {
        self.change(id, |stream| stream.is_tunnel = true);
    }

    pub(super) fn has_tunnel(&self) -> bool {
        self.open.values().any(|stream| stream.is_tunnel)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether a request is unfinished, although flow control lets the client send more of it.
    pub(super) fn awaits_body(&self, id: u32) -> bool {
        self.open.get(&id).is_some_and(|stream| {
            !stream.has_request_ended && self.window > 0 && self.initial_window + stream.window > 0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        let len = (payload.len() as u32).to_be_bytes();
        [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    }

    #[test]
    fn a_body_is_awaited_while_its_stream_is_open_and_its_windows_are_too() {
        let receive: fn(&mut Streams, &[u8]) = |streams, bytes| {
            assert_eq!(streams.receive(bytes), bytes.len());
            streams.take_upload();
        };
        let send: fn(&mut Streams, &[u8]) = Streams::send;
        let steps = [
            (send, frame(4, 0, 0, &[0, 3, 0, 0, 0, 9, 0, 4, 0, 0, 1, 0]), 0),
            (receive, frame(1, 5, 1, b"head"), 0),
            (receive, frame(1, 4, 3, b"head"), 1),
            (receive, frame(1, 4, 5, b"head"), 2),
            (receive, frame(0, 0, 3, &[7; 256]), 1),
            (send, frame(8, 0, 3, &70_000u32.to_be_bytes()), 2),
            (receive, frame(0, 0, 3, &[7; 65_535 - 256]), 0),
            (send, frame(8, 0, 0, &9u32.to_be_bytes()), 2),
            (receive, frame(1, 1, 3, b"trail"), 2),
            (receive, frame(9, 4, 3, b"ers"), 1),
            (receive, frame(0, 1, 5, b""), 0),
            (receive, frame(1, 4, 7, b"head"), 1),
            (send, frame(3, 0, 7, &[0; 4]), 0),
        ];
        let awaited = |streams: &Streams| (1..8).filter(|&id| streams.awaits_body(id)).count();
        for piece_len in [1, 2, 9, 10, 200, usize::MAX] {
            let (mut streams, mut before) = (Streams::new(), 0);
            for (pass, frame, after) in &steps {
                for piece in frame.chunks(piece_len) {
                    assert_eq!(awaited(&streams), before);
                    pass(&mut streams, piece);
                }
                before = *after;
                assert_eq!(awaited(&streams), before);
            }
        }
    }
}
