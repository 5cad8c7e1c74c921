//! A chat room whose members are guarded by a strand, on a pool of threads. Everyone hears the lines
//! in one order.
//!
//! Given an address, it serves there for good. Given none, it checks itself on loopback.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{self, SocketAddr};
use std::time::Duration;
use std::{env, mem};

use bytes::Bytes;
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Guarded, Handle, Strand, ThreadPool};

const LONGEST_LINE: usize = 4096;
/// A member who falls this many bytes behind is shown out.
const BACKLOG: usize = 1024 * 1024;

#[derive(Default)]
struct Room {
    members: HashMap<SocketAddr, TcpStream>,
}

impl Room {
    fn admit(&mut self, address: SocketAddr, member: TcpStream) {
        member.set_queue_limit(BACKLOG);
        if member.try_queue("welcome\n").is_ok() {
            self.members.insert(address, member);
        }
    }

    /// Nobody waits for a slow member, and the lines of a burst reach each member in one call.
    fn say(&mut self, line: &Bytes) {
        for (_, slow) in
            self.members.extract_if(|_, member| member.try_queue(line.clone()).is_err())
        {
            slow.close();
        }
    }
}

async fn hear(stream: &TcpStream, room: &Guarded<Room>) -> io::Result<()> {
    let mut line = Vec::new();
    while let Some(chunk) = stream.recv().await? {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if line.len() > LONGEST_LINE {
                return Err(io::Error::other("the line is too long"));
            } else if line.ends_with(b"\n") {
                let line = mem::take(&mut line).into();
                room.post(move |room| room.say(&line));
            }
        }
    }
    Ok(())
}

async fn serve(io: Handle, listener: TcpListener) -> io::Result<()> {
    let room = Strand::new(io.clone()).guard(Room::default());
    loop {
        let (stream, peer) = listener.accept().await?;
        let (room, member) = (room.clone(), stream.clone());
        room.post(move |room| room.admit(peer, member));
        io.spawn(async move {
            _ = hear(&stream, &room).await;
            room.post(move |room| drop(room.members.remove(&peer)));
        });
    }
}

fn check(address: SocketAddr) -> io::Result<()> {
    let mut members = Vec::new();
    for _ in 0..3 {
        let stream = net::TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut lines = BufReader::new(stream.try_clone()?).lines();
        assert_eq!(lines.next().transpose()?.as_deref(), Some("welcome"));
        members.push((stream, lines));
    }
    for round in 0..10 {
        for (number, (stream, _)) in members.iter_mut().enumerate() {
            writeln!(stream, "line {round} of member {number}")?;
        }
    }
    let heard = members.iter_mut().map(|(_, lines)| lines.take(30).collect());
    let heard: Vec<Vec<String>> = heard.collect::<io::Result<_>>()?;
    assert!(heard.iter().all(|lines| lines.len() == 30 && *lines == heard[0]));
    println!("3 members heard 30 lines in the same order");
    Ok(())
}

fn main() -> io::Result<()> {
    let (pool, address) = (ThreadPool::new(4)?, env::args().nth(1));
    let listener = net::TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:0"))?;
    let bound = listener.local_addr()?;
    let server = pool.spawn(serve(pool.handle(), TcpListener::from_std(&pool, listener)?));
    if address.is_none() {
        return check(bound);
    }
    println!("listening on {bound}");
    server.wait()??
}
