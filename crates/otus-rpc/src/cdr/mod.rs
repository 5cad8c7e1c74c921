//! CORBA's Common Data Representation through serde, as ACE reads and writes it.
//!
//! Both directions apply the same limits, so a body that encodes is not refused by its reader.

mod de;
mod error;
mod ser;

pub(crate) use de::Reader;
pub use de::decode_body;
pub use error::{CdrError, CdrErrorKind};
pub use ser::encode_body;

/// How deep the values in a body may nest.
pub const MAX_DEPTH: u32 = 128;

/// By how much the counts of all a body's sequences and maps together may exceed its length.
///
/// An element that is written at all has a byte to itself, so only elements such as `()` draw on
/// this. One total for the body, not a bound per count, keeps nested counts from multiplying.
pub const SPARE_ELEMENTS: usize = 1024;

/// No value is aligned more strictly than this, whatever its size.
const MAX_ALIGN: usize = 8;

/// The order of the bytes of each number in a body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant byte first.
    #[default]
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// Converts between little-endian and this order, in either direction.
    #[inline]
    fn arrange<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

/// The bytes to skip at `offset` before a number of `size` bytes.
#[inline]
fn padding(offset: usize, size: usize) -> usize {
    offset.wrapping_neg() % size.min(MAX_ALIGN)
}

/// The levels of nesting that are open.
#[derive(Default)]
struct Depth(u32);

impl Depth {
    #[inline]
    fn enter(&mut self) -> Result<(), CdrError> {
        if self.0 == MAX_DEPTH {
            return Err(CdrErrorKind::TooDeep.into());
        }
        self.0 += 1;
        Ok(())
    }

    #[inline]
    fn leave(&mut self) {
        self.0 -= 1;
    }
}
