//! The other end of a stream. It makes blocking calls, and so shares no code with what it checks.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use crate::support::{FOREVER, MS, thread};

/// A slow reader takes its bytes in this many pieces, and twice the linger for them all.
const PIECES: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    Fast,
    Slow,
    /// It takes nothing until the writer's program has ended.
    Stalled,
    /// It leaves with bytes unread.
    Gone,
    /// It sends bytes that the writer never reads, up to the very end.
    Late,
}

pub(crate) trait Peer: Read + Write + Send {}

impl<T: Read + Write + Send> Peer for T {}

/// The peer of a stream that goes one way.
pub(crate) struct OneWay<R>(pub(crate) R);

impl<R: Read> Read for OneWay<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R> Write for OneWay<R> {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Received {
    pub(crate) bytes: Vec<u8>,
    /// What it saw instead of a clean end.
    pub(crate) error: Option<ErrorKind>,
}

impl Reader {
    pub(crate) const ALL: [Self; 5] =
        [Self::Slow, Self::Stalled, Self::Late, Self::Fast, Self::Gone];

    /// Where the linger should play no part it is endless, so that a wait for it shows as a hang.
    pub(crate) fn linger(self) -> Duration {
        match self {
            Self::Slow => 1500 * MS,
            Self::Stalled => 200 * MS,
            Self::Fast | Self::Gone | Self::Late => FOREVER,
        }
    }

    /// Reads a stream that has accepted `total` bytes, and closes it.
    pub(crate) fn read(self, mut peer: Box<dyn Peer>, total: usize) -> Received {
        let mut received = Received::default();
        let piece = total.div_ceil(PIECES as usize) as u64;
        if self == Self::Gone {
            return received;
        }
        loop {
            if self == Self::Slow {
                thread::sleep(2 * self.linger() / PIECES);
            } else if self == Self::Late {
                thread::sleep(MS);
                // The system reports a reset once, and this may be the call that gets it.
                let sent = peer.write_all(b"!").and_then(|()| peer.flush());
                received.error = received.error.or(sent.err().map(|error| error.kind()));
            }
            match peer.as_mut().take(piece).read_to_end(&mut received.bytes) {
                Ok(count) if count as u64 == piece => {}
                Ok(_) => break,
                Err(error) => return Received { error: Some(error.kind()), ..received },
            }
        }
        received
    }
}
