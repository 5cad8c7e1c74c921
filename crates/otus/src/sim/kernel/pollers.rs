//! The counterpart of an epoll set or a ring: each context has one, and hears through it of its
//! sockets and of the calls that have ended.

use std::collections::VecDeque;
use std::io;

use super::events::Call;
use super::table::{Key, Table};
use super::threads::Threads;

/// Something for the back end to report. Objects are named by their keys in the registry.
pub(crate) enum News {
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
pub(crate) struct PollerState {
    pub(crate) news: VecDeque<News>,
    pub(crate) sleepers: Vec<usize>,
}

impl Table<PollerState> {
    #[inline]
    pub(crate) fn announce(&mut self, key: Key, news: News, threads: &mut Threads) {
        let Some(poller) = self.get_mut(key) else { return };
        poller.news.push_back(news);
        // Whoever was woken for the earlier news takes this too.
        if poller.news.len() == 1
            && let Some(sleeper) = poller.sleepers.pop()
        {
            threads.wake(sleeper);
        }
    }

    pub(crate) fn end_call(&mut self, call: Call, threads: &mut Threads) {
        self.announce(call.poller, News::CallEnded(call.number), threads);
        let Some(id) = call.thread else { return };
        // The thread may have ended, and another have taken its number.
        if let Some(thread) = threads.all.get_mut(id) {
            thread.disk_calls = thread.disk_calls.saturating_sub(1);
        }
        if self.get(call.poller).is_some_and(|poller| poller.sleepers.contains(&id)) {
            threads.wake(id);
        }
    }
}
