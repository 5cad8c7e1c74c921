//! One Modbus TCP client, whose requests are answered in turn.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use otus::group::{self, Winner};
use otus::io::{ReadStream, ReadStreamExt};
use otus::net::TcpStream;
use otus::server::Connection;
use otus::{FutureExt, Priority, sync};

use super::line::Routes;

/// How long a client may take over one request, once it has begun, or over its answer.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn serve(
    stream: TcpStream,
    connection: Connection<SocketAddr>,
    priority: Priority,
    routes: Arc<Routes>,
    journal: sync::Sender<String>,
) -> io::Result<()> {
    while let Winner::Second(read) = group::race((connection.draining(), stream.recv())).await {
        let Some(start) = read? else { break };
        stream.unread(start);
        let (mut header, request) = read_request(&stream).cancel_after(PATIENCE).await?;
        let (unit, _busy) = (header[6], connection.busy());
        let entry = format!("{} asks unit {unit}: {request:02x?}\n", connection.peer());
        let answer = routes.ask(unit, request, priority);
        // A helper that has fallen behind loses entries, and holds up no request.
        _ = journal.try_send(entry);
        let answer = answer.await?;
        header[4..6].copy_from_slice(&(answer.len() as u16 + 1).to_be_bytes());
        stream.write_all([header, answer].concat()).cancel_after(PATIENCE).await?;
    }
    Ok(())
}

/// The header has a transaction's number, a protocol's number, a length, and the unit.
async fn read_request(stream: &impl ReadStream) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let (_, header) = stream.read_exact(Vec::new(), 7).await?;
    let [_, _, 0, 0, 0, len @ 2..=254, _] = header[..] else {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "this is not Modbus TCP"));
    };
    Ok((header, stream.read_exact(Vec::new(), usize::from(len) - 1).await?.1))
}
