//! Small calls per CPU-second, on otus-rpc and on tarpc.
//!
//! Each has one server thread and one client thread in this process, joined by loopback TCP with
//! `TCP_NODELAY`. Every call has a deadline, and its result is checked. The CPU time is that of both
//! ends, user and system, once the connections are made.

mod with_otus;
mod with_tarpc;

use cpu_time::ProcessTime;
use std::time::Duration;

const CONNECTIONS: usize = 64;
const CALLS_IN_FLIGHT: usize = 16;
/// Made one after another by each of the callers.
const CALLS_EACH: u64 = 200;
const ROUNDS: usize = 5;

/// The CPU time that `callers` take to finish.
async fn measure(callers: impl Future) -> Duration {
    let start = ProcessTime::now();
    callers.await;
    start.elapsed()
}

fn main() {
    let contenders: [(&str, fn() -> Duration); 4] = [
        ("otus-rpc, plain handler", || with_otus::run(with_otus::Client::add)),
        ("otus-rpc, async handler", || with_otus::run(with_otus::Client::add_async)),
        ("tarpc, calls in the connection's task", || with_tarpc::run(false)),
        ("tarpc, a task for each call", || with_tarpc::run(true)),
    ];
    let calls = (CONNECTIONS * CALLS_IN_FLIGHT) as f64 * CALLS_EACH as f64;
    let mut rates = contenders.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, run), rates) in contenders.iter().zip(&mut rates) {
            rates.push(calls / run().as_secs_f64());
        }
    }
    println!("{CONNECTIONS} connections, {CALLS_IN_FLIGHT} calls in flight on each");
    println!("calls per CPU-second: the median of {ROUNDS} rounds, and their range");
    for ((name, _), rates) in contenders.iter().zip(&mut rates) {
        rates.sort_by(f64::total_cmp);
        let (least, median, most) = (rates[0], rates[ROUNDS / 2], rates[ROUNDS - 1]);
        println!("{name:40}{median:10.0}  ({least:.0} to {most:.0})");
    }
    let [plain, awaiting, inline, spawned] = rates.map(|rates| rates[ROUNDS / 2]);
    let tarpc = inline.max(spawned);
    println!("against tarpc's best: {:.2}x plain, {:.2}x async", plain / tarpc, awaiting / tarpc);
}
