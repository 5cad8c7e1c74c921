//! Appending frames to a write buffer, which holds only whole frames whatever goes wrong.

use super::header::{HEADER_LEN, Header};
use crate::cdr::{CdrError, encode_body};
use serde::Serialize;

/// Why a frame was not written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The value has no CDR form.
    #[error(transparent)]
    Cdr(#[from] CdrError),
    /// The body is too long.
    #[error("a body of {len} bytes is over the limit of {limit}")]
    TooLarge {
        /// The length of the body.
        len: usize,
        /// The limit in force.
        limit: u32,
    },
}

/// Appends a frame whose body is `value` as CDR, of at most `limit` bytes.
///
/// On an error, or a panic in `value`'s `Serialize`, `out` keeps just what it held before.
pub fn encode_frame<T: Serialize + ?Sized>(
    out: &mut Vec<u8>,
    header: Header,
    value: &T,
    limit: u32,
) -> Result<(), EncodeError> {
    let mut buffer = Rollback { keep: out.len(), out };
    buffer.out.extend_from_slice(&[0; HEADER_LEN]);
    encode_body(buffer.out, header.order, value)?;
    let frame = &mut buffer.out[buffer.keep..];
    check_limit(&frame[HEADER_LEN..], limit)?;
    header.seal(frame);
    buffer.keep = buffer.out.len();
    Ok(())
}

/// Appends a frame whose body is `body` as it stands, or nothing if that is over `limit` bytes.
#[inline]
pub fn encode_raw_frame(
    out: &mut Vec<u8>,
    header: Header,
    body: &[u8],
    limit: u32,
) -> Result<(), EncodeError> {
    check_limit(body, limit)?;
    let start = out.len();
    out.reserve(HEADER_LEN + body.len());
    out.extend_from_slice(&[0; HEADER_LEN]);
    out.extend_from_slice(body);
    header.seal(&mut out[start..]);
    Ok(())
}

#[inline]
fn check_limit(body: &[u8], limit: u32) -> Result<(), EncodeError> {
    if body.len() > limit as usize {
        return Err(EncodeError::TooLarge { len: body.len(), limit });
    }
    Ok(())
}

/// Cuts `out` back to `keep` bytes when dropped.
struct Rollback<'out> {
    out: &'out mut Vec<u8>,
    keep: usize,
}

impl Drop for Rollback<'_> {
    #[inline]
    fn drop(&mut self) {
        self.out.truncate(self.keep);
    }
}
