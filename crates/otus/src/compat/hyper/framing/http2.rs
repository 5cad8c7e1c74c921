//! The HTTP/2 requests that are unfinished, and whether flow control lets them go on (RFC 9113).

use std::collections::BTreeMap;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

const HEADER_LEN: usize = 9;
const SETTING_LEN: usize = 6;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const DEFAULT_WINDOW: i64 = 65_535;

/// Enough of a payload for every setting that the server sends.
const MOST_KEPT: usize = 16 * SETTING_LEN;
/// Streams that are opened after a GOAWAY get no answer, so nothing else would bound their number.
const MOST_STREAMS: usize = 4096;

pub(in crate::compat::hyper) struct Http2 {
    preface_left: usize,
    received: Splitter,
    sent: Splitter,
    windows: Windows,
}

/// What the client may still send.
struct Windows {
    connection: i64,
    initial: i64,
    /// For each unfinished request, its window less the initial one.
    streams: BTreeMap<u32, i64>,
    last_stream: u32,
    /// Whether the block of headers that is arriving ends its stream.
    headers_end_stream: bool,
}

impl Http2 {
    /// Starts after the client's preface.
    pub(super) fn new() -> Self {
        Self::before(0)
    }

    /// Starts with `preface_left` bytes of the preface still to come.
    pub(super) fn before(preface_left: usize) -> Self {
        let windows = Windows {
            connection: DEFAULT_WINDOW,
            initial: DEFAULT_WINDOW,
            streams: BTreeMap::new(),
            last_stream: 0,
            headers_end_stream: false,
        };
        Self { preface_left, received: Splitter::new(), sent: Splitter::new(), windows }
    }

    pub(super) fn receive(&mut self, bytes: &[u8]) {
        let (preface, frames) = bytes.split_at(self.preface_left.min(bytes.len()));
        self.preface_left -= preface.len();
        self.received.split(frames, |frame| self.windows.receive(frame));
    }

    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.sent.split(bytes, |frame| self.windows.send(frame));
    }

    /// How many requests are unfinished, although the client is free to send more of them.
    pub(super) fn awaited_bodies(&self) -> usize {
        let Windows { connection, initial, streams, .. } = &self.windows;
        streams.values().filter(|&change| *connection > 0 && initial + change > 0).count()
    }
}

impl Windows {
    fn receive(&mut self, frame: Frame<'_>) {
        let mut ends_stream = frame.flags & END_STREAM != 0;
        match frame.kind {
            DATA => self.widen(frame.stream, -(frame.len as i64), true),
            HEADERS | CONTINUATION => {
                if frame.kind == HEADERS {
                    self.headers_end_stream = ends_stream;
                }
                ends_stream = self.headers_end_stream && frame.flags & END_HEADERS != 0;
                if frame.stream > self.last_stream && self.streams.len() < MOST_STREAMS {
                    self.last_stream = frame.stream;
                    self.streams.insert(frame.stream, 0);
                }
            }
            other => ends_stream = other == RST_STREAM,
        }
        if ends_stream {
            self.streams.remove(&frame.stream);
        }
    }

    fn send(&mut self, frame: Frame<'_>) {
        match frame.kind {
            RST_STREAM => _ = self.streams.remove(&frame.stream),
            WINDOW_UPDATE => {
                self.widen(frame.stream, number(frame.payload).into(), frame.stream == 0);
            }
            SETTINGS => {
                let mut settings = frame.payload.chunks_exact(SETTING_LEN);
                if let Some(size) = settings.find_map(|it| it.strip_prefix(&INITIAL_WINDOW_SIZE)) {
                    self.initial = number(size).into();
                }
            }
            _ => {}
        }
    }

    fn widen(&mut self, stream: u32, amount: i64, connection_too: bool) {
        self.streams.entry(stream).and_modify(|change| *change += amount);
        self.connection += if connection_too { amount } else { 0 };
    }
}

/// A frame that has passed in full.
struct Frame<'a> {
    len: usize,
    kind: u8,
    flags: u8,
    stream: u32,
    /// At most `MOST_KEPT` bytes.
    payload: &'a [u8],
}

/// Finds the frames in one direction's bytes.
struct Splitter {
    /// The start of the present frame.
    kept: [u8; HEADER_LEN + MOST_KEPT],
    /// How much of that frame has passed.
    passed: usize,
}

impl Splitter {
    fn new() -> Self {
        Self { kept: [0; _], passed: 0 }
    }

    fn split(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Frame<'_>)) {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(self.known_len() - self.passed));
            let room = self.kept.iter_mut().skip(self.passed);
            room.zip(piece).for_each(|(place, &byte)| *place = byte);
            self.passed += piece.len();
            bytes = rest;
            if self.passed == self.known_len() {
                let len = self.passed - HEADER_LEN;
                let (header, payload) = self.kept.split_at(HEADER_LEN);
                let (stream, payload) = (number(&header[5..]), &payload[..len.min(MOST_KEPT)]);
                visit(Frame { len, kind: header[3], flags: header[4], stream, payload });
                self.passed = 0;
            }
        }
    }

    /// The length of the present frame, or of its header until that has passed.
    fn known_len(&self) -> usize {
        HEADER_LEN + if self.passed < HEADER_LEN { 0 } else { number(&self.kept[..3]) as usize }
    }
}

/// Reads a big-endian number, without the reserved bit that one of four bytes has.
fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)) & u32::MAX >> 1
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
        let (receive, send): (fn(&mut Http2, &[u8]), _) = (Http2::receive, Http2::send as _);
        let steps = [
            (send, frame(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, 9, 0, 4, 0, 0, 1, 0]), 0),
            (receive, frame(HEADERS, END_STREAM | END_HEADERS, 1, b"head"), 0),
            (receive, frame(HEADERS, END_HEADERS, 3, b"head"), 1),
            (receive, frame(HEADERS, END_HEADERS, 5, b"head"), 2),
            (receive, frame(DATA, 0, 3, &[7; 256]), 1),
            (send, frame(WINDOW_UPDATE, 0, 3, &70_000u32.to_be_bytes()), 2),
            (receive, frame(DATA, 0, 3, &[7; 65_535 - 256]), 0),
            (send, frame(WINDOW_UPDATE, 0, 0, &9u32.to_be_bytes()), 2),
            (receive, frame(HEADERS, END_STREAM, 3, b"trail"), 2),
            (receive, frame(CONTINUATION, END_HEADERS, 3, b"ers"), 1),
            (receive, frame(DATA, END_STREAM, 5, b""), 0),
            (receive, frame(HEADERS, END_HEADERS, 7, b"head"), 1),
            (send, frame(RST_STREAM, 0, 7, &[0; 4]), 0),
        ];
        for piece_len in [1, 2, 9, 10, 200, usize::MAX] {
            let (mut http2, mut before) = (Http2::new(), 0);
            for (pass, frame, after) in &steps {
                for piece in frame.chunks(piece_len) {
                    assert_eq!(http2.awaited_bodies(), before);
                    pass(&mut http2, piece);
                }
                before = *after;
                assert_eq!(http2.awaited_bodies(), before);
            }
        }
    }
}
