//! How a simulation's network and disks behave. `sim::Builder` says what each field means.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::random::Random;

type Times = RangeInclusive<Duration>;

/// What a test has set. The seed chooses where it says `None`, but for the bandwidth.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) latency: Option<Times>,
    pub(crate) bandwidth: Option<u64>,
    pub(crate) socket_buffers: Option<usize>,
    pub(crate) datagram_loss: f64,
    pub(crate) datagram_duplication: f64,
    pub(crate) disk_latency: Option<Times>,
    pub(crate) disk_capacity: u64,
    pub(crate) disk_error_rate: f64,
    pub(crate) restarts_silently: Option<bool>,
    pub(crate) tolerates_panics: bool,
    pub(crate) hashes_contents: bool,
    pub(crate) records: bool,
    pub(crate) has_tokio: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            latency: None,
            bandwidth: None,
            socket_buffers: None,
            datagram_loss: 0.0,
            datagram_duplication: 0.0,
            disk_latency: None,
            disk_capacity: 1 << 30,
            disk_error_rate: 0.0,
            restarts_silently: None,
            tolerates_panics: false,
            hashes_contents: true,
            records: false,
            has_tokio: false,
        }
    }
}

/// What holds in one run, whether the test has set it or the seed has chosen it.
#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    pub(crate) latency: Times,
    pub(crate) disk_latency: Times,
    pub(crate) sync_latency: Times,
    pub(crate) send_buffer: usize,
    pub(crate) receive_buffer: usize,
    pub(crate) restarts_silently: bool,
}

impl Conditions {
    /// Every choice is drawn even if it is not used, so that one setting changes no other.
    pub(crate) fn choose(settings: &Settings, random: &mut Random) -> Self {
        let micros = |least, most| Duration::from_micros(least)..=Duration::from_micros(most);
        let latency = micros(100, 250 << random.below(4));
        let disk_latency = micros(20, 125 << random.below(3));
        // Most disks take longer to sync than a reply takes to arrive. One with a battery does not.
        let shortest_sync = 2000 << random.below(3);
        let sync_latency = match random.one_in(16) {
            true => disk_latency.clone(),
            false => micros(shortest_sync, 3 * shortest_sync),
        };
        // No smaller than Linux's at first, so that a program which is safe there does not hang here.
        let send_buffer = (16 * 1024) << random.below(7);
        let receive_buffer = (64 * 1024) << random.below(3);
        let restarts_silently = random.one_in(2);
        Self {
            latency: settings.latency.clone().unwrap_or(latency),
            disk_latency: settings.disk_latency.clone().unwrap_or(disk_latency),
            sync_latency: settings.disk_latency.clone().unwrap_or(sync_latency),
            send_buffer: settings.socket_buffers.unwrap_or(send_buffer),
            receive_buffer: settings.socket_buffers.unwrap_or(receive_buffer),
            restarts_silently: settings.restarts_silently.unwrap_or(restarts_silently),
        }
    }
}
