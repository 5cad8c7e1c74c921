//! Half-sync/half-async: one thread does all the I/O, and workers that are free to block take its
//! requests from a bounded queue. While the queue is full, connections are not read.

use std::io::{self, Read, Write};
use std::time::Duration;
use std::{net, thread};

use otus::net::{TcpListener, TcpStream};
use otus::sync::{self, OneshotSender, Receiver, Sender};
use otus::{Executor, Handle, IoContext, ThreadPool};

const CLIENTS: u8 = 6;
const WORKERS: usize = 2;

struct Request {
    number: u8,
    reply: OneshotSender<u16>,
}

/// The asynchronous half.
async fn converse(stream: TcpStream, queue: Sender<Request>) -> io::Result<()> {
    while let Some(numbers) = stream.recv().await? {
        for &number in &*numbers {
            let (reply, square) = sync::oneshot();
            queue.send(Request { number, reply }).await?;
            stream.write_all(square.await?.to_be_bytes().to_vec()).await?;
        }
    }
    Ok(())
}

/// The synchronous half.
fn work(pool: &Handle, queue: &Receiver<Request>) -> io::Result<()> {
    while let Some(Request { number, reply }) = pool.wait_for(queue.recv())?? {
        thread::sleep(Duration::from_millis(1)); // Stands for a database.
        _ = reply.send(u16::from(number).pow(2));
    }
    Ok(())
}

fn ask(address: net::SocketAddr, number: u8) -> io::Result<u16> {
    let (mut stream, mut square) = (net::TcpStream::connect(address)?, [0; 2]);
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(&[number])?;
    stream.read_exact(&mut square)?;
    Ok(u16::from_be_bytes(square))
}

fn main() -> io::Result<()> {
    let (ctx, pool) = (IoContext::new()?, ThreadPool::new(WORKERS)?);
    let (requests, queue) = sync::channel(2);
    let workers = [(); WORKERS].map(|()| {
        let (handle, queue) = (pool.handle(), queue.clone());
        pool.call(move || work(&handle, &queue))
    });

    let (io, listener) = (ctx.handle(), TcpListener::bind(&ctx, ([127, 0, 0, 1], 0).into())?);
    let address = listener.local_addr()?;
    let clients: Vec<_> = (0..CLIENTS).map(|n| thread::spawn(move || ask(address, n))).collect();
    let acceptor = ctx.spawn(async move {
        for _ in 0..CLIENTS {
            io.spawn(converse(listener.accept().await?.0, requests.clone()));
        }
        io::Result::Ok(())
    });
    ctx.run()?;

    // The last sender has gone with the last connection, which ends the workers.
    for task in workers.into_iter().chain([acceptor]) {
        task.wait()???;
    }
    let squares = clients.into_iter().map(|client| client.join().expect("no client panics"));
    assert_eq!(squares.collect::<io::Result<Vec<_>>>()?, [0, 1, 4, 9, 16, 25]);
    println!("{WORKERS} workers answered {CLIENTS} clients");
    Ok(())
}
