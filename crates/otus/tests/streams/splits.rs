//! However the bytes are split, and whenever a read is dropped, the results are a plain slice's.

use std::io::{ErrorKind, Write};
use std::task::Poll;

use fastrand::Rng;
use otus::buf::BufResult;
use otus::io::ReadStreamExt;

use crate::mock::*;
use crate::support::*;

#[derive(Debug)]
enum Ask {
    Exact(usize),
    AtLeast(usize),
    UpTo(usize),
    ToEnd(usize),
    Until(Vec<u8>, usize),
}

/// From two letters, so that delimiters overlap themselves and often nearly match.
fn letters(random: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).map(|_| random.u8(b'a'..=b'b')).collect()
}

fn split<'a>(random: &mut Rng, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
    let most = random.usize(1..40);
    let next = || bytes.split_off(..random.usize(1..=most).min(bytes.len()));
    std::iter::from_fn(next).take_while(|piece| !piece.is_empty()).collect()
}

impl Ask {
    fn random(random: &mut Rng) -> Self {
        let count = random.usize(0..30);
        match random.usize(0..10) {
            0 => Self::Exact(count),
            1 => Self::AtLeast(count),
            2 => Self::UpTo(count),
            3 => Self::ToEnd(count),
            length => Self::Until(letters(random, length - 3), count * 3),
        }
    }

    /// Compares `result` with what the read should take from `rest`, and takes that.
    fn check(&self, rest: &mut &[u8], result: BufResult<usize, Vec<u8>>, seed: u64) {
        let (count, kind, buffer) = match result {
            Ok((count, buffer)) => (count, None, buffer),
            Err(error) => (error.transferred(), Some(error.kind()), error.into_buffer()),
        };
        let early_end = (rest.len(), Some(ErrorKind::UnexpectedEof));
        let expected = match *self {
            Self::Exact(least) | Self::AtLeast(least) if least > rest.len() => early_end,
            Self::Exact(count) => (count, None),
            Self::AtLeast(least) => (count.max(least), None),
            Self::ToEnd(limit) if limit < rest.len() => (limit, Some(ErrorKind::FileTooLarge)),
            Self::UpTo(limit) | Self::ToEnd(limit) => (limit.min(rest.len()), None),
            Self::Until(ref delimiter, limit) => {
                match (0..=limit.min(rest.len())).find(|&end| rest[..end].ends_with(delimiter)) {
                    Some(end) => (end, None),
                    None if limit <= rest.len() => (0, Some(ErrorKind::NotFound)),
                    None => early_end,
                }
            }
        };
        assert_eq!((count, kind), expected, "{self:?} with seed {seed}");
        assert_eq!(buffer, [b">", rest.split_off(..count).unwrap()].concat(), "seed {seed}");
    }
}

/// A macro, so that each kind of stream uses its own methods.
macro_rules! perform {
    ($ask:expr, $stream:expr, $run:expr) => {{
        let buffer = b">".to_vec();
        match $ask {
            Ask::Exact(count) => $run(&mut $stream.read_exact(buffer, count)),
            Ask::AtLeast(count) => $run(&mut $stream.read_at_least(buffer, count)),
            Ask::UpTo(limit) => $run(&mut $stream.read_up_to(buffer, limit)),
            Ask::ToEnd(limit) => $run(&mut $stream.read_to_end(buffer, limit)),
            Ask::Until(ref delimiter, limit) => {
                $run(&mut $stream.read_until(buffer, &delimiter[..], limit))
            }
        }
    }};
}

type Read<'a> = &'a mut (dyn Future<Output = BufResult<usize, Vec<u8>>> + Unpin);

fn try_once(mut read: Read<'_>) -> Poll<BufResult<usize, Vec<u8>>> {
    poll_once(&mut read)
}

#[test]
fn on_a_stream_of_the_users() {
    for seed in 0..1000 {
        let random = &mut Rng::with_seed(seed);
        let bytes = letters(random, 200);
        let pieces = split(random, &bytes).into_iter().map(piece);
        let pause = |step| [Some(step), random.bool().then_some(Step::Pause)];
        let (stream, mut rest) = (Script::new(pieces.flat_map(pause).flatten()), &bytes[..]);
        while !rest.is_empty() {
            let ask = Ask::random(random);
            if random.bool() {
                ask.check(&mut rest, perform!(ask, stream, finish), seed);
            } else if let Poll::Ready(result) = perform!(ask, stream, try_once) {
                ask.check(&mut rest, result, seed);
            }
            assert_eq!(stream.rest(), rest, "seed {seed}");
        }
    }
}

#[test]
fn on_a_socket() {
    on_every_context(|ctx| {
        for seed in 0..30 {
            let random = &mut Rng::with_seed(seed);
            let bytes = letters(random, 150);
            let pieces = split(random, &bytes);
            let ((stream, mut peer), mut rest) = (with_peer(&ctx), &bytes[..]);
            let wait = |read: Read<'_>| ctx.block_on(read);
            thread::scope(|threads| {
                threads.spawn(move || {
                    for piece in pieces {
                        peer.write_all(piece).unwrap();
                        thread::yield_now();
                    }
                });
                while !rest.is_empty() {
                    let ask = Ask::random(random);
                    if random.bool() {
                        ask.check(&mut rest, perform!(ask, stream, wait), seed);
                    } else if let Poll::Ready(result) = perform!(ask, stream, try_once) {
                        ask.check(&mut rest, result, seed);
                    }
                }
            });
        }
    });
}
