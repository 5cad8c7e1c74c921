//! How a simulation's network and disks behave. `sim::Builder` says what each field means.

use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) latency: RangeInclusive<Duration>,
    pub(crate) bandwidth: Option<u64>,
    pub(crate) datagram_loss: f64,
    pub(crate) datagram_duplication: f64,
    pub(crate) disk_latency: RangeInclusive<Duration>,
    pub(crate) disk_capacity: u64,
    pub(crate) disk_error_rate: f64,
    pub(crate) restarts_silently: bool,
    pub(crate) tolerates_panics: bool,
    pub(crate) hashes_contents: bool,
    pub(crate) records: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            latency: Duration::from_micros(100)..=Duration::from_millis(2),
            bandwidth: None,
            datagram_loss: 0.0,
            datagram_duplication: 0.0,
            disk_latency: Duration::from_micros(20)..=Duration::from_micros(500),
            disk_capacity: 1 << 30,
            disk_error_rate: 0.0,
            restarts_silently: false,
            tolerates_panics: false,
            hashes_contents: true,
            records: false,
        }
    }
}
