//! The simulation's loop, and what a test does to its hosts.

use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::builder::{Builder, probability};
use super::current::Process;
use super::failure;
use super::host::{Host, Main, Running, run_main_thread};
use super::kernel::network::address_of;
use super::kernel::world::{Failure, Next, World};
use super::stacks::{Stacks, set_aside};
use crate::base::ambient;
use crate::executor::Handle;
use crate::scheduler::Clock;

/// Without a time limit, a run that is past both of these is taken never to end.
const LONG_TIME: Duration = Duration::from_secs(24 * 60 * 60);
const MANY_SWITCHES: u64 = 5_000_000;
/// How often the threads of a crashed host may wait for each other in their destructors.
const UNWINDING_ROUNDS: usize = 1000;

/// A simulation: hosts, the network between them, and a clock. The [module](super) has an example.
///
/// Nothing happens except within [`run`](Self::run) and [`run_for`](Self::run_for), which run all
/// hosts on the calling thread. Between those calls a test may crash hosts and cut links.
///
/// # Panics
/// A method that takes the name of a host panics if there is no such host.
pub struct Sim {
    seed: u64,
    pub(super) settings: Builder,
    pub(super) world: Arc<World>,
    pub(super) hosts: Vec<Host>,
    stacks: Stacks,
    running_clients: Rc<Cell<usize>>,
}

/// Why the loop has stopped, if nothing failed.
enum Stop {
    Done,
    TimeIsUp,
    Stuck,
}

impl Builder {
    /// Makes a simulation with no hosts.
    pub fn build(&self, seed: u64) -> Sim {
        let world = World::new(seed, self.world.clone());
        let (hosts, stacks, running_clients) = Default::default();
        Sim { seed, settings: self.clone(), world, hosts, stacks, running_clients }
    }
}

impl Sim {
    /// A simulation with the default settings, and no hosts.
    pub fn new(seed: u64) -> Self {
        Self::builder().build(seed)
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Adds a host that runs `program`, which is called again at each [`restart`](Self::restart).
    /// An error or a panic of the program fails the run. If it ends well, its tasks carry on.
    ///
    /// # Panics
    /// If the name is taken. Like other host names, it is the same in any case.
    #[track_caller]
    pub fn host<F>(&mut self, name: impl AsRef<str>, program: impl Fn(Handle) -> F + 'static)
    where
        F: Future<Output = io::Result<()>> + 'static,
    {
        let host = self.add_host(name.as_ref());
        self.hosts[host].program = Some(Rc::new(move |io| Box::pin(program(io))));
        self.restart(name);
    }

    /// Like [`host`](Self::host), but [`run`](Self::run) waits for `program` to end, and the host
    /// cannot be restarted.
    #[track_caller]
    pub fn client<F>(&mut self, name: impl AsRef<str>, program: impl FnOnce(Handle) -> F + 'static)
    where
        F: Future<Output = io::Result<()>> + 'static,
    {
        let host = self.add_host(name.as_ref());
        let running = Running::new(&self.running_clients, &self.hosts[host]);
        self.start(host, Some(running), |io| Box::pin(program(io)));
    }

    #[track_caller]
    fn add_host(&mut self, name: &str) -> usize {
        assert!(self.world.find_host(name).is_none(), "there is a host named {name:?} already");
        let (program, process, is_awaited) = Default::default();
        self.hosts.push(Host { name: name.to_owned(), program, process, is_awaited });
        self.world.add_host(name)
    }

    #[track_caller]
    fn find(&self, name: impl AsRef<str>) -> usize {
        let name = name.as_ref();
        let Some(host) = self.world.find_host(name) else { panic!("no host is named {name:?}") };
        host
    }

    fn start(
        &mut self,
        host: usize,
        client: Option<Running>,
        main: impl FnOnce(Handle) -> Main + 'static,
    ) {
        self.world.start(host);
        let (process, threads) =
            (Process::new(&self.world, host), self.settings.threads.unwrap_or(1));
        self.hosts[host].process = Some(process.clone());
        let (thread, own) = (self.world.add_thread(host, "main"), process.clone());
        self.give_stack(host, thread, move || run_main_thread(&own, threads, client, main));
    }

    fn give_stack(&mut self, host: usize, thread: usize, body: impl FnOnce() + 'static) {
        let process = self.hosts[host].process.clone().expect("a host that has threads is up");
        if let Err(error) = self.stacks.add(process.clone(), thread, body) {
            process.fail(crate::base::error::while_doing("mapping a thread's stack", error));
        }
    }

    /// Runs until every client has ended.
    ///
    /// # Errors
    /// If a program fails or panics, if the clients wait for something that can never happen, or if
    /// the [time limit](Builder::time_limit) passes. The error names the host, the time and the seed.
    pub fn run(&mut self) -> io::Result<()> {
        let (limit, long) = (self.settings.time_limit, Clock::add(self.world.now(), LONG_TIME));
        let until = limit.map_or(u64::MAX, |limit| Clock::add(0, limit));
        let mut switches = 0;
        let stop = self.run_until(until, |sim| {
            switches += 1;
            let is_endless = limit.is_none() && switches > MANY_SWITCHES && sim.world.now() > long;
            let is_done = sim.running_clients.get() == 0;
            is_done.then_some(Stop::Done).or(is_endless.then_some(Stop::TimeIsUp))
        })?;
        match stop {
            Stop::Done => Ok(()),
            Stop::TimeIsUp => {
                if limit.is_some() {
                    self.world.skip_to(until.max(self.world.now()));
                }
                Err(self.unfinished(io::ErrorKind::TimedOut, "the time limit passed"))
            }
            Stop::Stuck => Err(self.unfinished(io::ErrorKind::Deadlock, "deadlock")),
        }
    }

    /// Runs for `duration` of simulated time, whether or not there are clients.
    ///
    /// # Errors
    /// If a program fails or panics. The error names the host, the time and the seed.
    pub fn run_for(&mut self, duration: Duration) -> io::Result<()> {
        let until = Clock::add(self.world.now(), duration).min(u64::MAX / 2);
        self.run_until(until, |_| None)?;
        self.world.skip_to(until);
        Ok(())
    }

    fn run_until(
        &mut self,
        until: u64,
        mut should_stop: impl FnMut(&Self) -> Option<Stop>,
    ) -> io::Result<Stop> {
        outside_threads(|| {
            loop {
                if let Some(Failure { host, error }) = self.world.take_failure() {
                    self.world.note(host, "failure");
                    let text =
                        format!("host {:?} failed {}: {error}", self.hosts[host].name, self.when());
                    return Err(failure::error(error.kind(), text));
                } else if let Some(stop) = should_stop(self) {
                    return Ok(stop);
                }
                match self.world.next(until) {
                    Next::Resume(thread) => self.switch_to(thread),
                    Next::Start { thread, host, body } => {
                        self.give_stack(host, thread, body);
                        self.switch_to(thread);
                    }
                    Next::TimeIsUp => return Ok(Stop::TimeIsUp),
                    Next::Stuck => return Ok(Stop::Stuck),
                }
            }
        })
    }

    fn switch_to(&mut self, thread: usize) {
        if self.stacks.has(thread) && self.stacks.resume(thread) {
            self.world.remove_thread(thread);
        }
    }

    fn when(&self) -> String {
        format!("at {:?} with seed {}", self.elapsed(), self.seed)
    }

    fn unfinished(&self, kind: io::ErrorKind, what: &str) -> io::Error {
        let awaited = self.hosts.iter().filter(|host| host.is_awaited.get());
        let names: Vec<_> = awaited.map(|host| format!("{:?}", host.name)).collect();
        let mut report = format!("{what} {}, waiting for {}", self.when(), names.join(", "));
        self.hosts.iter().for_each(|host| failure::describe_tasks(host, &mut report));
        failure::error(kind, report)
    }

    /// Cuts a host's power, unless it is down already. Its tasks are dropped, and nothing that their
    /// destructors do reaches the network or the disk. Its peers hear nothing. Its disk keeps what was
    /// synced, and loses or tears the rest. A client that crashes has ended.
    #[track_caller]
    pub fn crash(&mut self, name: impl AsRef<str>) {
        self.crash_host(self.find(name));
    }

    fn crash_host(&mut self, host: usize) {
        let Some(process) = self.hosts[host].process.take() else { return };
        process.set_crashed();
        self.world.crash(host);
        // The youngest go first, since a thread often waits for those that it has started.
        let mut threads = self.world.threads_of(host);
        threads.reverse();
        outside_threads(|| {
            let mut left = threads.clone();
            (0..UNWINDING_ROUNDS).for_each(|_| left.retain(|&thread| !self.stacks.unwind(thread)));
            left.into_iter().for_each(|thread| self.stacks.leak(thread));
            threads.into_iter().for_each(|thread| self.world.remove_thread(thread));
            let globals = process.globals.lock().take();
            drop(globals);
        });
    }

    /// Starts a host's program again, with the disk as the crash left it. A host that is up is
    /// [crashed](Self::crash) first. The peers of its old connections then get a reset, unless
    /// restarts are [silent](Builder::silent_restarts).
    ///
    /// # Panics
    /// If the host is a client.
    #[track_caller]
    pub fn restart(&mut self, name: impl AsRef<str>) {
        let host = self.find(name);
        let Some(program) = self.hosts[host].program.clone() else {
            panic!("{:?} is a client, and only a host can be restarted", self.hosts[host].name)
        };
        self.crash_host(host);
        self.start(host, None, move |io| program(io));
    }

    /// Stops a host's threads, as `SIGSTOP` or a suspended virtual machine would. Its clock goes on,
    /// and its system still takes connections and fills the sockets' buffers.
    #[track_caller]
    pub fn pause(&mut self, name: impl AsRef<str>) {
        self.world.set_paused(self.find(name), true);
    }

    /// Undoes [`pause`](Self::pause). A crash does so too.
    #[track_caller]
    pub fn resume(&mut self, name: impl AsRef<str>) {
        self.world.set_paused(self.find(name), false);
    }

    /// Cuts the link between two hosts. Datagrams are lost. TCP keeps trying, and so loses nothing if
    /// the link is repaired within 15 minutes, or 2 for a new connection.
    #[track_caller]
    pub fn partition(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        self.partition_one_way(&one, &other);
        self.partition_one_way(other, one);
    }

    /// Cuts the link in one direction: nothing from `from` reaches `to`.
    #[track_caller]
    pub fn partition_one_way(&mut self, from: impl AsRef<str>, to: impl AsRef<str>) {
        self.world.set_link(self.find(from), self.find(to), true);
    }

    /// Restores the link between two hosts, in both directions.
    #[track_caller]
    pub fn repair(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        let (one, other) = (self.find(one), self.find(other));
        self.world.set_link(one, other, false);
        self.world.set_link(other, one, false);
    }

    /// Changes the [size](Builder::disk_capacity) of one host's disk. Its files stay, even if they no
    /// longer fit.
    #[track_caller]
    pub fn set_disk_capacity(&mut self, name: impl AsRef<str>, bytes: u64) {
        self.world.change_disk(self.find(name), Some(bytes), None);
    }

    /// Changes the [rate of errors](Builder::disk_error_rate) of one host's disk.
    #[track_caller]
    pub fn set_disk_error_rate(&mut self, name: impl AsRef<str>, rate: f64) {
        self.world.change_disk(self.find(name), None, Some(probability(rate)));
    }

    /// The address that a host's name resolves to.
    #[track_caller]
    pub fn address(&self, name: impl AsRef<str>) -> IpAddr {
        address_of(self.find(name))
    }

    /// A number that the seed chooses, with which a test can decide what fails and when. Programs
    /// have [`Handle::random`].
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn random(&mut self, range: Range<u64>) -> u64 {
        assert!(!range.is_empty(), "the range {range:?} is empty");
        range.start + self.world.random_below(range.end - range.start)
    }

    /// The seed that it was made with.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The simulated time since the start.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.world.now())
    }

    /// A hash of all that has happened: when each thread ran, and what was sent and written. It is
    /// the same for the same seed, programs and version of Otus, on every platform.
    pub fn fingerprint(&self) -> u64 {
        self.world.fingerprint()
    }
}

/// Runs `body`, which switches to simulated threads, so that they inherit nothing from the caller.
fn outside_threads<R>(body: impl FnOnce() -> R) -> R {
    set_aside(|| ambient::without_tokio_budget(body))
}

/// Crashes every host.
impl Drop for Sim {
    fn drop(&mut self) {
        (0..self.hosts.len()).for_each(|host| self.crash_host(host));
        self.world.clear();
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Sim");
        fields.field("seed", &self.seed).field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
