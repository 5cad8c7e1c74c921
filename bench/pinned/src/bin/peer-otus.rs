//! Otus, on a `LocalContext` where there is one thread.

use std::{io, thread};

use bench_pinned::*;
use otus::net::{TcpListener, TcpStream};
use otus::{Executor, Handle, IoContext, LocalContext, Strand, time};

/// Posts that a producer makes before it lets other jobs run.
const BURST: usize = 250;

fn main() {
    match workload().as_str() {
        "echo" => serve().unwrap(),
        "timers" => report(|| {
            let ctx = LocalContext::new().unwrap();
            ctx.block_on(arm_and_cancel(|at| time::sleep_until(&ctx, at))).unwrap();
        }),
        "strand" => report(post_to_a_strand),
        other => panic!("there is no workload {other}"),
    }
}

fn serve() -> io::Result<()> {
    let ctx = LocalContext::new()?;
    let listener = TcpListener::from_std(&ctx, listener())?;
    ctx.block_on(async {
        loop {
            let (stream, _) = listener.accept().await?;
            ctx.spawn(echo(stream));
        }
    })?
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        stream.write_all(chunk).await?;
    }
    Ok(())
}

fn post_to_a_strand() {
    let ctx = IoContext::new().unwrap();
    let strand = Strand::new(ctx.handle());
    for (handle, strand) in [(ctx.handle(), strand.clone()), (ctx.handle(), strand)] {
        ctx.post(move || produce(handle, strand, OPERATIONS / 2));
    }
    thread::scope(|threads| {
        threads.spawn(|| ctx.run().unwrap());
        ctx.run().unwrap();
    });
}

fn produce(handle: Handle, strand: Strand, left: usize) {
    (0..left.min(BURST)).for_each(|number| strand.post(move || _ = std::hint::black_box(number)));
    if left > BURST {
        handle.clone().post(move || produce(handle, strand, left - BURST));
    }
}
