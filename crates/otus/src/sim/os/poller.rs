//! A context's hold on its poller.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::socket::Socket;
use crate::sim::current;
use crate::sim::kernel::events::{Call, Event};
use crate::sim::kernel::pollers::{News, PollerState};
use crate::sim::kernel::process::Process;
use crate::sim::kernel::settings::Conditions;
use crate::sim::kernel::socket::Role;
use crate::sim::kernel::table::Key;
use crate::sim::kernel::threads::Wait;

pub(in crate::driver) struct Poller {
    pub(in crate::driver) process: Arc<Process>,
    key: Key,
}

impl Poller {
    pub(in crate::driver) fn new(process: Arc<Process>) -> io::Result<Self> {
        let key = process.lock()?.pollers.insert(PollerState::default());
        Ok(Self { process, key })
    }

    /// The calling thread, if it belongs to the poller's host.
    pub(in crate::driver) fn own_thread(&self) -> io::Result<usize> {
        let refuse = || current::unsupported("running a host's context from outside that host");
        self.process.own_thread().ok_or_else(refuse)
    }

    /// From now on, each change of `socket` is announced under `key`. Returns false if its end has
    /// come already, and so will not be.
    pub(in crate::driver) fn watch(&self, socket: &Socket, key: u32) -> io::Result<bool> {
        if !Arc::ptr_eq(&socket.process, &self.process) {
            return Err(current::unsupported("moving a socket to another host"));
        }
        let socket = &mut self.process.lock()?.sockets[socket.key];
        socket.watcher = Some((self.key, key));
        Ok(!matches!(&socket.role, Role::Stream(stream) if stream.has_ended()))
    }

    #[inline]
    pub(in crate::driver) fn one_in(&self, count: u64) -> bool {
        self.process.lock().is_ok_and(|mut state| state.random.one_in(count))
    }

    pub(in crate::driver) fn announce(&self, news: News) {
        if let Ok(mut state) = self.process.lock() {
            state.announce(self.key, news);
        }
    }

    /// Announces `call` once it has taken as long as the disk does.
    pub(in crate::driver) fn begin_call(&self, call: usize, is_sync: bool) {
        let Ok(mut guard) = self.process.lock() else { return };
        let (state, thread) = (&mut *guard, self.process.own_thread());
        if let Some(id) = thread {
            state.threads.all[id].disk_calls += 1;
        }
        let Conditions { disk_latency, sync_latency, .. } = &state.conditions;
        let latency = if is_sync { sync_latency } else { disk_latency };
        let time = state.events.now + state.random.time_within(latency);
        let call = Call { poller: self.key, number: call, thread };
        state.events.schedule(time, Event::CallEnded(Box::new(call)));
    }

    /// Gives the oldest news, and whether there is more, which the caller must then take too. The
    /// calling thread no longer waits for any.
    #[inline]
    pub(in crate::driver) fn take_news(&self) -> Option<(News, bool)> {
        let poller = &mut self.process.lock().ok()?.pollers[self.key];
        if !poller.sleepers.is_empty() {
            let thread = self.process.own_thread();
            poller.sleepers.retain(|&sleeper| Some(sleeper) != thread);
        }
        Some((poller.news.pop_front()?, !poller.news.is_empty()))
    }

    /// Waits for news, a [`wake`](Process::wake) or the timeout, after which the thread must take the
    /// news. `is_blocking` tells a thread that waits for one operation from one that waits for jobs.
    pub(in crate::driver) fn wait(
        &self,
        thread: usize,
        timeout: Option<Duration>,
        is_blocking: bool,
    ) -> io::Result<()> {
        if let Ok(mut state) = self.process.lock()
            && state.pollers[self.key].news.is_empty()
            && timeout != Some(Duration::ZERO)
        {
            state.pollers[self.key].sleepers.push(thread);
            if is_blocking {
                state.threads.hold_host_for_disk(thread);
            }
            drop(state);
            current::wait(Wait::Wake(timeout));
        } else {
            current::work(false);
        }
        self.process.check_alive()
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        // After a crash the key may be that of a world which has been cleared, and so names nothing.
        self.process.world.state.lock().pollers.remove(self.key);
    }
}
