//! I/O completion ports.
//!
//! A descriptor tries its non-blocking call first, and starts an overlapped [`flight`] only if that
//! would block. The flights are listed in [`request`]. They belong to the port, not to a thread, so
//! any thread may start one and exit.
//!
//! The scheduler's watcher blocks on the port, while busy threads take batches from it without
//! blocking. A busy thread that takes the packet meant to wake the watcher posts it again.
#![allow(unsafe_code)]

mod boxes;
mod console;
mod errand;
pub(super) mod file;
mod flight;
mod handle;
mod port;
mod request;
mod socket;
mod timer;
mod transmit;

use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use socket2::Type;
use windows_sys::Win32::System::IO::OVERLAPPED_ENTRY;

use super::contract::{Contract, NeedsRunner};
use super::descriptor::{Descriptor, Kind, Side, State};
use super::{Core, Lane, sys};
use crate::base::error::while_doing;
use crate::scheduler::Bell;
use boxes::Boxes;
use flight::Packet;
use port::Port;
use request::Request;
use timer::Timer;

pub(super) struct Iocp {
    /// Held by the one thread that blocks on the port, so that a wake can be meant for no other.
    watch: Mutex<Option<Timer>>,
    is_watched: AtomicBool,
    why_no_timer: Option<String>,
    port: Port,
    packets: Boxes<Packet>,
}

impl Iocp {
    pub(super) fn new() -> io::Result<Self> {
        let timer = Timer::new();
        Ok(Self {
            why_no_timer: timer.as_ref().err().map(io::Error::to_string),
            watch: Mutex::new(timer.ok()),
            is_watched: AtomicBool::new(false),
            port: Port::new()?,
            packets: Boxes::new(),
        })
    }

    pub(super) fn features(&self) -> Vec<(&'static str, Option<String>)> {
        vec![("high-resolution timers", self.why_no_timer.clone())]
    }
}

fn is_wake(entry: &OVERLAPPED_ENTRY) -> bool {
    entry.lpOverlapped.is_null()
}

/// Consumes packets that have just been dequeued. Returns whether any ended a flight.
fn dispatch(iocp: &Iocp, entries: &[OVERLAPPED_ENTRY], core: &Core, lane: &Lane) -> bool {
    if entries.iter().all(is_wake) {
        return false;
    }
    lane.delivering(core, |wakeups| {
        for entry in entries.iter().filter(|entry| !is_wake(entry)) {
            if entry.lpCompletionKey == file::KEY {
                // SAFETY: both callers pass each batch from the port here once, and the handle of a
                // file is never given out.
                unsafe { file::land(entry, wakeups) };
            } else if iocp.packets.has_lent(entry.lpOverlapped.addr()) {
                // SAFETY: as above, and the box is one of ours.
                unsafe { flight::land(iocp, entry, wakeups) };
            }
        }
    });
    true
}

impl Contract for Iocp {
    fn attach(&self, state: &mut State) -> io::Result<()> {
        if let Some(socket) = state.raw().socket()
            && state.kind == Kind::TcpStream
            && socket.r#type()? != Type::STREAM
        {
            // A receive of no bytes would cut a datagram, and then both fail and queue a packet.
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a stream socket"));
        }
        let is_socket = state.raw().socket().is_some();
        // Only sockets have calls that do not block.
        state.input.channel.ready = is_socket;
        state.output.channel.ready = is_socket;
        // A receive of no bytes ends at once if there are more.
        state.input.short_read_drains = state.kind == Kind::TcpStream;
        let tied = self.port.tie(state.raw());
        tied.map_err(|error| while_doing("cannot tie it to the completion port", error))
    }

    fn start(
        &self,
        descriptor: &Arc<Descriptor>,
        state: &mut State,
        side: Side,
    ) -> Result<(), NeedsRunner> {
        flight::launch(self, descriptor, state, side, Request::next(state, side));
        Ok(())
    }

    fn cancel(
        &self,
        _: &Arc<Descriptor>,
        state: &mut State,
        side: Side,
    ) -> Result<(), NeedsRunner> {
        flight::cancel(state.raw(), side);
        Ok(())
    }

    fn detach(&self, _: &Core, state: &mut State) -> bool {
        sys::prepare_to_close(state.raw());
        // A cancelled request needs no handle to deliver its packet.
        true
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut batch = [MaybeUninit::uninit(); _];
        let entries = self.port.dequeue(&mut batch, Some(Duration::ZERO))?;
        if entries.iter().any(is_wake) && self.is_watched.load(SeqCst) {
            self.interrupt(lane);
        }
        Ok(dispatch(self, entries, core, lane))
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        bell: &Bell,
        _watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut batch = [MaybeUninit::uninit(); _];
        let mut timer = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        // Before the bell or the timer can cause a wake.
        self.is_watched.store(true, SeqCst);
        let timeout = if bell.arm() { timeout } else { Some(Duration::ZERO) };
        if let Some(timer) = timer.as_mut().filter(|_| timeout != Some(Duration::ZERO)) {
            timer.set(&self.port, timeout);
        }
        let entries = self.port.dequeue(&mut batch, timeout);
        bell.disarm();
        self.is_watched.store(false, SeqCst);
        drop(timer);
        dispatch(self, entries?, core, lane);
        Ok(())
    }

    fn interrupt(&self, _: &Lane) {
        self.port.post(ptr::null_mut());
    }
}
