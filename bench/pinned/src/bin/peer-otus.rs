//! Otus. Echo variants: `local`, `shared`, `epoll` (local) and `busy` (local, with busy-polling).

use std::io::{Read, Write};
use std::time::{Duration, Instant};
use std::{io, thread};

use bench_core::*;
use otus::net::{TcpListener, TcpStream};
use otus::{
    Backend, Executor, Handle, IoContext, LocalContext, Priority, Strand, ThreadPool, sync, time,
};

fn main() {
    bench_core::main(serve, micro);
}

fn serve(settings: Echo) {
    let builder = LocalContext::builder();
    let builder = match settings.variant.as_str() {
        "local" => builder,
        "epoll" => builder.backend(Backend::Epoll),
        "busy" => builder.busy_poll(Duration::from_millis(1)),
        _ => {
            let ctx = IoContext::new().unwrap();
            start(&ctx, &settings);
            return thread::scope(|threads| {
                (1..settings.threads).for_each(|_| drop(threads.spawn(|| ctx.run())));
                ctx.run().unwrap();
            });
        }
    };
    let ctx = builder.build().unwrap();
    start(&ctx, &settings);
    ctx.run().unwrap();
}

fn start(handle: &Handle, settings: &Echo) {
    let listener = TcpListener::from_std(handle, settings.listener()).unwrap();
    let (spawner, micros) = (handle.clone(), settings.work.as_micros() as u32);
    handle.spawn(async move {
        loop {
            if let Ok((stream, _)) = listener.accept().await {
                spawner.spawn(echo(stream, micros));
            }
        }
    });
}

async fn echo(stream: TcpStream, work_micros: u32) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        compute(Duration::from_micros(work_micros.into()));
        stream.write_all(chunk).await?;
    }
    Ok(())
}

fn repost(handle: &'static Handle, left: usize) {
    if left > 0 {
        handle.post(move || repost(handle, left - 1));
    }
}

fn produce(handle: Handle, strand: Strand, left: usize) {
    (0..left.min(BURST)).for_each(|number| strand.post(move || _ = std::hint::black_box(number)));
    if left > BURST {
        handle.clone().post(move || produce(handle, strand, left - BURST));
    }
}

async fn requests(io: Handle, count: usize, clients: usize) {
    let (requests, inbox) = sync::channel::<(usize, sync::OneshotSender<usize>)>(CLIENTS);
    io.spawn(async move {
        while let Some((number, reply)) = inbox.recv().await.unwrap() {
            reply.send(number + 1).unwrap();
        }
    });
    let client = |requests: sync::Sender<_>| async move {
        for number in 0..count / clients {
            let (reply, answer) = sync::oneshot();
            requests.send((number, reply)).await.unwrap();
            assert_eq!(answer.await.unwrap(), number + 1);
        }
    };
    for task in Vec::from_iter((0..clients).map(|_| io.spawn(client(requests.clone())))) {
        task.await.unwrap();
    }
}

fn keep_busy(handle: Handle) {
    compute(Duration::from_micros(20));
    handle.clone().post(move || keep_busy(handle));
}

/// The median round trip of an echo whose thread always has `jobs` other jobs queued, in nanoseconds.
/// The client has another core.
fn echo_behind_jobs(priority: Priority, backend: Backend, jobs: usize) -> Option<f64> {
    const TRIPS: usize = 15;
    let ctx = LocalContext::builder().backend(backend).build().ok()?;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let stream = TcpStream::from_std(&ctx, listener.accept().unwrap().0).unwrap();
    let server = ctx.with_priority(priority).spawn(echo(stream, 0));
    (0..jobs).for_each(|_| keep_busy(ctx.handle()));
    let client = thread::spawn(move || {
        pin(1);
        let mut trips = [(); TRIPS].map(|()| {
            let started = Instant::now();
            client.write_all(&[0; 64]).and_then(|()| client.read_exact(&mut [0; 64])).unwrap();
            started.elapsed()
        });
        trips.select_nth_unstable(TRIPS / 2).1.as_nanos() as f64
    });
    ctx.block_on(server).unwrap().unwrap().unwrap();
    client.join().ok()
}

fn micro(name: &str, count: usize) -> Option<f64> {
    let local = || LocalContext::new().unwrap();
    let shared = || IoContext::new().unwrap();
    let leak = |handle: Handle| &*Box::leak(Box::new(handle));
    match name {
        "chain" => timed(count, || {
            let ctx = local();
            repost(leak(ctx.handle()), count);
            assert_eq!(ctx.run().unwrap(), count);
        }),
        "chain_shared" => timed(count, || {
            let ctx = shared();
            repost(leak(ctx.handle()), count);
            assert_eq!(ctx.run().unwrap(), count);
        }),
        "requeue" => timed(count, || {
            let ctx = local();
            ctx.block_on(ctx.spawn(requeue(count))).unwrap().unwrap();
        }),
        "spawn" => timed(count, || {
            let ctx = local();
            ctx.block_on(spawn_all(count, || drop(ctx.spawn(child())))).unwrap();
        }),
        "spawn_shared" => timed(count, || {
            let ctx = shared();
            ctx.block_on(spawn_all(count, || drop(ctx.spawn(child())))).unwrap();
        }),
        "strand_1" => timed(count, || {
            let ctx = shared();
            let strand = Strand::new(ctx.handle());
            for (handle, strand) in [(ctx.handle(), strand.clone()), (ctx.handle(), strand)] {
                ctx.post(move || produce(handle, strand, count / 2));
            }
            thread::scope(|threads| {
                threads.spawn(|| (pin(1), ctx.run().unwrap()));
                ctx.run().unwrap();
            });
        }),
        "request" | "request_alone" => cpu_timed(count, || {
            let (ctx, clients) = (shared(), if name == "request" { CLIENTS } else { 1 });
            ctx.block_on(ctx.spawn(requests(ctx.handle(), count, clients))).unwrap().unwrap();
        }),
        "request_2" => cpu_timed(count, || {
            let pool = ThreadPool::new(2).unwrap();
            pool.spawn(requests(pool.handle(), count, CLIENTS)).wait().unwrap().unwrap();
        }),
        "timers" => timed(count, || {
            let ctx = local();
            ctx.block_on(arm_and_cancel(count, |at| time::sleep_until(&ctx, at))).unwrap();
        }),
        "lateness" => {
            let ctx = local();
            ctx.block_on(lateness(|nap| time::sleep(&ctx, nap))).unwrap()
        }
        _ => {
            let (level, backend) = name.strip_prefix("priority_")?.split_once('_')?;
            let priority = if level == "high" { Priority::High } else { Priority::Normal };
            echo_behind_jobs(priority, backend.parse().ok()?, count)
        }
    }
}
