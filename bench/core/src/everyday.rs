//! What the everyday servers agree on. Each is run as `echo PORT 1 VARIANT 0`.

use std::net::SocketAddr;

/// A pipelined frame, and a message to be fanned out, is a header and then a body.
pub const HEADER: usize = 4;
pub const FRAME: usize = 64;
/// A log record.
pub const RECORD: [u8; 100] = [b'x'; 100];

/// Where a proxy sends its connections.
pub fn upstream() -> SocketAddr {
    ([127, 0, 0, 1], std::env::var("UPSTREAM_PORT").unwrap().parse().unwrap()).into()
}

/// The number in a line of Redis's protocol, such as `*3\r\n` or `$5\r\n`.
pub fn count_in(line: &[u8]) -> usize {
    str::from_utf8(&line[1..]).unwrap().trim_end().parse().unwrap()
}

/// The keys and values of a server that knows Redis's `GET` and `SET`.
#[derive(Default)]
pub struct Table(std::sync::Mutex<std::collections::HashMap<Vec<u8>, Vec<u8>>>);

impl Table {
    /// Puts the answer to a command in `reply`. Each word still has its line end.
    pub fn answer(&self, words: &[Vec<u8>], reply: &mut Vec<u8>) {
        use std::io::Write;

        reply.clear();
        let mut table = self.0.lock().unwrap();
        match words {
            [verb, key] if verb == b"GET\r\n" => match table.get(key) {
                Some(value) => {
                    write!(reply, "${}\r\n", value.len() - 2).unwrap();
                    reply.extend(value);
                }
                None => reply.extend(b"$-1\r\n"),
            },
            [verb, key, value] if verb == b"SET\r\n" => {
                table.insert(key.clone(), value.clone());
                reply.extend(b"+OK\r\n");
            }
            _ => reply.extend(b"-ERR unknown command\r\n"),
        }
    }
}
