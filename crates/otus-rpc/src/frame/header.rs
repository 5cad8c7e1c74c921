//! The layout of the header, and the ways in which a frame can be wrong.

use super::PING;
use crate::cdr::ByteOrder;

/// The length of a header on the wire.
pub const HEADER_LEN: usize = 24;

const MAGIC: &[u8; 4] = b"OTUS";
const VERSION: u8 = 1;

const VERSION_AT: usize = 4;
const FLAGS_AT: usize = 5;
const MESSAGE_AT: usize = 6;
const CALL_AT: usize = 8;
const BODY_LEN_AT: usize = 12;
const BODY_CRC_AT: usize = 16;
const HEADER_CRC_AT: usize = 20;

const REPLY: u8 = 1;
const ERROR: u8 = 2;
const ERROR_REPLY: u8 = REPLY | ERROR;
const BIG_ENDIAN: u8 = 4;

/// The header of every control frame, and the length of its body, which no limit forbids.
pub(crate) const CONTROL_HEADER: Header =
    Header { kind: Kind::Call, order: ByteOrder::Little, message_id: PING, call_id: 0 };
pub(super) const CONTROL_LEN: u32 = 24;

/// The part that a frame plays in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It carries the arguments.
    Call,
    /// It carries the result.
    Reply,
    /// It says why there is no result.
    Error,
}

/// What the sender chooses in a header. The length and checksums follow from the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Call, reply or error reply.
    pub kind: Kind,
    /// The byte order of the body.
    pub order: ByteOrder,
    /// Which of the service's messages this is.
    pub message_id: u16,
    /// Pairs a reply with its call.
    pub call_id: u32,
}

/// A header as received, with what it promises about the body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Announced {
    pub(super) header: Header,
    pub(super) body_len: u32,
    pub(super) body_crc: u32,
}

/// Why a stream of frames cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The peer speaks another protocol, or the last frame was longer than it said.
    #[error("wrong magic: a frame must start with \"OTUS\"")]
    Magic,
    /// The peer speaks this other version.
    #[error("wrong version: the frame is version {0}, and only {VERSION} is supported")]
    Version(u8),
    /// These flags have an unknown bit, or mark an error that is not a reply.
    #[error("wrong flags: {0:#04x} is not a call, a reply or an error reply")]
    Flags(u8),
    /// The header is corrupt.
    #[error("wrong header CRC: the frame says {stated:#010x}, its bytes give {computed:#010x}")]
    HeaderCrc {
        /// The checksum in the header.
        stated: u32,
        /// The checksum of the bytes received.
        computed: u32,
    },
    /// The body is corrupt.
    #[error("wrong body CRC: the frame says {stated:#010x}, its bytes give {computed:#010x}")]
    BodyCrc {
        /// The checksum in the header.
        stated: u32,
        /// The checksum of the bytes received.
        computed: u32,
    },
    /// The header is sound, but announces too long a body.
    #[error("a body of {len} bytes is over the limit of {limit}")]
    TooLarge {
        /// The header, by which the sender can be told.
        header: Header,
        /// The length announced.
        len: u32,
        /// The limit in force.
        limit: u32,
    },
}

impl Header {
    /// The header of a call with a little-endian body.
    #[inline]
    pub fn call(message_id: u16, call_id: u32) -> Self {
        Self { kind: Kind::Call, order: ByteOrder::Little, message_id, call_id }
    }

    /// The header of the reply to this call: the same ids and byte order.
    #[inline]
    pub fn reply(self) -> Self {
        Self { kind: Kind::Reply, ..self }
    }

    /// Fills in the header of `frame`, whose body has been checked against a limit.
    #[inline]
    pub(super) fn seal(self, frame: &mut [u8]) {
        let (bytes, body) = frame.split_first_chunk_mut().expect("room was left for a header");
        let kind = match self.kind {
            Kind::Call => 0,
            Kind::Reply => REPLY,
            Kind::Error => ERROR_REPLY,
        };
        put(bytes, 0, *MAGIC);
        bytes[VERSION_AT] = VERSION;
        bytes[FLAGS_AT] = if self.order == ByteOrder::Big { kind | BIG_ENDIAN } else { kind };
        put(bytes, MESSAGE_AT, self.message_id.to_le_bytes());
        put(bytes, CALL_AT, self.call_id.to_le_bytes());
        put(bytes, BODY_LEN_AT, (body.len() as u32).to_le_bytes());
        put(bytes, BODY_CRC_AT, crc32fast::hash(body).to_le_bytes());
        let header_crc = crc32fast::hash(&bytes[..HEADER_CRC_AT]);
        put(bytes, HEADER_CRC_AT, header_crc.to_le_bytes());
    }
}

impl Announced {
    #[inline]
    pub(super) fn decode(bytes: &[u8; HEADER_LEN], limit: u32) -> Result<Self, FrameError> {
        check_protocol(bytes)?;
        let stated = u32::from_le_bytes(get(bytes, HEADER_CRC_AT));
        let computed = crc32fast::hash(&bytes[..HEADER_CRC_AT]);
        if stated != computed {
            return Err(FrameError::HeaderCrc { stated, computed });
        }
        let flags = bytes[FLAGS_AT];
        let header = Header {
            kind: match flags & !BIG_ENDIAN {
                0 => Kind::Call,
                REPLY => Kind::Reply,
                ERROR_REPLY => Kind::Error,
                _ => return Err(FrameError::Flags(flags)),
            },
            order: if flags & BIG_ENDIAN == 0 { ByteOrder::Little } else { ByteOrder::Big },
            message_id: u16::from_le_bytes(get(bytes, MESSAGE_AT)),
            call_id: u32::from_le_bytes(get(bytes, CALL_AT)),
        };
        let len = u32::from_le_bytes(get(bytes, BODY_LEN_AT));
        // A server from before control frames echoes them, so their replies are exempt too.
        if len > limit && (header.message_id, header.call_id, len) != (PING, 0, CONTROL_LEN) {
            return Err(FrameError::TooLarge { header, len, limit });
        }
        Ok(Self { header, body_len: len, body_crc: u32::from_le_bytes(get(bytes, BODY_CRC_AT)) })
    }
}

/// Checks as much of the magic and version as has arrived, so that a peer which speaks something
/// else is refused without a wait for bytes that it may never send.
#[inline]
pub(super) fn check_protocol(start: &[u8]) -> Result<(), FrameError> {
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return Err(FrameError::Magic);
    }
    match start.get(VERSION_AT) {
        None | Some(&VERSION) => Ok(()),
        Some(&other) => Err(FrameError::Version(other)),
    }
}

fn get<const N: usize>(header: &[u8; HEADER_LEN], at: usize) -> [u8; N] {
    std::array::from_fn(|i| header[at + i])
}

fn put<const N: usize>(header: &mut [u8; HEADER_LEN], at: usize, field: [u8; N]) {
    header[at..at + N].copy_from_slice(&field);
}
