//! Where HTTP/2's frames begin and end (RFC 9113).

const HEADER_LEN: usize = 9;
const SETTING_LEN: usize = 6;
/// Enough of a payload for every setting that is defined.
const MOST_KEPT: usize = 16 * SETTING_LEN;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

const DEFAULT_HEADER_TABLE_SIZE: u32 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Data,
    /// A whole block of headers, with its continuations.
    Headers,
    Reset,
    Settings,
    GoAway,
    WindowUpdate,
    Other,
}

/// A frame that has passed in full.
pub(super) struct Frame {
    pub(super) kind: Kind,
    pub(super) stream: u32,
    pub(super) len: u32,
    pub(super) ends_stream: bool,
}

/// Finds the frames in one direction's bytes.
pub(super) struct Splitter {
    /// The start of the present frame, or of the one that has just passed.
    kept: [u8; HEADER_LEN + MOST_KEPT],
    /// How much of the present frame has passed.
    passed: usize,
    /// The flags of the first frame of a block of headers that is unfinished.
    block_flags: Option<u8>,
}

impl Splitter {
    pub(super) fn new() -> Self {
        Self { kept: [0; _], passed: 0, block_flags: None }
    }

    /// Takes bytes up to the end of the present frame's header or payload. Gives the frame if it ends.
    pub(super) fn advance(&mut self, bytes: &mut &[u8]) -> Option<Frame> {
        let (piece, rest) = bytes.split_at(bytes.len().min(self.known_len() - self.passed));
        if let Some(room) = self.kept.get_mut(self.passed..) {
            let count = room.len().min(piece.len());
            room[..count].copy_from_slice(&piece[..count]);
        }
        self.passed += piece.len();
        *bytes = rest;
        if self.passed < self.known_len() {
            return None;
        }
        self.passed = 0;
        let mut flags = self.kept[4];
        let kind = match self.kept[3] {
            0 => Kind::Data,
            HEADERS | CONTINUATION if flags & END_HEADERS == 0 => {
                self.block_flags.get_or_insert(flags);
                return None;
            }
            HEADERS | CONTINUATION => {
                flags = self.block_flags.take().unwrap_or(flags);
                Kind::Headers
            }
            3 => Kind::Reset,
            4 => Kind::Settings,
            7 => Kind::GoAway,
            8 => Kind::WindowUpdate,
            _ => Kind::Other,
        };
        let ends_stream = matches!(kind, Kind::Data | Kind::Headers) && flags & END_STREAM != 0;
        let (len, stream) = (number(&self.kept[..3]), number(&self.kept[5..HEADER_LEN]));
        Some(Frame { kind, stream, len, ends_stream })
    }

    /// The length of the present frame, or of its header until that has passed.
    fn known_len(&self) -> usize {
        HEADER_LEN + if self.passed < HEADER_LEN { 0 } else { number(&self.kept[..3]) as usize }
    }

    /// How many more bytes are known to come before another frame may. None may split a block of headers.
    pub(super) fn left_before_gap(&self) -> usize {
        let is_in_gap = self.passed == 0 && self.block_flags.is_none();
        if is_in_gap { 0 } else { self.known_len() - self.passed }
    }

    /// The number at the start of the frame that has just passed.
    pub(super) fn first_number(&self) -> u32 {
        number(&self.kept[HEADER_LEN..HEADER_LEN + 4])
    }

    /// A value in the frame of settings that has just passed.
    pub(super) fn setting(&self, id: u16) -> Option<u32> {
        let len = MOST_KEPT.min(number(&self.kept[..3]) as usize);
        let settings = self.kept[HEADER_LEN..][..len].chunks_exact(SETTING_LEN);
        settings.rev().find_map(|setting| setting.strip_prefix(&id.to_be_bytes())).map(number)
    }
}

/// Reads a big-endian number, without the reserved bit that one of four bytes has.
fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)) & u32::MAX >> 1
}

/// A 100 Continue that leaves hyper's table of headers as it is (RFC 7541). If the client has asked for
/// a smaller table, it expects the next block to confirm that, and this may be that block.
pub(super) fn continue_frame(stream: u32, header_table_size: Option<u32>) -> Vec<u8> {
    let mut block = match header_table_size {
        Some(size @ ..31) => vec![0x20 | size as u8],
        Some(size @ ..DEFAULT_HEADER_TABLE_SIZE) => {
            vec![0x3f, (size - 31) as u8 | 0x80, ((size - 31) >> 7) as u8]
        }
        _ => Vec::new(),
    };
    block.extend(b"\x08\x03100");
    [&[0, 0, block.len() as u8, HEADERS, END_HEADERS][..], &stream.to_be_bytes(), &block].concat()
}
