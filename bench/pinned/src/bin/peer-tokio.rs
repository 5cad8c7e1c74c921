//! tokio's timers, on the current-thread runtime.

use bench_pinned::{arm_and_cancel, report};
use tokio::{runtime, task, time};

fn main() {
    report(|| {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(task::unconstrained(arm_and_cancel(|at| time::sleep_until(at.into()))));
    });
}
