//! What a peer does, and when the near side begins to read and to write, worked out from a seed.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;

use crate::support::{MS, is_wine, pattern};

const IS_LINUX: bool = cfg!(target_os = "linux");
/// Every transport holds this many bytes, in this many sends, while nobody reads.
const SURE_TO_FIT: (usize, usize) = (3000, 100);
pub(crate) const LONGEST_MESSAGE: usize = 60_000;

/// The first `len` bytes of what either side sends. Copying is much quicker than making them anew,
/// and the period is prime, so a loss or a swap still shows.
pub(crate) fn content(len: usize) -> Vec<u8> {
    static PERIOD: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(65_521));
    let mut bytes = PERIOD.repeat(len / PERIOD.len());
    bytes.extend_from_slice(&PERIOD[..len % PERIOD.len()]);
    bytes
}

/// What the near side reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    UnixStream,
    /// A `SOCK_SEQPACKET` socket, adopted as a device.
    Messages,
    Pipe,
    Fifo,
    TerminalMaster,
    TerminalSlave,
}

impl Transport {
    /// Whether the peer opens its end by name, and so can come back after an end.
    pub(crate) fn reopens(self) -> bool {
        matches!(self, Self::Fifo | Self::TerminalMaster)
    }
}

/// The peer takes these in order, on a thread of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Open,
    /// Sends `len` bytes, `times` over, each time with `descriptors` descriptors.
    Send {
        len: usize,
        times: usize,
        descriptors: usize,
    },
    /// Sends one byte of urgent data, which is no part of the stream.
    SendUrgent,
    Pause(Duration),
    /// Lets the near side read up to the next end.
    StartReading,
    /// Waits until the near side is about to make its first read.
    AwaitFirstRead,
    /// Waits until the near side has read all that was sent.
    AwaitBytes,
    /// Waits until the near side has seen the last `Close`.
    AwaitEnd,
    StartWriting,
    /// Waits until the near side has written all that the connection holds.
    AwaitFullBuffer,
    /// Waits until a write of the near side has failed.
    AwaitWriter,
    /// Reads all that the near side writes.
    ReceiveAll,
    HalfClose,
    Close,
    Reset,
    /// Reads nothing, until the near side's system gives the connection up.
    TimeOut,
}

/// What the near side writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writes {
    Nothing,
    Bytes(usize),
    /// The system reports a failure once, so these may take it before a read can.
    UntilFailure,
}

impl Writes {
    /// The length of each write. They grow, so that the later ones wait for the peer.
    pub(crate) fn lengths(self) -> impl Iterator<Item = usize> {
        let mut left = match self {
            Self::Nothing => 0,
            Self::Bytes(count) => count,
            Self::UntilFailure => usize::MAX,
        };
        let mut most = 1;
        std::iter::from_fn(move || {
            let len = most.min(left);
            (left, most) = (left - len, (most * 8).min(LONGEST_MESSAGE));
            (len > 0).then_some(len)
        })
    }
}

/// Which threads read and write with Otus.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Threads {
    /// One thread runs a `LocalContext`.
    Local,
    /// The thread of a `LocalContext` writes, and another reads.
    LocalAndGuest,
    /// One thread runs an `IoContext`.
    Shared,
    /// Two threads run an `IoContext`, whose tasks read and write.
    TwoRunners,
    /// Two threads make blocking calls on an `IoContext`: one reads, and one writes.
    TwoCallers,
}

#[derive(Debug)]
pub(crate) struct Script {
    pub(crate) transport: Transport,
    pub(crate) threads: Threads,
    pub(crate) writes: Writes,
    pub(crate) keeps_descriptors: bool,
    /// Once it has this many bytes, Otus hands the stream back to `std`, which reads the rest.
    pub(crate) hands_back_at: Option<usize>,
    /// Picks the kind and the size of each of Otus's reads.
    pub(crate) read_seed: u64,
    pub(crate) steps: Vec<Step>,
}

impl Script {
    pub(crate) fn new(transport: Transport, seed: u64) -> Self {
        use Threads::*;

        let random = &mut Rng::with_seed(seed ^ (transport as u64) << 56);
        let (ending, writes) = ending(transport, random);
        let mut steps = Vec::new();
        for visit in 0..if transport.reopens() { random.usize(1..=3) } else { 1 } {
            let mut more = Vec::from_iter(transport.reopens().then_some(Step::Open));
            let opened = more.len();
            more.extend(traffic(transport, random));
            more.extend(ending.iter().filter(|&&step| visit == 0 || step != Step::ReceiveAll));
            if visit == 0 {
                start_writing(&mut more, opened, writes, random);
            }
            // Between two visits, `std` would read the same end again and again.
            start_reading(&mut more, if visit == 0 { 0 } else { opened }, random);
            steps.extend(more);
            steps.extend(transport.reopens().then_some(Step::AwaitEnd));
        }
        let mut script = Self {
            transport,
            threads: random.choice([Local, LocalAndGuest, Shared, TwoRunners, TwoCallers]).unwrap(),
            writes,
            keeps_descriptors: transport == Transport::UnixStream && random.u8(..3) == 0,
            hands_back_at: None,
            read_seed: random.u64(..),
            steps,
        };
        // `into_std` would end the writes, and has no way to return descriptors or boundaries.
        let can_hand_back = IS_LINUX
            && matches!(transport, Transport::Tcp | Transport::UnixStream | Transport::Pipe)
            && writes == Writes::Nothing
            && !script.keeps_descriptors;
        if can_hand_back && random.u8(..3) == 0 {
            script.hands_back_at = Some(random.usize(..=2 * script.len()).min(script.len()));
        }
        script
    }

    /// A reset comes while a read waits on one thread and a write on another. Few of the scripts of
    /// `new` are like this, and it takes many to meet the rarer orders of waking.
    pub(crate) fn race_for_a_reset(seed: u64) -> Self {
        use Step::*;

        let random = &mut Rng::with_seed(seed);
        let mut steps = vec![StartReading, AwaitFirstRead, StartWriting];
        steps.extend(traffic(Transport::Tcp, random));
        steps.extend([AwaitFullBuffer, Pause(3 * MS), Reset, AwaitWriter]);
        Self {
            transport: Transport::Tcp,
            threads: if random.u8(..4) == 0 { Threads::TwoRunners } else { Threads::TwoCallers },
            writes: Writes::UntilFailure,
            keeps_descriptors: false,
            hands_back_at: None,
            read_seed: random.u64(..),
            steps,
        }
    }

    /// How many bytes the peer sends.
    pub(crate) fn len(&self) -> usize {
        self.steps.iter().map(bytes_of).sum()
    }

    /// How many ends the near side must see.
    pub(crate) fn ends(&self) -> usize {
        self.steps.iter().filter(|&&step| step == Step::StartReading).count()
    }

    /// A reset that follows a half-close comes too late to spoil the stream.
    pub(crate) fn ends_cleanly(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::HalfClose | Step::Close))
    }

    /// How many bytes a read that begins at `offset` may wait for, if the peer will wait for it.
    pub(crate) fn bytes_before_wait(&self, offset: usize) -> Option<usize> {
        let mut sent = 0;
        self.steps.iter().find_map(|step| {
            sent += bytes_of(step);
            (*step == Step::AwaitBytes && sent > offset).then(|| sent - offset)
        })
    }
}

fn bytes_of(step: &Step) -> usize {
    if let Step::Send { len, times, .. } = step { len * times } else { 0 }
}

fn pause(random: &mut Rng) -> Step {
    let most = if random.bool() { 100 } else { 3000 };
    Step::Pause(Duration::from_micros(random.u64(..most)))
}

/// All that comes before the ending.
fn traffic(transport: Transport, random: &mut Rng) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut has_urgent = false;
    for _ in 0..random.usize(..5) {
        let passes_descriptors = transport == Transport::UnixStream && random.bool();
        let descriptors = if passes_descriptors { random.usize(1..=3) } else { 0 };
        let send = |len, times| Step::Send { len, times, descriptors };
        match random.u8(..10) {
            0..3 => steps.push(send(random.usize(1..500), 1)),
            3..5 => steps.push(send(random.usize(1..20), random.usize(2..80))),
            5 => steps.push(send(random.usize(1..=LONGEST_MESSAGE), random.usize(1..6))),
            6 => steps.push(Step::AwaitBytes),
            7 | 8 if transport == Transport::Tcp && IS_LINUX => {
                // A new urgent byte turns an earlier one that has not been passed into plain data.
                if std::mem::replace(&mut has_urgent, true) {
                    steps.extend([send(1, 1), Step::AwaitBytes]);
                }
                steps.push(Step::SendUrgent);
            }
            _ => steps.push(pause(random)),
        }
    }
    steps
}

/// How the peer ends, and writes of the near side that cannot change that.
fn ending(transport: Transport, random: &mut Rng) -> (Vec<Step>, Writes) {
    use Step::*;
    use Transport::*;

    let most = if random.bool() { 100 } else { 300_000 };
    let (some, endless) = match random.bool() {
        true => (Writes::Bytes(random.usize(1..most)), Writes::UntilFailure),
        false => (Writes::Nothing, Writes::Nothing),
    };
    match (transport, random.u8(..10)) {
        (Pipe | Fifo, _) => (vec![Close], Writes::Nothing),
        // A hang-up discards the input that the slave has not read.
        (TerminalSlave, _) => (vec![ReceiveAll, AwaitBytes, Close], some),
        // A socket that is closed with bytes unread is reset.
        (TerminalMaster, _) | (_, 0..2) => (vec![ReceiveAll, Close], some),
        // Under Wine, `std` itself has no one result for the rest: a reset often shows as a clean
        // end, and the peer's half-close can fail a write that is waiting.
        _ if is_wine() => (vec![ReceiveAll, HalfClose], some),
        (_, 2..4) => (vec![HalfClose, ReceiveAll], some),
        // Other systems discard unread bytes at a reset.
        _ if !IS_LINUX => (vec![AwaitBytes, Reset], Writes::Nothing),
        // A message socket reports a reset ahead of the messages that it holds.
        (Messages, _) => (vec![AwaitBytes, Reset], endless),
        (Tcp, 4) => (vec![HalfClose, Reset], endless),
        (Tcp, 5) => (vec![TimeOut], endless),
        // A read and a write that both wait race for the one report of the failure.
        (_, 6 | 7) => (vec![AwaitFullBuffer, pause(random), Reset], Writes::UntilFailure),
        (_, 8) => (vec![pause(random), Reset], endless),
        _ => (vec![Reset], endless),
    }
}

/// Favours the first and the last place, which are few among all and yet the commonest in use.
fn place(first: usize, last: usize, random: &mut Rng) -> usize {
    match random.u8(..3) {
        0 => first,
        1 => last,
        _ => random.usize(first..=last),
    }
}

fn start_writing(steps: &mut Vec<Step>, first: usize, writes: Writes, random: &mut Rng) {
    let needs_writer = |step: &Step| matches!(step, Step::ReceiveAll | Step::AwaitFullBuffer);
    let last = steps.iter().position(needs_writer).unwrap_or(steps.len());
    steps.insert(place(first, last, random), Step::StartWriting);
    if writes == Writes::UntilFailure {
        steps.push(Step::AwaitWriter);
    }
}

/// Starts the reads at any moment until the peer could not go on without them.
fn start_reading(steps: &mut Vec<Step>, first: usize, random: &mut Rng) {
    let (mut bytes, mut sends) = (0, 0);
    let needs_reader = |step: &Step| {
        if let Step::Send { times, .. } = step {
            (bytes, sends) = (bytes + bytes_of(step), sends + times);
        }
        *step == Step::AwaitBytes || bytes > SURE_TO_FIT.0 || sends > SURE_TO_FIT.1
    };
    let last = steps.iter().position(needs_reader).unwrap_or(steps.len());
    let start = [Step::StartReading, Step::AwaitFirstRead, pause(random)];
    let at = place(first, last, random);
    steps.splice(at..at, start.into_iter().take(random.usize(1..=start.len())));
}
