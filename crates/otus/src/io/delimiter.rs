//! Finding the end of a message in bytes that come in pieces, each shown once.

use std::io::{self, BufRead};

use smallvec::{SmallVec, smallvec};

/// What ends a `read_until`: a byte, a string of bytes or text, or a matcher. This trait is sealed.
///
/// A matcher is a `FnMut(&[u8]) -> Option<usize>`. It is shown each byte once, in order, in pieces
/// of any size, and keeps what state it needs. When the message ends in a piece, it answers with
/// the number of that piece's bytes that belong to the message.
///
/// ```
/// # use otus::io::{ReadStream, ReadStreamExt};
/// # async fn word(stream: impl ReadStream) -> std::io::Result<Vec<u8>> {
/// let space = |piece: &[u8]| Some(piece.iter().position(u8::is_ascii_whitespace)? + 1);
/// let (_count, word) = stream.read_until(Vec::new(), space, 100).await?;
/// # Ok(word) }
/// ```
///
/// An empty delimiter, or an answer beyond the piece, fails the read with
/// [`InvalidInput`](io::ErrorKind::InvalidInput).
pub trait Delimiter: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        fn into_scanner(self) -> super::Scanner;
    }
}

type Matcher = Box<dyn FnMut(&[u8]) -> Option<usize> + Send>;

// Public only so that the sealed trait can name it.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Scanner(Method);

enum Method {
    Literal(Literal),
    Matcher(Matcher),
}

impl Scanner {
    pub(super) fn new(delimiter: impl Delimiter) -> Self {
        delimiter.into_scanner()
    }

    pub(super) fn check(&self) -> io::Result<()> {
        match &self.0 {
            Method::Literal(literal) if literal.bytes.is_empty() => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "the delimiter is empty"))
            }
            _ => Ok(()),
        }
    }

    /// Where in `piece` a message that starts there ends, if that can be found without running the
    /// user's code. The scanner must not have been shown anything, and stays that way.
    #[inline]
    pub(super) fn find_literal(&mut self, piece: &[u8]) -> Option<usize> {
        let Method::Literal(literal) = &mut self.0 else { return None };
        let end = literal.scan(piece);
        literal.matched = 0;
        end
    }

    /// Where in `piece` the message ends, if it does.
    pub(super) fn scan(&mut self, piece: &[u8]) -> Option<io::Result<usize>> {
        let end = match &mut self.0 {
            Method::Literal(literal) => literal.scan(piece),
            Method::Matcher(matcher) => matcher(piece),
        }?;
        Some(if end <= piece.len() {
            Ok(end)
        } else {
            let message = format!("the matcher answered {end} for {} bytes", piece.len());
            Err(io::Error::new(io::ErrorKind::InvalidInput, message))
        })
    }
}

/// Knuth-Morris-Pratt, which never looks back at the input.
struct Literal {
    bytes: SmallVec<[u8; 8]>,
    /// For each prefix, the length of the longest shorter one that it ends with.
    borders: SmallVec<[usize; 4]>,
    matched: usize,
}

impl Literal {
    fn new(bytes: &[u8]) -> Self {
        let mut this = Self { bytes: bytes.into(), borders: smallvec![0], matched: 0 };
        for &byte in bytes.iter().skip(1) {
            this.step(byte);
            this.borders.push(this.matched);
        }
        Self { matched: 0, ..this }
    }

    fn step(&mut self, byte: u8) {
        while self.matched > 0 && self.bytes[self.matched] != byte {
            self.matched = self.borders[self.matched - 1];
        }
        self.matched += usize::from(self.bytes[self.matched] == byte);
    }

    fn scan(&mut self, piece: &[u8]) -> Option<usize> {
        let mut seen = 0;
        while seen < piece.len() {
            // `skip_until` is the standard library's `memchr`.
            seen += match self.matched {
                0 => (&piece[seen..]).skip_until(self.bytes[0]).ok()?,
                _ => 1,
            };
            self.step(piece[seen - 1]);
            if self.matched == self.bytes.len() {
                return Some(seen);
            }
        }
        None
    }
}

impl<F: FnMut(&[u8]) -> Option<usize> + Send + 'static> Delimiter for F {}

impl<F: FnMut(&[u8]) -> Option<usize> + Send + 'static> sealed::Sealed for F {
    fn into_scanner(self) -> Scanner {
        Scanner(Method::Matcher(Box::new(self)))
    }
}

macro_rules! literal {
    ($([$($generics:tt)*])? for $type:ty, $this:ident => $bytes:expr) => {
        impl$(<$($generics)*>)? Delimiter for $type {}

        impl$(<$($generics)*>)? sealed::Sealed for $type {
            fn into_scanner(self) -> Scanner {
                let $this = self;
                Scanner(Method::Literal(Literal::new($bytes)))
            }
        }
    };
}

literal!(for u8, byte => &[byte]);
literal!(for char, letter => letter.encode_utf8(&mut [0; 4]).as_bytes());
literal!(for &str, text => text.as_bytes());
literal!(for &[u8], bytes => bytes);
literal!([const N: usize] for &[u8; N], bytes => bytes);
