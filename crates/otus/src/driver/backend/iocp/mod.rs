//! I/O completion ports.
//!
//! An object tries its non-blocking call first, and starts an overlapped request only if that would
//! block. [`request`] lists them, and [`packet`] carries one. They belong to the port, not to a
//! thread, so any thread may start one and exit.
//!
//! The scheduler's monitor blocks on the port, while busy threads take batches from it without
//! blocking. A busy thread that takes the packet meant to wake the monitor posts it again.
//!
//! A waiting TCP read is a `WSARecv` of no bytes, so that an idle connection pins no buffer. A UDP socket
//! holds 64 KiB for a `WSARecvMsg` instead, since Windows documents no overlapped peek. A request that
//! succeeds at once skips the port, unless the socket belongs to a layered provider.
#![allow(unsafe_code)]

mod blocking_io;
mod boxes;
mod console;
mod file;
mod handle;
mod packet;
mod port;
mod request;
mod socket;
mod timer;

use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use windows_sys::Win32::System::IO::OVERLAPPED_ENTRY;

use super::contract::{Contract, NeedsRunner, Submission};
use super::driver::Lane;
use super::{Backend, Core, Endpoint, Interest, OwnedOp, Side, Wakeups};
use crate::base::error::while_doing;
use crate::base::mutex::Mutex;
use crate::driver::os::{self, Kind};
use crate::scheduler::{AlsoWakeFor, WakeFlag};
use boxes::Boxes;
use packet::Packet;
use port::Port;
use timer::Timer;

pub(super) struct Iocp {
    /// Held by the one thread that blocks on the port, so that a wake can be meant for no other.
    watch: Mutex<Option<Timer>>,
    is_watched: AtomicBool,
    /// The last turn took as many packets as it had room for.
    is_behind: AtomicBool,
    why_no_timer: Option<String>,
    port: Port,
    packets: Boxes<Packet>,
    file_calls: file::Calls,
}

impl Iocp {
    pub(super) fn new() -> io::Result<Self> {
        let timer = Timer::new();
        Ok(Self {
            why_no_timer: timer.as_ref().err().map(io::Error::to_string),
            watch: Mutex::new(timer.ok()),
            is_watched: AtomicBool::new(false),
            is_behind: AtomicBool::new(false),
            port: Port::new()?,
            packets: Boxes::new(),
            file_calls: Boxes::new().into(),
        })
    }
}

fn is_wake(entry: &OVERLAPPED_ENTRY) -> bool {
    entry.lpOverlapped.is_null()
}

/// Consumes packets that have just been dequeued. Returns whether any ended a request.
fn dispatch(iocp: &Iocp, entries: &[OVERLAPPED_ENTRY], core: &Core, lane: &Lane) -> bool {
    if entries.iter().all(is_wake) {
        return false;
    }
    lane.delivering(core, |wakeups| {
        for entry in entries.iter().filter(|entry| !is_wake(entry)) {
            if entry.lpCompletionKey == file::KEY {
                if iocp.file_calls.has_lent(entry.lpOverlapped.addr()) {
                    // SAFETY: both callers pass each batch here once, and the box is one of ours.
                    unsafe { file::complete(&iocp.file_calls, entry, wakeups) };
                }
            } else if iocp.packets.has_lent(entry.lpOverlapped.addr()) {
                // SAFETY: as above.
                unsafe { packet::complete(&iocp.packets, &iocp.port, core, entry, wakeups) };
            }
        }
    });
    true
}

impl Contract for Iocp {
    fn name(&self) -> Backend {
        Backend::Iocp
    }

    fn features(&self) -> Vec<(&'static str, Option<String>)> {
        vec![("high-resolution timers", self.why_no_timer.clone())]
    }

    fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()> {
        // Only sockets have calls that do not block.
        let is_socket = endpoint.descriptor().as_socket().is_some();
        (endpoint.input.ready, endpoint.output.ready) = (is_socket, is_socket);
        // A receive of no bytes ends at once if there are more.
        endpoint.short_read_drains = endpoint.kind == Kind::TcpStream;
        endpoint.reads_only_on_demand = matches!(endpoint.kind, Kind::Shared | Kind::Watched);
        let tied = self.port.tie(endpoint.descriptor());
        tied.map_err(|error| while_doing("cannot tie it to the completion port", error))
    }

    fn prefers_request(&self, _: &Core, _: &Endpoint, interest: Interest<'_>) -> bool {
        matches!(interest, Interest::SendFile(..))
    }

    fn start(
        &self,
        _: &Core,
        endpoint: &mut Endpoint,
        interest: Interest<'_>,
    ) -> Result<(), NeedsRunner> {
        packet::launch(&self.packets, &self.port, endpoint, interest);
        Ok(())
    }

    fn cancel(&self, _: &Core, endpoint: &mut Endpoint, side: Side) -> Result<(), NeedsRunner> {
        packet::cancel(endpoint.descriptor(), side);
        Ok(())
    }

    fn attach_file(&self, file: &os::file::File) -> io::Result<()> {
        file::tie(&self.port, file.file.real()?)
    }

    fn submit(&self, _: &Core, operation: Box<dyn OwnedOp>, wakeups: &mut Wakeups) -> Submission {
        file::submit(&self.file_calls, operation, wakeups)
    }

    fn cancel_submission(&self, _: &Core, handle: usize, packet: u64) -> Result<(), NeedsRunner> {
        file::cancel(handle, packet);
        Ok(())
    }

    fn is_behind(&self, _: &Lane) -> bool {
        self.is_behind.load(SeqCst)
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut batch = [MaybeUninit::uninit(); _];
        let room = port::Batch::as_slice(&batch).len();
        let entries = self.port.dequeue(&mut batch, Some(Duration::ZERO))?;
        self.is_behind.store(entries.len() == room, SeqCst);
        if entries.iter().any(is_wake) && self.is_watched.load(SeqCst) {
            self.interrupt(lane);
        }
        Ok(dispatch(self, entries, core, lane))
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        wake_flag: &WakeFlag,
        _: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut batch = [MaybeUninit::uninit(); _];
        let mut timer = self.watch.lock();
        // Before the flag or the timer can cause a wake.
        self.is_watched.store(true, SeqCst);
        let timeout = if wake_flag.arm() { timeout } else { Some(Duration::ZERO) };
        if let Some(timer) = timer.as_mut().filter(|_| timeout != Some(Duration::ZERO)) {
            timer.set(&self.port, timeout);
        }
        let entries = self.port.dequeue(&mut batch, timeout);
        wake_flag.disarm();
        self.is_watched.store(false, SeqCst);
        drop(timer);
        dispatch(self, entries?, core, lane);
        Ok(())
    }

    fn interrupt(&self, _: &Lane) {
        self.port.post(ptr::null_mut());
    }
}
