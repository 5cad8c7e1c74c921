//! The clients, which know nothing of either protocol.

use crate::servers::{Contestant, Exchange};
use anyhow::{Result, ensure};
use otus::net::TcpStream;
use otus::{FutureExt, LocalContext};
use std::rc::Rc;
use std::time::{Duration, Instant};

pub const CLIENTS: usize = 256;
const ROUND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Figures {
    pub per_second: f64,
    pub cpu_micros: f64,
    pub bytes_written: f64,
}

/// Connects and logs in each client, and puts each key once.
pub fn prepare(ctx: &LocalContext, contestant: &mut Contestant) -> Result<()> {
    for _ in 0..CLIENTS {
        let connect = async {
            let stream = TcpStream::connect(ctx, contestant.address).await?;
            stream.set_nodelay(true)?;
            exchange(&stream, &contestant.login, Vec::new()).await?;
            anyhow::Ok(stream)
        };
        let stream = ctx.block_on(connect.cancel_after(PATIENCE))??;
        contestant.clients.push(stream);
    }
    once_each(ctx, contestant, &contestant.puts).map(drop)
}

/// Has every client make random exchanges for one round.
pub fn at_random(
    ctx: &LocalContext,
    contestant: &Contestant,
    exchanges: &Rc<[Exchange]>,
) -> Result<Figures> {
    let (started, count) = (Instant::now(), exchanges.len());
    measure(ctx, contestant, exchanges, |client| {
        let mut random = fastrand::Rng::with_seed(client as u64);
        std::iter::from_fn(move || (started.elapsed() < ROUND).then(|| random.usize(..count)))
    })
}

/// Shares the exchanges out among the clients.
pub fn once_each(
    ctx: &LocalContext,
    contestant: &Contestant,
    exchanges: &Rc<[Exchange]>,
) -> Result<Figures> {
    measure(ctx, contestant, exchanges, |client| (client..exchanges.len()).step_by(CLIENTS))
}

fn measure<Choices: Iterator<Item = usize> + 'static>(
    ctx: &LocalContext,
    contestant: &Contestant,
    exchanges: &Rc<[Exchange]>,
    choose: impl Fn(usize) -> Choices,
) -> Result<Figures> {
    let server = &contestant.process;
    let (bytes_before, cpu_before) = (server.bytes_written()?, server.cpu_time()?);
    let started = Instant::now();
    let calls = drive(ctx, contestant, exchanges, choose)? as f64;
    let per_second = calls / started.elapsed().as_secs_f64();
    let cpu = server.cpu_time()? - cpu_before;
    let bytes_written = (server.bytes_written()? - bytes_before) as f64 / calls;
    Ok(Figures { per_second, cpu_micros: cpu.as_secs_f64() * 1e6 / calls, bytes_written })
}

/// Makes the exchanges that `choose` picks for each client, and counts them.
fn drive<Choices: Iterator<Item = usize> + 'static>(
    ctx: &LocalContext,
    contestant: &Contestant,
    exchanges: &Rc<[Exchange]>,
    choose: impl Fn(usize) -> Choices,
) -> Result<u64> {
    let start = |(client, stream): (usize, &TcpStream)| {
        let (stream, exchanges, choices) = (stream.clone(), exchanges.clone(), choose(client));
        ctx.local_handle().spawn_local(async move {
            let (mut calls, mut buffer) = (0, Vec::new());
            for choice in choices {
                buffer = exchange(&stream, &exchanges[choice], buffer).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        })
    };
    let clients: Vec<_> = contestant.clients.iter().enumerate().map(start).collect();
    let finish = |client| ctx.block_on(otus::time::timeout(ctx, PATIENCE, client))???;
    clients.into_iter().map(finish).sum()
}

async fn exchange(stream: &TcpStream, exchange: &Exchange, buffer: Vec<u8>) -> Result<Vec<u8>> {
    stream.write_all(exchange.request.clone()).await?;
    let (_, mut reply) = stream.read_exact(buffer, exchange.reply.len()).await?;
    ensure!(reply == exchange.reply, "a wrong reply: {}", reply.escape_ascii());
    reply.clear();
    Ok(reply)
}
