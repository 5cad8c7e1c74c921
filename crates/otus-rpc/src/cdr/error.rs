use super::MAX_DEPTH;
use std::fmt;

/// Why a value could not be written as CDR, or a body could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CdrError(
    // Boxed so that the result of reading each number fits in registers.
    Box<Located>,
);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Located {
    kind: CdrErrorKind,
    offset: Option<usize>,
}

/// The cause of a [`CdrError`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CdrErrorKind {
    /// A number, string or byte string runs this many bytes past the end of the body.
    #[error("the body is at least {0} bytes too short")]
    Truncated(usize),
    /// This many bytes follow the value.
    #[error("{0} bytes are left over after the value")]
    TrailingBytes(usize),
    /// The counts of sequences and maps reached this total, which the body cannot account for.
    #[error("{0} elements are too many for a body of this length")]
    TooManyElements(usize),
    /// Values nest past the limit.
    #[error("values nest more than {MAX_DEPTH} deep")]
    TooDeep,
    /// A length does not fit in 32 bits.
    #[error("a length of {0} does not fit in 32 bits")]
    TooLong(usize),
    /// A boolean, or the mark of an option, is neither 0 nor 1.
    #[error("a boolean must be 0 or 1, not {0}")]
    InvalidBool(u8),
    /// A character is a surrogate, or out of range.
    #[error("{0:#x} is not a Unicode scalar value")]
    InvalidChar(u32),
    /// The last byte of a string is not zero.
    #[error("a string does not end with a zero byte")]
    UnterminatedString,
    /// A string is not UTF-8.
    #[error("a string is not UTF-8")]
    InvalidUtf8,
    /// The type relies on this feature of serde, which needs names or types on the wire.
    #[error("CDR carries no names or types, so it cannot support {0}")]
    Unsupported(&'static str),
    /// The type's own `Serialize` or `Deserialize` refused, as for an unknown enum variant.
    #[error("{0}")]
    Custom(String),
}

impl CdrError {
    /// The cause.
    pub fn kind(&self) -> &CdrErrorKind {
        &self.0.kind
    }

    /// Records how far into the body reading had come.
    #[cold]
    pub(super) fn at(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset);
        self
    }
}

impl From<CdrErrorKind> for CdrError {
    #[cold]
    fn from(kind: CdrErrorKind) -> Self {
        Self(Box::new(Located { kind, offset: None }))
    }
}

impl fmt::Display for CdrError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.offset {
            Some(offset) => write!(f, "{} (after {offset} bytes of the body)", self.0.kind),
            None => self.0.kind.fmt(f),
        }
    }
}

impl std::error::Error for CdrError {}

impl serde::ser::Error for CdrError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        CdrErrorKind::Custom(message.to_string()).into()
    }
}

impl serde::de::Error for CdrError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(message)
    }
}
