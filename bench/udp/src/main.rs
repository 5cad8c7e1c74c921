//! UDP echo on one thread, Otus against tokio: `bench-udp [DATAGRAMS] [ROUNDS]`.
//!
//! A blocking client on loopback keeps a window of datagrams in flight and checks every answer. The
//! figure is the server thread's CPU time per datagram, the median of interleaved rounds.
//! `bench-udp otus|tokio WINDOW` runs one server, and prints its CPU time divided by the client's.
//! `OTUS_BACKEND` chooses the back end.

use std::net::UdpSocket;
use std::time::Duration;
use std::{env, io, thread};

use otus::{IoContext, LocalContext};
use rustix::time::{ClockId, clock_gettime};

const SIZE: usize = 64;
const WINDOWS: [usize; 2] = [1, 32];

/// Echoes that many datagrams.
type Server = fn(UdpSocket, usize) -> io::Result<()>;

const SERVERS: [(&str, Server); 4] = [
    ("tokio", |socket, count| {
        socket.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let socket = tokio::net::UdpSocket::from_std(socket)?;
            let mut buffer = vec![0; 64 * 1024];
            for _ in 0..count {
                let (len, sender) = socket.recv_from(&mut buffer).await?;
                socket.send_to(&buffer[..len], sender).await?;
            }
            Ok(())
        })
    }),
    ("otus, shared", |socket, count| {
        let ctx = IoContext::new()?;
        ctx.block_on(echo(otus::net::UdpSocket::from_std(&ctx, socket)?, count))?
    }),
    ("otus, local", |socket, count| {
        let ctx = LocalContext::new()?;
        ctx.block_on(echo(otus::net::UdpSocket::from_std(&ctx, socket)?, count))?
    }),
    ("otus, local, batches", |socket, count| {
        let ctx = LocalContext::new()?;
        ctx.block_on(echo_batches(otus::net::UdpSocket::from_std(&ctx, socket)?, count))?
    }),
];

async fn echo(socket: otus::net::UdpSocket, count: usize) -> io::Result<()> {
    for _ in 0..count {
        let (datagram, sender) = socket.recv_from().await?;
        socket.send_to(datagram, sender).await?;
    }
    Ok(())
}

async fn echo_batches(socket: otus::net::UdpSocket, mut count: usize) -> io::Result<()> {
    let mut batch = Vec::new();
    while count > 0 {
        (_, batch) = socket.recv_many(batch).await?;
        (_, batch) = socket.send_many(batch).await?;
        count -= batch.drain(..).len();
    }
    Ok(())
}

fn load(client: &UdpSocket, count: usize, window: usize) -> io::Result<()> {
    let datagram = |number: usize| [number as u8; SIZE];
    let (mut answer, mut sent) = ([0; SIZE + 1], 0);
    for received in 0..count {
        while sent < count.min(received + window) {
            client.send(&datagram(sent))?;
            sent += 1;
        }
        let len = loop {
            match client.recv(&mut answer) {
                // Closing a ring interrupts the thread that made it.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        if len != SIZE || answer[..SIZE] != [answer[0]; SIZE] {
            return Err(io::Error::other("an answer came back changed"));
        }
    }
    Ok(())
}

fn thread_nanos() -> f64 {
    let used = clock_gettime(ClockId::ThreadCPUTime);
    used.tv_sec as f64 * 1e9 + used.tv_nsec as f64
}

/// Nanoseconds of the server's CPU time per datagram.
fn measure(server: Server, count: usize, window: usize) -> io::Result<f64> {
    let (socket, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
    client.connect(socket.local_addr()?)?;
    client.set_read_timeout(Some(Duration::from_secs(10)))?;
    let serving = thread::spawn(move || {
        server(socket, count)?;
        Ok(thread_nanos() / count as f64)
    });
    load(&client, count, window)?;
    serving.join().expect("the server does not panic")
}

fn main() -> io::Result<()> {
    if let [name, window] = &env::args().skip(1).collect::<Vec<_>>()[..]
        && let Some(row) = ["tokio", "otus"].iter().position(|known| known == name)
    {
        let (count, before) = (50_000, thread_nanos());
        let each = measure(SERVERS[row].1, count, window.parse().map_err(io::Error::other)?)?;
        println!("{}", each * count as f64 / (thread_nanos() - before));
        return Ok(());
    }
    let argument = |index, default| match env::args().nth(index).map(|text| text.parse()) {
        None => Ok(default),
        Some(Ok(number @ 1..)) => Ok(number),
        Some(_) => Err(io::Error::other("usage: bench-udp [DATAGRAMS] [ROUNDS]")),
    };
    let (count, rounds): (usize, usize) = (argument(1, 50_000)?, argument(2, 9)?);
    println!("{SIZE}-byte datagrams, Otus on {}", IoContext::new()?.backend());
    for window in WINDOWS {
        let mut samples = SERVERS.map(|_| Vec::new());
        for _ in 0..rounds {
            for ((_, server), samples) in SERVERS.iter().zip(&mut samples) {
                samples.push(measure(*server, count, window)?);
            }
        }
        let medians = samples.map(|mut samples| {
            samples.sort_by(f64::total_cmp);
            samples[rounds / 2]
        });
        for ((name, _), median) in SERVERS.iter().zip(medians) {
            let ratio = medians[0] / median;
            println!("window {window:>2}  {name:<21} {median:>6.0} ns  {ratio:.2} x tokio's speed");
        }
    }
    Ok(())
}
