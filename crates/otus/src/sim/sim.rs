//! The simulation's loop.

use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::builder::Builder;
use super::current::{Process, unsupported};
use super::failure;
use super::host::{Host, Main, Running, run_main_thread};
use super::kernel::network::address_of;
use super::kernel::world::{Failure, Next, Stop, World};
use super::refusals::screen_if_needed;
use super::runtime::Runtime;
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
/// Nothing happens except within [`run`](Self::run), [`run_for`](Self::run_for) and
/// [`run_until`](Self::run_until), which run all hosts on the calling thread.
/// Between those calls a test may crash hosts and cut links.
///
/// # Panics
/// A method that takes the name of a host panics if there is no such host.
pub struct Sim {
    seed: u64,
    pub(super) settings: Builder,
    pub(super) world: Arc<World>,
    pub(super) hosts: Vec<Host>,
    stacks: Stacks,
    /// Each running client has a clone, so the loop need not look at every host.
    clients: Rc<()>,
}

impl Builder {
    /// Makes a simulation with no hosts.
    pub fn build(&self, seed: u64) -> Sim {
        let world = World::new(seed, self.world.clone());
        let (hosts, stacks, clients) = Default::default();
        Sim { seed, settings: self.clone(), world, hosts, stacks, clients }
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
        let program: Rc<dyn Fn(Handle) -> Main> = Rc::new(move |io| Box::pin(program(io)));
        self.hosts[host].program = Some(program.clone());
        self.start(host, move |io| program(io));
    }

    /// Like [`host`](Self::host), but [`run`](Self::run) waits for `program` to end, and the host
    /// cannot be restarted.
    #[track_caller]
    pub fn client<F>(&mut self, name: impl AsRef<str>, program: impl FnOnce(Handle) -> F + 'static)
    where
        F: Future<Output = io::Result<()>> + 'static,
    {
        let host = self.add_host(name.as_ref());
        self.start(host, |io| Box::pin(program(io)));
    }

    #[track_caller]
    fn add_host(&mut self, name: &str) -> usize {
        let is_free = self.world.state.lock().find_host(name).is_none();
        assert!(is_free, "there is a host named {name:?} already");
        let (program, process, runtime, running) = Default::default();
        self.hosts.push(Host { name: name.to_owned(), program, process, runtime, running });
        self.world.add_host(name)
    }

    #[track_caller]
    pub(super) fn find(&self, name: impl AsRef<str>) -> usize {
        let name = name.as_ref();
        let found = self.world.state.lock().find_host(name);
        let Some(host) = found else { panic!("no host is named {name:?}") };
        host
    }

    pub(super) fn start(&mut self, host: usize, main: impl FnOnce(Handle) -> Main + 'static) {
        self.world.start(host);
        let is_client = self.hosts[host].program.is_none();
        let running = Rc::new(Running { _client: is_client.then(|| self.clients.clone()) });
        self.hosts[host].running = Rc::downgrade(&running);
        let (process, threads) =
            (Process::new(&self.world, host), self.settings.threads.unwrap_or(1));
        self.hosts[host].process = Some(process.clone());
        let thread = self.world.state.lock().add_thread(host, "main".to_owned(), None);
        let own = process.clone();
        self.give_stack(host, thread, move || run_main_thread(&own, threads, running, main));
        if self.settings.world.has_tokio {
            let thread = self.world.state.lock().add_thread(host, "tokio".to_owned(), None);
            let runtime = match Runtime::new(process.clone(), thread) {
                Ok(runtime) => Rc::new(runtime),
                Err(error) => return process.fail(error),
            };
            self.hosts[host].runtime = Some(runtime.clone());
            self.give_stack(host, thread, move || runtime.run_thread());
        }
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
        let stop = self.run_within_limit(|sim| Rc::strong_count(&sim.clients) == 1)?;
        if stop == Stop::Done {
            return Ok(());
        }
        let clients = self.hosts.iter().filter(|host| host.program.is_none() && host.is_running());
        let names: Vec<_> = clients.map(|host| format!("{:?}", host.name)).collect();
        Err(self.unfinished(stop, &names.join(", ")))
    }

    /// Runs until `condition` holds, so that a test can cause a fault at just that point. It is asked
    /// each time that a thread of a host begins to wait.
    ///
    /// ```
    /// use otus::{fs::File, sim::Sim};
    /// use std::{cell::Cell, rc::Rc};
    ///
    /// let (mut sim, has_written) = (Sim::new(7), Rc::new(Cell::new(false)));
    /// let flag = has_written.clone();
    /// sim.client("writer", async move |io| {
    ///     let log = File::create(&io, "log").await?;
    ///     log.write_all("hoot").await?;
    ///     flag.set(true);
    ///     log.sync_data().await
    /// });
    /// sim.run_until(|_| has_written.get())?;
    /// assert!(sim.is_running("writer"));
    /// sim.crash("writer");
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Errors
    /// As for [`run`](Self::run). It is a deadlock if nothing more can happen before the condition holds.
    pub fn run_until(&mut self, condition: impl FnMut(&Self) -> bool) -> io::Result<()> {
        match self.run_within_limit(condition)? {
            Stop::Done => Ok(()),
            stop => Err(self.unfinished(stop, "the condition")),
        }
    }

    fn run_within_limit(&mut self, mut is_done: impl FnMut(&Self) -> bool) -> io::Result<Stop> {
        let (limit, long) = (self.settings.time_limit, Clock::add(self.world.now(), LONG_TIME));
        let until = limit.map_or(u64::MAX, |limit| Clock::add(0, limit));
        let mut switches = 0;
        let stop = self.run_loop(until, |sim| {
            switches += 1;
            let is_endless = limit.is_none() && switches > MANY_SWITCHES && sim.world.now() > long;
            is_done(sim).then_some(Stop::Done).or(is_endless.then_some(Stop::TimeIsUp))
        })?;
        if stop == Stop::TimeIsUp && limit.is_some() {
            self.world.skip_to(until.max(self.world.now()));
        }
        Ok(stop)
    }

    /// Runs for `duration` of simulated time, whether or not there are clients.
    ///
    /// # Errors
    /// If a program fails or panics. The error names the host, the time and the seed.
    pub fn run_for(&mut self, duration: Duration) -> io::Result<()> {
        let until = Clock::add(self.world.now(), duration).min(u64::MAX / 2);
        self.run_loop(until, |_| None)?;
        self.world.skip_to(until);
        Ok(())
    }

    fn run_loop(
        &mut self,
        until: u64,
        mut should_stop: impl FnMut(&Self) -> Option<Stop>,
    ) -> io::Result<Stop> {
        let screen = screen_if_needed()?;
        let _screening = screen.as_ref().map(|screen| screen.enter());
        outside_threads(|| {
            loop {
                if let Some(Failure { host, error }) = self.world.take_failure() {
                    self.world.note(host, "failure", &error);
                    let text = format!(
                        "host {:?} failed {}: {error}",
                        self.hosts[host].name,
                        self.when(self.world.now())
                    );
                    return Err(failure::error(error.kind(), text));
                } else if let Some(stop) = should_stop(self) {
                    return Ok(stop);
                }
                let Next { thread, host, body } = match self.next(until) {
                    Ok(next) => next,
                    Err(stop) => return Ok(stop),
                };
                if let Some(body) = body {
                    self.give_stack(host, thread, body);
                }
                self.switch_to(thread, host);
                // A task that a host has spawned there would never run.
                if screen.as_ref().is_some_and(|screen| screen.metrics().num_alive_tasks() > 0) {
                    let error = unsupported("`tokio::spawn`, unless it is built `with_tokio`");
                    self.world.fail(Failure { host, error });
                }
            }
        })
    }

    fn runtimes(&self) -> impl Iterator<Item = &Runtime> {
        self.hosts.iter().filter_map(|host| host.runtime.as_deref())
    }

    /// Lets time pass until a thread is ready.
    fn next(&self, until: u64) -> Result<Next, Stop> {
        if self.settings.world.has_tokio {
            for runtime in self.runtimes().filter(|runtime| runtime.has_woken_task()) {
                runtime.wake();
            }
        }
        self.world.next(until)
    }

    fn switch_to(&mut self, thread: usize, host: usize) {
        let runtime = self.hosts[host].runtime.as_deref();
        let _current = runtime.map(Runtime::enter);
        if self.stacks.has(thread) && self.stacks.resume(thread) {
            self.world.remove_thread(thread);
        }
        if let Some(runtime) = runtime.filter(|runtime| !runtime.has_thread(thread)) {
            runtime.wake();
        }
    }

    fn when(&self, time: u64) -> String {
        format!("at {:?} with seed {}", Duration::from_nanos(time), self.seed)
    }

    fn unfinished(&self, stop: Stop, awaited: &str) -> io::Error {
        let (kind, what) = match stop {
            Stop::Stuck => (io::ErrorKind::Deadlock, "deadlock"),
            _ => (io::ErrorKind::TimedOut, "the time limit passed"),
        };
        // Since then, hosts with tokio have only looked for timers.
        let last_active = self.runtimes().map(Runtime::last_active).max();
        let time = last_active.filter(|_| stop == Stop::Stuck).unwrap_or(self.world.now());
        let mut report = format!("{what} {}, waiting for {awaited}", self.when(time));
        let idle_time = Duration::from_nanos(self.world.now() - time);
        for host in &self.hosts {
            failure::describe_tasks(host, idle_time, &mut report);
        }
        failure::error(kind, report)
    }

    /// Ends a host's process, if it has one. `stop` tells the world, after which the threads unwind.
    pub(super) fn end_process(&mut self, host: usize, stop: fn(&World, usize)) {
        let Some(process) = self.hosts[host].process.take() else { return stop(&self.world, host) };
        process.set_crashed();
        stop(&self.world, host);
        // The youngest go first, since a thread often waits for those that it has started.
        let mut threads = self.world.state.lock().threads.of_host(host).to_vec();
        threads.reverse();
        let runtime = self.hosts[host].runtime.take();
        let _current = runtime.as_deref().map(Runtime::enter);
        outside_threads(|| {
            // Those that never started go at once, since the others may wait for them.
            threads.retain(|&thread| {
                let has_stack = self.stacks.has(thread);
                if !has_stack {
                    self.world.remove_thread(thread);
                }
                has_stack
            });
            let mut left = threads.clone();
            for _ in 0..UNWINDING_ROUNDS {
                left.retain(|&thread| !self.stacks.unwind(thread));
            }
            for thread in left {
                self.stacks.leak(thread);
            }
            for thread in threads {
                self.world.remove_thread(thread);
            }
            let globals = process.globals.lock().take();
            drop(globals);
        });
    }

    /// Whether a host's program has yet to return. A crash or a kill ends it too.
    #[track_caller]
    pub fn is_running(&self, name: impl AsRef<str>) -> bool {
        self.hosts[self.find(name)].is_running()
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
        range.start + self.world.state.lock().random.below(range.end - range.start)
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
        self.world.state.lock().history.fingerprint
    }
}

/// Runs `body`, which switches to simulated threads, so that they inherit nothing from the caller.
fn outside_threads<R>(body: impl FnOnce() -> R) -> R {
    set_aside(|| ambient::without_tokio_budget(body))
}

/// Crashes every host.
impl Drop for Sim {
    fn drop(&mut self) {
        for host in 0..self.hosts.len() {
            self.end_process(host, World::crash);
        }
        self.world.clear();
    }
}

/// Shows the settings that the seed has chosen.
impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions = self.world.state.lock().conditions.clone();
        let mut fields = f.debug_struct("Sim");
        fields.field("seed", &self.seed).field("elapsed", &self.elapsed());
        fields.field("conditions", &conditions).finish_non_exhaustive()
    }
}
