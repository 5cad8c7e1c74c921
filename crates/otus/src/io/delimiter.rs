//! Finding the end of a message in bytes that come in pieces, each shown once.

use std::io;

use smallvec::SmallVec;

/// What ends a message, for `read_until` and a [`Reader`](super::Reader): a byte, a string of bytes or text, or a matcher. This trait is sealed.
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
        fn into_pattern(self) -> super::Pattern;
    }
}

type Matcher = Box<dyn FnMut(&[u8]) -> Option<usize> + Send>;

// Public only so that the sealed trait can name it.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Pattern(Method);

/// It is made and moved for each read. Any part that is shorter than a word makes that move slow, so
/// a byte is kept as eight copies.
#[repr(u64)]
enum Method {
    Byte([u8; 8]),
    Literal(SmallVec<[u8; 16]>),
    Matcher(Matcher),
}

impl Pattern {
    #[inline]
    pub(super) fn new(delimiter: impl Delimiter) -> Self {
        delimiter.into_pattern()
    }

    pub(super) fn check(&self) -> io::Result<()> {
        match &self.0 {
            Method::Literal(bytes) if bytes.is_empty() => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "the delimiter is empty"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn is_on_heap(&self) -> bool {
        match &self.0 {
            Method::Byte(_) => false,
            Method::Literal(bytes) => bytes.spilled(),
            Method::Matcher(_) => true,
        }
    }

    pub(super) fn literal(&self) -> Option<&[u8]> {
        match &self.0 {
            Method::Byte(copies) => Some(&copies[..1]),
            Method::Literal(bytes) => Some(bytes),
            Method::Matcher(_) => None,
        }
    }

    /// Where a message that starts with `piece` ends, if a glance finds that: one that runs no
    /// user's code, and tries only a few places.
    #[inline(always)]
    pub(super) fn find_at_once(&self, piece: &[u8]) -> Option<usize> {
        match &self.0 {
            Method::Byte([byte, ..]) => Some(find_byte(*byte, piece)? + 1),
            Method::Literal(bytes) => glance_for(bytes, piece),
            Method::Matcher(_) => None,
        }
    }

    /// Where in `piece` the message ends, if it does. Each piece goes with the same `search`.
    pub(super) fn scan(&mut self, search: &mut Search, piece: &[u8]) -> Option<io::Result<usize>> {
        let end = match &mut self.0 {
            _ if piece.is_empty() => None,
            Method::Byte([byte, ..]) => memchr::memchr(*byte, piece).map(|place| place + 1),
            Method::Literal(bytes) => search.scan(bytes, piece),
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

fn glance_for(literal: &[u8], piece: &[u8]) -> Option<usize> {
    const MOST_TRIED: usize = 8;
    let ends = memchr::memchr_iter(*literal.last()?, piece).map(|place| place + 1);
    ends.take(MOST_TRIED).find(|&end| piece[..end].ends_with(literal))
}

/// `memchr` goes through two calls to reach the widest instructions that the processor has. For a
/// line of usual length, that takes longer than a search with those that all have.
#[inline(always)]
fn find_byte(byte: u8, piece: &[u8]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if let Some(searcher) = memchr::arch::x86_64::sse2::memchr::One::new(byte) {
        return searcher.find(piece);
    }
    memchr::memchr(byte, piece)
}

pub(super) fn not_found(limit: usize) -> io::Error {
    let message = format!("no delimiter came within the limit of {limit} bytes");
    io::Error::new(io::ErrorKind::NotFound, message)
}

/// A search for a literal by Knuth-Morris-Pratt, which never looks back at the input.
#[derive(Default)]
pub(super) struct Search {
    /// For each prefix of the literal, the length of the longest shorter one that it ends with.
    borders: SmallVec<[usize; 4]>,
    matched: usize,
}

impl Search {
    fn step(&mut self, literal: &[u8], byte: u8) {
        while self.matched > 0 && literal[self.matched] != byte {
            self.matched = self.borders[self.matched - 1];
        }
        self.matched += usize::from(literal[self.matched] == byte);
    }

    fn scan(&mut self, literal: &[u8], piece: &[u8]) -> Option<usize> {
        if self.borders.is_empty() {
            self.borders.push(0);
            for &byte in &literal[1..] {
                self.step(literal, byte);
                self.borders.push(self.matched);
            }
            self.matched = 0;
        }
        let mut seen = 0;
        while seen < piece.len() {
            seen +=
                if self.matched == 0 { memchr::memchr(literal[0], &piece[seen..])? + 1 } else { 1 };
            self.step(literal, piece[seen - 1]);
            if self.matched == literal.len() {
                return Some(seen);
            }
        }
        None
    }
}

impl<F: FnMut(&[u8]) -> Option<usize> + Send + 'static> Delimiter for F {}

impl<F: FnMut(&[u8]) -> Option<usize> + Send + 'static> sealed::Sealed for F {
    fn into_pattern(self) -> Pattern {
        Pattern(Method::Matcher(Box::new(self)))
    }
}

macro_rules! literal {
    ($([$($generics:tt)*])? for $type:ty, $this:ident => $bytes:expr) => {
        impl$(<$($generics)*>)? Delimiter for $type {}

        impl$(<$($generics)*>)? sealed::Sealed for $type {
            #[inline]
            fn into_pattern(self) -> Pattern {
                let $this = self;
                Pattern(Method::Literal(SmallVec::from_slice($bytes)))
            }
        }
    };
}

impl Delimiter for u8 {}

impl sealed::Sealed for u8 {
    #[inline]
    fn into_pattern(self) -> Pattern {
        Pattern(Method::Byte([self; 8]))
    }
}

literal!(for char, letter => letter.encode_utf8(&mut [0; 4]).as_bytes());
literal!(for &str, text => text.as_bytes());
literal!(for &[u8], bytes => bytes);
literal!([const N: usize] for &[u8; N], bytes => bytes);
