//! Making calls on paths follow the writes that no future waits for.
//!
//! A program that has queued its records and dropped the file takes them for written, and may go on to
//! rename or read that file. Which file a path names is not known, so the call follows them all.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;

use crate::driver::backend::{Core, Gate, SharedBacklog};
use crate::driver::object::Outstanding;
use crate::scheduler::Cue;

/// A queued or dropped write's place in its context's backlog. The drop wakes, so leave it to `Wakeups`.
pub(crate) struct Unwritten(SharedBacklog, u64);

impl Unwritten {
    pub(super) fn new(core: &Core) -> Self {
        let backlog = &core.poller.file_backlog;
        Self(backlog.clone(), backlog.lock().begin())
    }
}

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.0.lock().end(self.1);
        self.0.notify_all();
    }
}

/// Passes the gate, and waits for the writes that were queued or dropped before the first poll.
pub(crate) async fn queued_writes(core: &Arc<Core>) -> io::Result<()> {
    core.poller.registry.check_open()?;
    let backlog = &core.poller.file_backlog;
    let mark = backlog.lock().mark();
    let has_passed = || backlog.lock().has_passed(mark);
    let outstanding = (!has_passed()).then(|| Outstanding::new(core)).transpose()?;
    let (mut gate, mut listener) = (Gate::new(None), None);
    poll_fn(|cx| {
        gate.poll(core, None, cx, |cue| match cue {
            Cue::TakePlace => Poll::Pending,
            Cue::Abort(cause) => Poll::Ready(Err(cause.into())),
            Cue::Proceed => {
                let Some(outstanding) = outstanding.as_ref().filter(|_| !has_passed()) else {
                    return Poll::Ready(Ok(()));
                };
                outstanding.watch(cx.waker())?;
                listener.get_or_insert_with(|| backlog.listen()).register(cx.waker());
                if has_passed() { Poll::Ready(Ok(())) } else { Poll::Pending }
            }
        })
    })
    .await
}
