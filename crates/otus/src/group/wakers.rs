//! A waker for each member, so that a wake costs the same however large the group is.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::base::lock::Lock;

#[derive(Default)]
pub(super) struct Wakers(Arc<Lock<Woken>>);

#[derive(Default)]
struct Woken {
    /// In the order of the wakes, perhaps with repeats.
    members: VecDeque<usize>,
    group: Option<Waker>,
}

struct Member {
    woken: Arc<Lock<Woken>>,
    index: usize,
}

impl Wakers {
    /// The waker of member `index`, which counts as woken so that it gets a first poll.
    pub(super) fn add(&self, index: usize) -> Waker {
        let waker = Waker::from(Arc::new(Member { woken: self.0.clone(), index }));
        waker.wake_by_ref();
        waker
    }

    /// The members woken since the last call. The next wake goes on to `group`.
    pub(super) fn take_woken(&self, group: &Waker) -> VecDeque<usize> {
        let mut group = Some(group.clone());
        let mut woken = self.0.lock();
        mem::swap(&mut woken.group, &mut group);
        let members = mem::take(&mut woken.members);
        drop(woken);
        members
    }
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.woken.lock();
        woken.members.push_back(self.index);
        let group = woken.group.take();
        drop(woken);
        group.into_iter().for_each(Waker::wake);
    }
}
