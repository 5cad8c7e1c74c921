//! A stream of 1,200-byte datagrams between two sockets of one thread:
//! `datagram-stream otus|otus-one-by-one|tokio`.
//!
//! The sender stays one burst ahead, so nothing is dropped, and the receiver checks each datagram's
//! length and number. It prints the nanoseconds of CPU time per datagram, for both ends together.

use std::{env, io, net};

use otus::IoContext;
use rustix::time::{ClockId, clock_gettime};

const SIZE: usize = 1200;
/// This many fit the usual receive buffer, however they are sent.
const BURST: usize = 48;
const BURSTS: usize = 2000;

fn numbered() -> Vec<u8> {
    (0..BURST * SIZE).map(|index| (index / SIZE) as u8).collect()
}

fn check(datagram: &[u8], number: usize) -> io::Result<()> {
    let is_right = datagram.len() == SIZE && [datagram[0], datagram[SIZE - 1]] == [number as u8; 2];
    if is_right { Ok(()) } else { Err(io::Error::other("a datagram came changed or out of order")) }
}

fn on_otus(sender: net::UdpSocket, receiver: net::UdpSocket, batches: bool) -> io::Result<()> {
    let (ctx, to) = (IoContext::new()?, receiver.local_addr()?);
    let sender = otus::net::UdpSocket::from_std(&ctx, sender)?;
    let receiver = otus::net::UdpSocket::from_std(&ctx, receiver)?;
    receiver.enable_receive_offload()?;
    ctx.block_on(async {
        let (mut burst, mut batch) = (numbered(), Vec::new());
        for _ in 0..BURSTS {
            (_, burst) = sender.send_segments(burst, SIZE, to).await?;
            while batch.len() < BURST {
                if batches {
                    (_, batch) = receiver.recv_many(batch).await?;
                } else {
                    batch.push(receiver.recv_from().await?);
                }
            }
            batch
                .drain(..)
                .enumerate()
                .try_for_each(|(number, (bytes, _))| check(&bytes, number))?;
        }
        Ok(())
    })?
}

fn on_tokio(sender: net::UdpSocket, receiver: net::UdpSocket) -> io::Result<()> {
    sender.set_nonblocking(true)?;
    receiver.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let (to, burst, mut room) = (receiver.local_addr()?, numbered(), vec![0; 64 * 1024]);
        let sender = tokio::net::UdpSocket::from_std(sender)?;
        let receiver = tokio::net::UdpSocket::from_std(receiver)?;
        for _ in 0..BURSTS {
            for datagram in burst.chunks(SIZE) {
                sender.send_to(datagram, to).await?;
            }
            for number in 0..BURST {
                let (len, _) = receiver.recv_from(&mut room).await?;
                check(&room[..len], number)?;
            }
        }
        Ok(())
    })
}

fn main() -> io::Result<()> {
    let (sender, receiver) =
        (net::UdpSocket::bind("127.0.0.1:0")?, net::UdpSocket::bind("127.0.0.1:0")?);
    match env::args().nth(1).as_deref() {
        Some("otus") => on_otus(sender, receiver, true)?,
        Some("otus-one-by-one") => on_otus(sender, receiver, false)?,
        Some("tokio") => on_tokio(sender, receiver)?,
        _ => return Err(io::Error::other("usage: datagram-stream otus|otus-one-by-one|tokio")),
    }
    let used = clock_gettime(ClockId::ThreadCPUTime);
    println!("{}", (used.tv_sec as f64 * 1e9 + used.tv_nsec as f64) / (BURST * BURSTS) as f64);
    Ok(())
}
