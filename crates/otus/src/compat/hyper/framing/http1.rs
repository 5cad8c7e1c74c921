//! The place in a series of HTTP/1.1 requests.

pub(in crate::compat::hyper) struct Http1 {
    part: Part,
    /// Whether the present line has had nothing but a carriage return.
    is_line_blank: bool,
}

#[derive(Clone, Copy)]
enum Part {
    Head,
    /// The bytes that are left of a body whose length is known.
    Body(u64),
    /// The digits so far of a chunk's size.
    ChunkSize(u64),
    /// The rest of the line that gave this size.
    ChunkExtension(u64),
    /// The bytes that are left of a chunk and of the line end after it.
    Chunk(u64),
    Trailers,
}

impl Http1 {
    pub(super) fn new() -> Self {
        Self { part: Part::Head, is_line_blank: true }
    }

    /// Returns how many bytes it has followed. It stops after a head, since what comes next depends
    /// on what hyper makes of that.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while let Some(&byte) = rest.first() {
            let mut count = 1;
            self.part = match self.part {
                Part::Head => match self.through_blank_line(rest) {
                    Some(count) => return bytes.len() - rest.len() + count,
                    None => break,
                },
                Part::Trailers => {
                    let Some(len) = self.through_blank_line(rest) else { break };
                    count = len;
                    Part::Head
                }
                Part::Body(left) | Part::Chunk(left) => {
                    count = left.min(rest.len() as u64) as usize;
                    match (self.part, left - count as u64) {
                        (Part::Body(_), 0) => Part::Head,
                        (Part::Body(_), left) => Part::Body(left),
                        (_, 0) => Part::ChunkSize(0),
                        (_, left) => Part::Chunk(left),
                    }
                }
                Part::ChunkSize(0) | Part::ChunkExtension(0) if byte == b'\n' => Part::Trailers,
                Part::ChunkSize(size) | Part::ChunkExtension(size) if byte == b'\n' => {
                    Part::Chunk(size.saturating_add(2))
                }
                Part::ChunkSize(size) => match char::from(byte).to_digit(16) {
                    Some(digit) => Part::ChunkSize(size.saturating_mul(16) | u64::from(digit)),
                    None => Part::ChunkExtension(size),
                },
                extension @ Part::ChunkExtension(_) => extension,
            };
            rest = &rest[count..];
        }
        bytes.len()
    }

    /// The count of bytes up to the end of the next blank line, if there is one.
    fn through_blank_line(&mut self, bytes: &[u8]) -> Option<usize> {
        let ends_blank_line = |&byte: &u8| {
            let was_blank = self.is_line_blank;
            self.is_line_blank = byte == b'\n' || was_blank && byte == b'\r';
            was_blank && byte == b'\n'
        };
        bytes.iter().position(ends_blank_line).map(|position| position + 1)
    }

    /// A body of no known length is chunked.
    pub(super) fn begin_body(&mut self, len: Option<u64>) {
        self.part = match len {
            Some(0) => Part::Head,
            Some(len) => Part::Body(len),
            None => Part::ChunkSize(0),
        };
    }

    pub(super) fn is_in_body(&self) -> bool {
        !matches!(self.part, Part::Head)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_ends_with_its_last_byte_however_it_is_split() {
        let head = b"POST / HTTP/1.1\r\nHost: x\r\n\r\n";
        let bodies: [(Option<u64>, &[u8]); 4] = [
            (Some(6), b"\r\n\r\n\r\n"),
            (None, b"0\r\n\r\n"),
            (None, b"05;a=\"b\"\r\n0\r\n\r\n\r\n1A \r\nabcdefghijklmnopqrstuvwxyz\r\n000\r\n\r\n"),
            (None, b"1\r\nx\r\n0;last\r\nSum: 1\r\n\r\n"),
        ];
        for piece_len in 1..=64 {
            let mut http1 = Http1::new();
            for (len, body) in bodies {
                assert_eq!(http1.receive(&[head, body].concat()), head.len());
                http1.begin_body(len);
                for piece in body.chunks(piece_len) {
                    assert!(http1.is_in_body());
                    assert_eq!(http1.receive(piece), piece.len());
                }
                assert!(!http1.is_in_body());
            }
        }
    }
}
