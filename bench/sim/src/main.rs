//! Runs the same programs in Otus's simulator and in turmoil, and prints a Markdown table.
//!
//! Both have a latency of 1 to 2 ms, and turmoil keeps its default tick of 1 ms. A message is one
//! write of 64 bytes that is read by another host. Times are CPU time, and include making and
//! dropping the simulation.

mod on_otus;
mod on_turmoil;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const MESSAGE: [u8; 64] = [7; 64];
const PORT: u16 = 80;
const LATENCY: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(2)];
const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
enum Program {
    /// Each client sends `trips` messages to one server, and waits for each to come back.
    TcpEcho {
        clients: usize,
        trips: usize,
    },
    UdpEcho {
        trips: usize,
    },
    /// A server waits for connections while a client sleeps.
    Idle(Duration),
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The median time of each simulator, over rounds in which they take turns.
fn compare(program: Program, with_turmoil: bool) -> (f64, Option<f64>) {
    let time = |run: fn(Program)| {
        let start = cpu_seconds();
        run(program);
        cpu_seconds() - start
    };
    let (mut otus, mut turmoil) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        otus.push(time(on_otus::run));
        turmoil.extend(with_turmoil.then(|| time(on_turmoil::run)));
    }
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times.get(ROUNDS / 2).copied()
    };
    (median(otus).expect("it ran"), median(turmoil))
}

fn main() {
    use Program::*;

    let hour = Duration::from_secs(3600);
    let tcp = |clients, trips| TcpEcho { clients, trips };
    println!("| Program | Otus | turmoil | Ratio |\n|---|---|---|---|");
    for (title, program, with_turmoil) in [
        ("TCP echo, 2 hosts", tcp(1, 20_000), true),
        ("UDP echo, 2 hosts", UdpEcho { trips: 20_000 }, true),
        ("TCP echo, 11 hosts", tcp(10, 2000), true),
        ("TCP echo, 101 hosts", tcp(100, 100), true),
        ("TCP echo, 1,001 hosts, 50 trips each", tcp(1000, 50), false),
        ("TCP echo, 1,001 hosts, 200 trips each", tcp(1000, 200), false),
        ("An idle minute", Idle(hour / 60), true),
        ("An idle day", Idle(24 * hour), false),
    ] {
        let describe = |seconds: f64| match program {
            TcpEcho { clients, trips } => {
                format!("{:.0}k/s", (2 * clients * trips) as f64 / seconds / 1e3)
            }
            UdpEcho { trips } => format!("{:.0}k/s", (2 * trips) as f64 / seconds / 1e3),
            Idle(_) => format!("{:.2} ms", seconds * 1e3),
        };
        let (otus, turmoil) = compare(program, with_turmoil);
        let (peer, ratio) =
            turmoil.map(|it| (describe(it), format!("{:.1}", it / otus))).unwrap_or_default();
        println!("| {title} | {} | {peer} | {ratio} |", describe(otus));
    }
}
