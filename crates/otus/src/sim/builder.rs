//! The settings of a simulation.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::kernel::settings::Settings;

/// Settings for a [`Sim`](super::Sim). By default nothing fails, and the seed chooses how fast the
/// network and the disks are, and how large the sockets' buffers.
///
/// ```
/// use otus::sim::Sim;
/// use std::time::Duration;
///
/// let sim = Sim::builder()
///     .latency(Duration::from_millis(10)..=Duration::from_millis(80))
///     .datagram_loss(0.05)
///     .build(7);
/// assert_eq!(sim.seed(), 7);
/// ```
///
/// # Panics
/// Each method panics if it is given an empty range, a count of zero, or a probability that is not
/// from 0 to 1.
#[derive(Clone, Debug, Default)]
#[must_use = "a builder does nothing until it is built"]
pub struct Builder {
    pub(super) world: Settings,
    pub(super) threads: Option<usize>,
    pub(super) time_limit: Option<Duration>,
}

#[track_caller]
pub(super) fn probability(value: f64) -> f64 {
    assert!((0.0..=1.0).contains(&value), "a probability must be from 0 to 1, but is {value}");
    value
}

#[track_caller]
fn times(range: RangeInclusive<Duration>) -> RangeInclusive<Duration> {
    assert!(!range.is_empty(), "the range {range:?} is empty");
    range
}

impl Builder {
    /// How long a packet takes from one host to another. The seed chooses each packet's time from
    /// this range. By default it also chooses the range, within 100 µs to 2 ms.
    #[track_caller]
    pub fn latency(mut self, range: RangeInclusive<Duration>) -> Self {
        self.world.latency = Some(times(range));
        self
    }

    /// How many bytes a second each host can send to the others. By default there is no limit.
    #[track_caller]
    pub fn bandwidth(mut self, bytes_per_second: u64) -> Self {
        assert!(bytes_per_second > 0, "the bandwidth is 0; use a partition to stop all traffic");
        self.world.bandwidth = Some(bytes_per_second);
        self
    }

    /// The size of both buffers of a new TCP socket, in bytes. By default the seed chooses from 16 KiB
    /// to 1 MiB for sending, and from 64 to 256 KiB for receiving.
    #[track_caller]
    pub fn socket_buffers(mut self, bytes: usize) -> Self {
        assert!(bytes > 0, "a socket's buffer needs room for some bytes");
        self.world.socket_buffers = Some(bytes);
        self
    }

    /// The probability that a datagram for another host is lost.
    #[track_caller]
    pub fn datagram_loss(mut self, probability: f64) -> Self {
        self.world.datagram_loss = self::probability(probability);
        self
    }

    /// The probability that a datagram for another host arrives twice.
    #[track_caller]
    pub fn datagram_duplication(mut self, probability: f64) -> Self {
        self.world.datagram_duplication = self::probability(probability);
        self
    }

    /// How long a call on a disk, or a look-up of a name, takes. By default the seed chooses a range
    /// within 20 to 500 µs, and for the sync of a file mostly one within 2 to 24 ms.
    #[track_caller]
    pub fn disk_latency(mut self, range: RangeInclusive<Duration>) -> Self {
        self.world.disk_latency = Some(times(range));
        self
    }

    /// The size of each host's disk, in bytes; 1 GiB by default. Files take it in pages of 4 KiB.
    pub fn disk_capacity(mut self, bytes: u64) -> Self {
        self.world.disk_capacity = bytes;
        self
    }

    /// The probability that a read, a write or a sync fails with an I/O error. As on Linux, a sync that
    /// fails drops some of its writes for good, though reads go on showing them until a crash.
    #[track_caller]
    pub fn disk_error_rate(mut self, probability: f64) -> Self {
        self.world.disk_error_rate = self::probability(probability);
        self
    }

    /// How many threads run each host's context; one by default. With more, the seed chooses how
    /// their jobs overtake each other.
    #[track_caller]
    pub fn threads(mut self, count: usize) -> Self {
        assert!(count > 0, "a host needs at least one thread");
        self.threads = Some(count);
        self
    }

    /// Gives each host a tokio runtime on simulated time, so that its program can use `tokio::time` and
    /// `tokio::spawn`, and crates that are built on them. A crash drops the host's tasks of tokio's too.
    /// tokio's sockets, files, processes, signals and `spawn_blocking` fail the run.
    ///
    /// The test must not itself run in tokio. The first such simulation adds to the process's panic
    /// hook, since only that hears of a panic in a task of tokio's.
    ///
    /// ```
    /// use otus::sim::Sim;
    /// use std::time::Duration;
    ///
    /// let (mut sim, hour) = (Sim::builder().with_tokio().build(7), Duration::from_secs(3600));
    /// sim.client("sleeper", async move |_| Ok(tokio::spawn(tokio::time::sleep(hour)).await?));
    /// sim.run()?;
    /// assert_eq!(sim.elapsed(), hour);
    /// # std::io::Result::Ok(())
    /// ```
    pub fn with_tokio(mut self) -> Self {
        self.world.has_tokio = true;
        self
    }

    /// Has a host that [restarts](super::Sim::restart) tell its old peers nothing, as after a real loss of
    /// power. Each gets its reset only when it next sends, so a read with no deadline waits for ever.
    pub fn silent_restarts(mut self) -> Self {
        self.world.restarts_silently = Some(true);
        self
    }

    /// Has a host that [restarts](super::Sim::restart) reset its old connections at once, which spares
    /// a test's clients a deadline. Without this or [`silent_restarts`](Self::silent_restarts), the seed
    /// chooses between the two.
    pub fn announced_restarts(mut self) -> Self {
        self.world.restarts_silently = Some(false);
        self
    }

    /// Lets a run go on after a panic that a real program would survive: that of a task whose result
    /// nobody takes, or one that an `Acceptor` or a `Connector` catches. It also goes on after an error
    /// of such a task.
    pub fn tolerate_panics(mut self) -> Self {
        self.world.tolerates_panics = true;
        self
    }

    /// Has [`Sim::run`](super::Sim::run) fail once the simulated time is past `limit`. Without this, it gives up when
    /// it has run for both a simulated day and five million switches of thread.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// Leaves the bytes that programs send and write out of the fingerprint, and keeps their lengths.
    /// This is for programs that need real randomness, such as for salts or keys.
    pub fn ignore_contents(mut self) -> Self {
        self.world.hashes_contents = false;
        self
    }

    /// Keeps a record of all that happens, for [`Sim::write_timeline`](super::Sim::write_timeline). The run stays the same.
    pub fn record(mut self) -> Self {
        self.world.records = true;
        self
    }
}
