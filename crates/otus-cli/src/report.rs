//! The result of a load, for people and for programs.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use otus::Backend;
use serde_json::{Value, json};

const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)];
const BAR_WIDTH: u64 = 40;

pub(crate) struct Report {
    pub(crate) backend: Backend,
    pub(crate) connections: u32,
    pub(crate) size: usize,
    pub(crate) elapsed: Duration,
    /// Round trips, in nanoseconds.
    pub(crate) latencies: Histogram<u64>,
}

impl Report {
    fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    fn quantiles(&self) -> impl Iterator<Item = (&'static str, f64)> {
        QUANTILES
            .into_iter()
            .map(|(name, quantile)| (name, self.latencies.value_at_quantile(quantile) as f64 / 1e3))
    }

    /// Each bucket's upper bound in microseconds, and its count. The bounds double.
    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let buckets = self.latencies.iter_log(1000, 2.0);
        buckets
            .map(|bucket| {
                (bucket.value_iterated_to().div_ceil(1000), bucket.count_since_last_iteration())
            })
            .skip_while(|&(_, count)| count == 0)
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({
            "backend": self.backend.to_string(),
            "connections": self.connections,
            "size": self.size,
            "seconds": self.elapsed.as_secs_f64(),
            "messages": self.latencies.len(),
            "messages_per_second": self.rate(),
            "latency_us": self.quantiles().collect::<Value>(),
            "histogram": self.buckets().map(|(bound, count)| json!({ "up_to_us": bound, "count": count })).collect::<Value>(),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { backend, connections, size, elapsed, latencies } = self;
        writeln!(f, "{:.0} messages per second on {backend}", self.rate())?;
        writeln!(
            f,
            "{} messages of {size} bytes over {connections} connections in {elapsed:.2?}, every byte checked",
            latencies.len()
        )?;
        write!(f, "round trip (us):")?;
        self.quantiles().try_for_each(|(name, micros)| write!(f, "  {name} {micros:.1}"))?;
        let tallest = self.buckets().map(|(_, count)| count).max().unwrap_or(1);
        self.buckets().try_for_each(|(bound, count)| {
            let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
            write!(f, "\n  up to {bound:>8} us {count:>9} {bar}")
        })
    }
}
