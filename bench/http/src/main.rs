//! Requests per server CPU-second for one axum application on Otus and on tokio, under `wrk`.
//!
//! Usage: `bench-http [ROUNDS [SECONDS]]`. `wrk` is a child process, so its time is not counted.
//! `bench-http otus|otus-with-tokio|tokio SECONDS` runs one server on one thread, and prints its CPU
//! time divided by that of `wrk`.

use std::error::Error;
use std::net::{self, SocketAddr};
use std::process::Command;
use std::{env, fs, io, thread};

use axum::serve::ListenerExt;
use axum::{Router, routing::get};
use cpu_time::ProcessTime;
use otus::compat::hyper::serve;
use otus::net::TcpListener;
use otus::{Handle, IoContext, LocalContext, ThreadPool};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

type Stop = oneshot::Receiver<()>;
type Run = fn(net::TcpListener, Stop) -> io::Result<()>;

/// Each server, and the row that it is compared with.
const SERVERS: [(&str, Run, usize); 7] = [
    ("tokio, 1 thread", |on, stop| on_tokio(&mut Builder::new_current_thread(), on, stop), 0),
    ("otus LocalContext", on_local, 0),
    ("otus IoContext, 1 thread", |on, stop| on_shared(IoContext::new()?, on, stop), 0),
    ("  with_tokio", |on, stop| on_shared(IoContext::builder().with_tokio().build()?, on, stop), 0),
    (
        "tokio, 2 threads",
        |on, stop| on_tokio(Builder::new_multi_thread().worker_threads(2), on, stop),
        4,
    ),
    ("otus ThreadPool, 2 threads", |on, stop| on_pool(ThreadPool::builder(), on, stop), 4),
    ("  with_tokio", |on, stop| on_pool(ThreadPool::builder().with_tokio(), on, stop), 4),
];

fn app() -> Router {
    // `with_state` prepares the routes once, where `axum::serve` would do so for each connection.
    Router::new().route("/", get(|| async { "Hello, world!" })).with_state(())
}

fn on_tokio(builder: &mut Builder, listener: net::TcpListener, stop: Stop) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    builder.enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(axum::serve(listener, app()).into_future());
        stop.await.map_err(io::Error::other)
    })
}

fn start(io: &Handle, listener: net::TcpListener) -> io::Result<()> {
    otus::Executor::spawn(io, serve(TcpListener::from_std(io, listener)?, app()));
    Ok(())
}

fn on_local(listener: net::TcpListener, stop: Stop) -> io::Result<()> {
    let ctx = LocalContext::new()?;
    start(&ctx, listener)?;
    ctx.block_on(stop)?.map_err(io::Error::other)
}

fn on_shared(ctx: IoContext, listener: net::TcpListener, stop: Stop) -> io::Result<()> {
    start(&ctx, listener)?;
    ctx.block_on(stop)?.map_err(io::Error::other)
}

fn on_pool(
    builder: otus::Builder<ThreadPool>,
    listener: net::TcpListener,
    stop: Stop,
) -> io::Result<()> {
    // As the manual's `main` is written.
    builder.threads(2).run(async |io| {
        serve(TcpListener::from_std(&io, listener)?, app()).with_graceful_shutdown(stop).await
    })
}

fn load(address: SocketAddr, seconds: usize) -> Result<f64, Box<dyn Error>> {
    let output = Command::new("wrk")
        .args(["-t1", "-c64", &format!("-d{seconds}s"), &format!("http://{address}/")])
        .output()
        .map_err(|error| format!("cannot run wrk: {error}"))?;
    let report = String::from_utf8_lossy(&output.stdout);
    let count = report.lines().find_map(|line| line.trim().split_once(" requests in"));
    match count {
        Some((count, _)) if !report.contains("errors") && !report.contains("Non-2xx") => {
            Ok(count.parse()?)
        }
        _ => Err(format!("wrk met failures: {output:?}").into()),
    }
}

fn measure(run: Run, seconds: usize) -> Result<f64, Box<dyn Error>> {
    let listener = net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let (stop, stopped) = oneshot::channel();
    let server = thread::spawn(move || run(listener, stopped));
    let before = ProcessTime::now();
    let rate = load(address, seconds)? / before.elapsed().as_secs_f64();
    _ = stop.send(());
    server.join().expect("the server panicked")?;
    Ok(rate)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The CPU seconds of the children that have ended. Linux counts them in hundredths.
fn time_of_children() -> Result<f64, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let ticks = status.split(' ').skip(15).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let rows_by_name = [("tokio", 0), ("otus", 2), ("otus-with-tokio", 3)];
    if let [name, seconds] = &env::args().skip(1).collect::<Vec<_>>()[..]
        && let Some((_, row)) = rows_by_name.iter().find(|(known, _)| known == name)
    {
        let before = ProcessTime::now();
        measure(SERVERS[*row].1, seconds.parse()?)?;
        println!("{}", before.elapsed().as_secs_f64() / time_of_children()?);
        return Ok(());
    }
    let argument = |index, usual| env::args().nth(index).map_or(Ok(usual), |text| text.parse());
    let (count, seconds) = (argument(1, 5)?.max(1), argument(2, 3)?);
    let round = |_| SERVERS.iter().map(|&(_, run, _)| measure(run, seconds)).collect();
    let rounds: Vec<Vec<f64>> = (0..count).map(round).collect::<Result<_, _>>()?;
    println!("{:<28}{:>20}{:>10}", IoContext::new()?.backend(), "requests/CPU-second", "to tokio");
    for (row, &(name, _, peer)) in SERVERS.iter().enumerate() {
        let rate = median(rounds.iter().map(|round| round[row]));
        let ratio = median(rounds.iter().map(|round| round[row] / round[peer]));
        println!("{name:<28}{rate:>20.0}{ratio:>10.2}");
    }
    Ok(())
}
