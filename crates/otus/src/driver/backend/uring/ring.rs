//! One ring, which any thread may use unless it belongs to a local context.
//!
//! The submission queue is reached only under `backlog`'s lock, and the completion queue only under
//! `buffers`'. A runner keeps the second while it sleeps, so nobody can reap its interrupt.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{io, ptr};

use io_uring::types::{Fd, TimeoutFlags, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use rustix::event::{EventfdFlags, PollFlags, eventfd};
use rustix::io::Errno;
use rustix::io_uring::{
    IoringEnterFlags, io_uring_enter, io_uring_enter_arg, io_uring_getevents_arg, io_uring_ptr,
};

use super::balance::Balance;
use super::buffers::Buffers;
use super::features::Features;
use super::file::FileCall;
use super::missed::{self, MissedEvents};
use crate::base::error::while_doing;
use crate::base::lock::{Guard, Lock};
use crate::driver::backend::registry::Registry;
use crate::driver::backend::{Config, Registered, Side, Wakeups};

// What an entry's `user_data` is: one of the first four values; the address of a `FileCall`, with
// the bit `FILE_CALL`; or a half of an endpoint, as `half_id` gives.
const IGNORED: u64 = 0;
const DOORBELL: u64 = 1;
const MISSED_EVENTS: u64 = 2;
const POSTPONED: u64 = 3;
const FILE_CALL: u64 = 4;
const HALF: u64 = 8;
const OUTPUT: u64 = 16;

/// A half has one request at a time, so its requests can all have the same `user_data`. A late
/// cancel cannot hit the next one, or that of the key's next holder: the cancel is queued under the
/// object's lock while the earlier request is in flight, and a ring takes its entries in order.
#[inline]
pub(super) fn half_id(key: u32, side: Side) -> u64 {
    u64::from(key) << 32 | HALF | if side == Side::Output { OUTPUT } else { 0 }
}

const NO_IOWAIT: IoringEnterFlags =
    IoringEnterFlags::from_bits_retain(EnterFlags::NO_IOWAIT.bits());
static PAUSE: Timespec = Timespec::new().nsec(missed::PAUSE.subsec_nanos());
const COMPLETIONS_PER_ENTRY: u32 = 16;
const FEWEST_ENTRIES: u32 = 8;
/// How soon a backlog that the kernel refused is offered again.
const RETRY: Duration = Duration::from_millis(1);
/// The kernel's deadline overflows at 292 years.
const LONGEST_WAIT: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(super) struct Ring {
    uring: IoUring,
    /// Tells it from the context's other rings. Never zero.
    pub(super) number: u16,
    /// Entries that found the queue full and could not flush it.
    backlog: Lock<VecDeque<squeue::Entry>>,
    buffers: Lock<Option<Buffers>>,
    /// Present if there are buffers, and so multishot receives.
    pub(super) missed: Option<MissedEvents>,
    /// The ring has a poll on `missed`, from the first multishot receive on.
    polls_missed: AtomicBool,
    /// The real time of the last look at `missed`, and whether the poll was then made to pause.
    last_look: AtomicU64,
    is_paused: AtomicBool,
    pub(super) balance: Balance,
    /// No send has been made since the last turn. A hint, so races do not matter.
    batch_is_fresh: AtomicBool,
    /// How other threads interrupt a ring that only its owner may submit to.
    doorbell: Option<OwnedFd>,
    // Each is written under one of the locks.
    launched: AtomicUsize,
    ended: AtomicUsize,
    /// Outlives the ring, so that the context's sum never falls.
    entered: Arc<AtomicU64>,
    /// The buffers were more than a few when the ring was last reaped.
    has_surplus: AtomicBool,
    /// Whoever reaps next is to trim them.
    must_trim: AtomicBool,
    /// The buffer ring is registered.
    can_receive: AtomicBool,
}

/// Who may submit to a ring, and when the kernel finishes its requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Any thread; whenever the one that submitted the request enters the kernel or sleeps.
    Shared,
    /// The owner; only when it enters the ring. This is the fastest.
    Deferred,
    /// The owner; as for `Shared`, so that the ring's descriptor turns readable with no delay.
    Hosted,
}

impl Ring {
    /// Notes in `features` what the kernel refused.
    pub(super) fn new(
        config: &Config,
        (mode, number): (Mode, u16),
        features: &mut Features,
        entered: Arc<AtomicU64>,
    ) -> io::Result<Self> {
        let uring = set_up(config.ring_entries, mode)?;
        let mut buffers = None;
        if features.no_buffer_ring.is_none() {
            // SAFETY: the buffers are dropped with the ring. A lane is closed only if it has no
            // requests, and an object that has one keeps the context, and so the ring, alive.
            match unsafe { Buffers::register(&uring, config, features.no_increments.is_none()) } {
                Ok(registered) => buffers = Some(registered),
                Err(error) => {
                    features.no_buffer_ring = Some(format!("the buffer ring was refused: {error}"))
                }
            }
        }
        let ring = Self {
            uring,
            number,
            backlog: Lock::default(),
            missed: buffers.is_some().then(MissedEvents::new).transpose()?,
            polls_missed: AtomicBool::new(false),
            last_look: AtomicU64::new(0),
            is_paused: AtomicBool::new(false),
            balance: Balance::default(),
            batch_is_fresh: AtomicBool::new(false),
            buffers: Lock::new(buffers),
            doorbell: (mode != Mode::Shared)
                .then(|| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK))
                .transpose()?,
            launched: AtomicUsize::new(0),
            ended: AtomicUsize::new(0),
            entered,
            has_surplus: AtomicBool::new(false),
            must_trim: AtomicBool::new(false),
            can_receive: AtomicBool::new(true),
        };
        ring.watch_doorbell();
        // A filter may allow the set-up and still deny this.
        ring.enter(ring.queued().0, 0, None)
            .map_err(|error| while_doing("io_uring_enter", error))?;
        Ok(ring)
    }

    /// The set that a socket must be in to be given a multishot receive, if the ring can make one.
    #[inline]
    pub(super) fn prepare_to_receive(&self) -> Option<&MissedEvents> {
        let missed = self.missed.as_ref().filter(|_| self.can_receive.load(Relaxed))?;
        if !self.polls_missed.load(Relaxed) {
            self.polls_missed.store(true, Relaxed);
            self.poll_missed(missed, false);
        }
        Some(missed)
    }

    /// The pause is the kernel's to keep, so that the last one wakes no idle thread.
    #[cold]
    fn poll_missed(&self, missed: &MissedEvents, after_pause: bool) {
        let pause = pause().flags(TimeoutFlags::ETIME_SUCCESS).build();
        // If the pause fails, its completion takes the place of the poll's.
        let pause = pause.flags(squeue::Flags::IO_LINK | squeue::Flags::SKIP_SUCCESS);
        let poll =
            opcode::PollAdd::new(Fd(missed.as_fd().as_raw_fd()), PollFlags::IN.bits() as u32);
        let linked = [pause, poll.build()].map(|entry| entry.user_data(MISSED_EVENTS));
        let mut backlog = self.backlog.lock();
        // SAFETY: the lock is held, and the only memory that the entries name is static.
        if !after_pause || unsafe { self.uring.submission_shared().push_multiple(&linked) }.is_err()
        {
            let [_, poll] = linked;
            self.push(&mut backlog, poll);
        }
    }

    /// Starts the pause again. This fails, and does no harm, if the pause has ended.
    fn prolong_pause(&self) {
        let update = opcode::TimeoutUpdate::new(MISSED_EVENTS, &PAUSE).build();
        let update = update.flags(squeue::Flags::SKIP_SUCCESS).user_data(IGNORED);
        self.push(&mut self.backlog.lock(), update);
    }

    /// Has `take_postponed` give its keys after a pause.
    pub(super) fn remind_of_postponed(&self) {
        self.push(&mut self.backlog.lock(), pause().build().user_data(POSTPONED));
    }

    /// Has the buffers trimmed by whoever reaps next, since a runner that sleeps in the ring keeps
    /// everyone else out. Returns whether there is any need to.
    pub(super) fn request_trim(&self) -> bool {
        let has_surplus = self.has_surplus.load(Relaxed);
        if has_surplus {
            self.must_trim.store(true, Relaxed);
            self.interrupt();
        }
        has_surplus
    }

    pub(super) fn begin_batch(&self) {
        self.batch_is_fresh.store(true, Relaxed);
    }

    /// Whether the caller's send is the first since the last turn.
    #[inline]
    pub(super) fn take_first_of_batch(&self) -> bool {
        let is_first = self.batch_is_fresh.load(Relaxed);
        self.batch_is_fresh.store(false, Relaxed);
        is_first
    }

    pub(super) fn has_requests(&self) -> bool {
        self.launched.load(Relaxed) != self.ended.load(Relaxed)
    }

    /// Whether there is anything to submit, or the kernel holds completions back.
    pub(super) fn must_be_entered(&self) -> bool {
        self.queued() != (0, false, false)
    }

    pub(super) fn queued_entries(&self) -> u32 {
        self.queued().0
    }

    /// Queues a request whose memory is in `call`. Returns the value that cancels it.
    pub(super) fn launch_file_call(&self, entry: squeue::Entry, call: Box<FileCall>) -> u64 {
        let value = Box::into_raw(call).expose_provenance() as u64 | FILE_CALL;
        self.launch(entry, value);
        value
    }

    /// Queues a request. The object that `value` names keeps its memory in place until it completes.
    #[inline]
    pub(super) fn launch(&self, entry: squeue::Entry, value: u64) {
        let mut backlog = self.backlog.lock();
        self.launched.store(self.launched.load(Relaxed).wrapping_add(1), Relaxed);
        self.push(&mut backlog, entry.user_data(value));
    }

    pub(super) fn cancel(&self, token: u64) {
        let entry = opcode::AsyncCancel::new(token).build().flags(squeue::Flags::SKIP_SUCCESS);
        self.push(&mut self.backlog.lock(), entry.user_data(IGNORED));
    }

    fn watch_doorbell(&self) {
        if let Some(doorbell) = &self.doorbell {
            // Every write posts a completion, so the counter need never be read.
            let entry = opcode::PollAdd::new(Fd(doorbell.as_raw_fd()), PollFlags::IN.bits() as u32)
                .multi(true);
            self.push(&mut self.backlog.lock(), entry.build().user_data(DOORBELL));
        }
    }

    pub(super) fn interrupt(&self) {
        if let Some(doorbell) = &self.doorbell {
            // It fails only once the 64-bit counter is full.
            _ = rustix::io::write(doorbell, &1u64.to_ne_bytes());
            return;
        }
        self.push(&mut self.backlog.lock(), opcode::Nop::new().build().user_data(IGNORED));
        // The sleeper may have no timeout, so this is the only chance to wake it.
        for _ in 0..1000 {
            if self.flush() {
                break;
            }
            std::thread::sleep(RETRY);
        }
    }

    #[inline]
    fn push(&self, backlog: &mut Guard<'_, VecDeque<squeue::Entry>>, entry: squeue::Entry) {
        // SAFETY: the guard shows that the lock is held, and `launch` covers the entry's memory.
        if !backlog.is_empty() || unsafe { self.uring.submission_shared().push(&entry) }.is_err() {
            self.push_behind(backlog, entry);
        }
    }

    #[cold]
    fn push_behind(&self, backlog: &mut Guard<'_, VecDeque<squeue::Entry>>, entry: squeue::Entry) {
        backlog.push_back(entry);
        self.clear_backlog(backlog);
    }

    #[cold]
    fn clear_backlog(&self, backlog: &mut Guard<'_, VecDeque<squeue::Entry>>) {
        while let Some(entry) = backlog.front() {
            // SAFETY: as in `push`.
            if unsafe { self.uring.submission_shared().push(entry) }.is_ok() {
                backlog.pop_front();
            } else if !matches!(self.enter(self.uring.params().sq_entries(), 0, None), Ok(1..)) {
                break;
            }
        }
    }

    /// The number of entries to submit, whether the kernel holds completions back until it is
    /// entered, and whether a backlog is left.
    #[inline]
    fn queued(&self) -> (u32, bool, bool) {
        let mut backlog = self.backlog.lock();
        if !backlog.is_empty() {
            self.clear_backlog(&mut backlog);
        }
        // SAFETY: the lock is held.
        let queue = unsafe { self.uring.submission_shared() };
        (queue.len() as u32, queue.taskrun() || queue.cq_overflow(), !backlog.is_empty())
    }

    fn has_overflowed(&self) -> bool {
        let _backlog = self.backlog.lock();
        // SAFETY: the lock is held.
        unsafe { self.uring.submission_shared() }.cq_overflow()
    }

    /// Returns whether the kernel has now seen everything that was queued before the call.
    pub(super) fn flush(&self) -> bool {
        let (count, _, backlogged) = self.queued();
        let submitted = if count == 0 { Ok(0) } else { self.enter(count, 0, None) };
        // Fewer are submitted when another thread got to them first.
        !backlogged
            && (submitted.is_ok_and(|submitted| submitted == count as usize)
                || self.queued().0 == 0)
    }

    /// Returns the number submitted, or none if the call was cut short.
    ///
    /// The call is made inline: after a sleep, the processor mispredicts every return.
    #[inline(always)]
    fn enter(&self, count: u32, wanted: u32, timeout: Option<Duration>) -> io::Result<usize> {
        self.entered.fetch_add(1, Relaxed);
        let mut flags = IoringEnterFlags::GETEVENTS;
        // Otherwise an idle server shows up as waiting for the disk.
        flags.set(NO_IOWAIT, self.uring.params().is_feature_no_iowait());
        // SAFETY: `launch` covers the memory of the entries, and the arguments outlive the call.
        let entered = unsafe {
            match timeout.map(|timeout| Timespec::from(timeout.min(LONGEST_WAIT))) {
                None => io_uring_enter(self, count, wanted, flags),
                Some(mut timeout) => {
                    let ts = io_uring_ptr::new((&raw mut timeout).cast());
                    let arguments = io_uring_getevents_arg { ts, ..Default::default() };
                    flags |= IoringEnterFlags::EXT_ARG;
                    io_uring_enter_arg(self, count, wanted, flags, Some(&arguments))
                }
            }
        };
        match entered {
            Err(Errno::INTR | Errno::TIME | Errno::BUSY | Errno::AGAIN | Errno::NOMEM) => Ok(0),
            result => Ok(result? as usize),
        }
    }

    pub(super) fn completions(&self) -> Completions<'_> {
        Completions {
            ring: self,
            buffers: self.buffers.lock(),
            has_missed: false,
            is_reminded: false,
        }
    }

    pub(super) fn try_completions(&self) -> Option<Completions<'_>> {
        Some(Completions {
            ring: self,
            buffers: self.buffers.try_lock()?,
            has_missed: false,
            is_reminded: false,
        })
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring owns its descriptor.
        unsafe { BorrowedFd::borrow_raw(self.uring.as_raw_fd()) }
    }
}

/// A request that does nothing for [`missed::PAUSE`].
pub(super) fn pause() -> opcode::Timeout {
    opcode::Timeout::new(&PAUSE)
}

/// Shortens the wait of a runner whose entries the kernel has refused.
pub(super) fn until_retry(timeout: Option<Duration>) -> Option<Duration> {
    Some(timeout.map_or(RETRY, |timeout| timeout.min(RETRY)))
}

/// Shrinks the ring until it fits the limit on locked memory.
fn set_up(mut entries: u32, mode: Mode) -> io::Result<IoUring> {
    loop {
        let mut builder = IoUring::builder();
        builder
            .dontfork()
            .setup_submit_all()
            .setup_taskrun_flag()
            .setup_clamp()
            .setup_cqsize(entries * COMPLETIONS_PER_ENTRY);
        match mode {
            Mode::Shared => builder.setup_coop_taskrun(),
            Mode::Deferred => builder.setup_single_issuer().setup_defer_taskrun(),
            Mode::Hosted => builder.setup_single_issuer().setup_coop_taskrun(),
        };
        match builder.build(entries) {
            Ok(uring) => return Ok(uring),
            Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {
                return Err(while_doing("io_uring_setup", error));
            }
            Err(_) if entries > FEWEST_ENTRIES => entries = (entries / 4).max(FEWEST_ENTRIES),
            Err(error) => {
                return Err(while_doing(
                    "no ring fits the locked-memory limit (RLIMIT_MEMLOCK)",
                    error,
                ));
            }
        }
    }
}

/// The right to reap a ring.
pub(super) struct Completions<'a> {
    ring: &'a Ring,
    buffers: Guard<'a, Option<Buffers>>,
    /// The poll on the set of missed events has ended.
    has_missed: bool,
    /// The pause before postponed sockets are added to that set has ended.
    is_reminded: bool,
}

impl Completions<'_> {
    /// Enters the kernel only if there is a reason to.
    pub(super) fn submit(&mut self) -> io::Result<()> {
        self.restock();
        match self.ring.queued() {
            (0, false, _) => Ok(()),
            (count, ..) => self.ring.enter(count, 0, None).map(drop),
        }
    }

    #[inline]
    pub(super) fn submit_and_wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.restock();
        let (count, _, backlogged) = self.ring.queued();
        let timeout = if backlogged { until_retry(timeout) } else { timeout };
        self.ring.enter(count, 1, timeout).map(drop)
    }

    pub(super) fn restock(&mut self) {
        self.buffers.iter_mut().for_each(Buffers::restock);
    }

    pub(super) fn len(&self) -> usize {
        // SAFETY: the guard gives this thread the completion queue.
        unsafe { self.ring.uring.completion_shared() }.len()
    }

    /// After a drain, the keys of the sockets that are now to be added to the set of missed events.
    #[inline]
    pub(super) fn take_postponed(&mut self) -> Vec<u32> {
        let missed = self.ring.missed.as_ref().filter(|_| self.is_reminded);
        missed.map_or_else(Vec::new, MissedEvents::take_postponed)
    }

    /// After a drain, the keys of the sockets whose receives may have missed an event.
    #[inline]
    pub(super) fn take_missed(&mut self, now: u64) -> Vec<u32> {
        let ring = self.ring;
        let is_recent = now < ring.last_look.load(Relaxed) + missed::LOOK_PERIOD.as_nanos() as u64;
        // Sockets that were postponed have waited long enough already.
        let is_due = ring.is_paused.load(Relaxed) && (!is_recent || self.is_reminded);
        let Some(missed) = ring.missed.as_ref().filter(|_| self.has_missed || is_due) else {
            return Vec::new();
        };
        ring.last_look.store(now, Relaxed);
        ring.entered.fetch_add(1, Relaxed);
        let keys = missed.take_keys();
        if self.has_missed {
            ring.is_paused.store(is_recent, Relaxed);
            ring.poll_missed(missed, is_recent);
        } else {
            ring.prolong_pause();
        }
        keys
    }

    /// Delivers the completions that are in the queue now.
    #[inline]
    pub(super) fn drain(
        &mut self,
        registry: &Registry,
        wakeups: &mut Wakeups,
        deliver: Deliver<'_>,
    ) {
        self.drain_once(registry, wakeups, deliver);
        if self.ring.must_trim.load(Relaxed) {
            self.trim(registry, wakeups, deliver);
        }
        self.ring
            .has_surplus
            .store(self.buffers.as_ref().is_some_and(Buffers::has_surplus), Relaxed);
    }

    #[cold]
    fn trim(&mut self, registry: &Registry, wakeups: &mut Wakeups, deliver: Deliver<'_>) {
        let ring = self.ring;
        ring.must_trim.store(false, Relaxed);
        if !self.buffers.as_mut().is_some_and(|buffers| buffers.trim(&ring.uring)) {
            return;
        }
        ring.can_receive.store(false, Relaxed);
        loop {
            // Asked first, so that the drain takes whatever had overflowed by then.
            let has_overflowed = ring.has_overflowed();
            self.drain_once(registry, wakeups, deliver);
            if !has_overflowed {
                break;
            } else if ring.enter(0, 0, None).is_err() {
                // The blocks must stay as they are. Plain calls do the reading from now on.
                return;
            }
        }
        let buffers = self.buffers.as_mut().expect("they were just trimmed");
        // SAFETY: since the ring was unregistered, no receive can have taken a block, and the
        // completions of those that had taken one were all drained above.
        ring.can_receive.store(unsafe { buffers.start_afresh(&ring.uring) }.is_ok(), Relaxed);
    }

    fn drain_once(&mut self, registry: &Registry, wakeups: &mut Wakeups, deliver: Deliver<'_>) {
        let ring = self.ring;
        let mut ended = ring.ended.load(Relaxed);
        // SAFETY: the guard gives this thread the completion queue.
        let queue = unsafe { ring.uring.completion_shared() };
        let key_of = |entry: &cqueue::Entry| {
            (entry.user_data() & (HALF | FILE_CALL) == HALF)
                .then(|| (entry.user_data() >> 32) as u32)
        };
        registry.route(queue, key_of, |entry, object| {
            let is_last = !cqueue::more(entry.flags());
            match entry.user_data() {
                DOORBELL if is_last => ring.watch_doorbell(),
                IGNORED | DOORBELL => {}
                MISSED_EVENTS => self.has_missed = true,
                POSTPONED => self.is_reminded = true,
                value if value & FILE_CALL != 0 => {
                    ended = ended.wrapping_add(1);
                    let call =
                        ptr::with_exposed_provenance_mut::<FileCall>((value & !FILE_CALL) as usize);
                    // SAFETY: the value came from `launch_file_call`, and has this one completion.
                    unsafe { Box::from_raw(call).complete(entry.result(), wakeups) };
                }
                value => {
                    ended = ended.wrapping_add(is_last.into());
                    let side = if value & OUTPUT == 0 { Side::Input } else { Side::Output };
                    let object = object.expect("an object stays registered while it has a request");
                    deliver(object, side, &entry, &mut self.buffers, wakeups);
                }
            }
        });
        ring.ended.store(ended, Relaxed);
        self.restock();
    }
}

/// Reports one completion to the object whose half it is.
pub(super) type Deliver<'a> =
    &'a dyn Fn(&dyn Registered, Side, &cqueue::Entry, &mut Option<Buffers>, &mut Wakeups);
