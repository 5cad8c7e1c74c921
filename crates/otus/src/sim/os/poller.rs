//! The simulated system's counterpart of an epoll set or a ring: each context has one, and hears
//! through it of its sockets and of the calls that have ended.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::process::Process;
use super::socket::{Role, Socket};
use super::table::Key;
use super::world::{Event, State};
use crate::sim::current::{self, Process as _, Wait};

/// Something for the back end to report. Objects are named by their keys in the registry.
pub(in crate::driver) enum News {
    Readable(u32),
    Writable(u32),
    /// The connection has ended or failed, so calls in both directions have something to say.
    Ended(u32),
    /// A send request is over. With no result it had no effect.
    Sent(u32, Option<io::Result<usize>>),
    /// The call with this number may now be performed.
    CallEnded(usize),
}

#[derive(Default)]
pub(super) struct PollerState {
    news: VecDeque<News>,
    sleepers: Vec<usize>,
}

/// A call on the disk that has begun.
pub(super) struct Call {
    poller: Key,
    number: usize,
    /// The thread that made it, if that is one of the host's.
    thread: Option<usize>,
}

pub(in crate::driver) struct Poller {
    process: Arc<Process>,
    key: Key,
}

impl State {
    #[inline]
    pub(super) fn announce(&mut self, poller: Key, news: News) {
        let Some(poller) = self.pollers.get_mut(poller) else { return };
        poller.news.push_back(news);
        // Whoever was woken for the earlier news takes this too.
        if poller.news.len() == 1
            && let Some(sleeper) = poller.sleepers.pop()
        {
            self.wake(sleeper);
        }
    }

    pub(super) fn end_call(&mut self, Call { poller: key, number, thread }: Call) {
        self.announce(key, News::CallEnded(number));
        let Some(thread) = thread else { return };
        // The thread may have ended, and another have taken its number.
        self.disk_calls(thread).into_iter().for_each(|calls| *calls = calls.saturating_sub(1));
        if self.pollers.get(key).is_some_and(|poller| poller.sleepers.contains(&thread)) {
            self.wake(thread);
        }
    }
}

impl Poller {
    pub(in crate::driver) fn new(process: Arc<Process>) -> io::Result<Self> {
        let key = process.lock()?.pollers.insert(PollerState::default());
        Ok(Self { process, key })
    }

    pub(in crate::driver) fn has_crashed(&self) -> bool {
        self.process.has_crashed()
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
        _ = self.process.lock().map(|mut state| state.announce(self.key, news));
    }

    /// Announces `call` once it has taken as long as the disk does.
    pub(in crate::driver) fn begin_call(&self, call: usize) {
        let Ok(mut guard) = self.process.lock() else { return };
        let (state, thread) = (&mut *guard, self.process.own_thread());
        thread
            .and_then(|thread| state.disk_calls(thread))
            .into_iter()
            .for_each(|calls| *calls += 1);
        let time = state.now + state.random.time_within(&state.settings.disk_latency);
        let call = Call { poller: self.key, number: call, thread };
        state.schedule(time, Event::CallEnded(Box::new(call)));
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

    /// Waits for news, a [`wake`](Self::wake) or the timeout, after which the thread must take the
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
                state.hold_host_for_disk(thread);
            }
            drop(state);
            current::wait(Wait::Wake(timeout));
        } else {
            current::work(false);
        }
        self.process.check_alive()
    }

    pub(in crate::driver) fn wake(&self, thread: usize) {
        self.process.wake(thread);
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        // After a crash the key may be that of a world which has been cleared, and so names nothing.
        self.process.world.state.lock().pollers.remove(self.key);
    }
}
