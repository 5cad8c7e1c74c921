//! An overlapped request, from its call to its packet.
//!
//! A request lives in a box that the system owns meanwhile, and that keeps the descriptor, and so a
//! message's bytes, alive. Exactly one packet names the box: the system's, or one posted here when
//! the call has ended at once without one. Whoever dequeues the packet frees the box.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, NTSTATUS, STATUS_CANCELLED, STATUS_PENDING,
};
use windows_sys::Win32::System::IO::{
    CancelIoEx, GetOverlappedResult, OVERLAPPED, OVERLAPPED_ENTRY,
};

use super::handle::HandleRequest;
use super::request::Request;
use super::{Iocp, socket};
use crate::driver::descriptor::{Descriptor, Flight, Side, State};
use crate::driver::sys::Raw;
use crate::driver::sys::handle::is_pipe;
use crate::driver::wakeups::Wakeups;

#[repr(C)] // A pointer to the first field is a pointer to the whole.
pub(super) struct Packet {
    overlapped: OVERLAPPED,
    descriptor: Arc<Descriptor>,
    side: Side,
    request: Request,
    /// The result, if the call gave it and the system queues no packet.
    early: Option<io::Result<usize>>,
}

// SAFETY: the only pointers in an `OVERLAPPED` are an event's handle and a view of its offset.
unsafe impl Send for Packet {}

/// Starts `request` as the flight of an idle channel.
pub(super) fn launch(
    iocp: &Iocp,
    descriptor: &Arc<Descriptor>,
    state: &mut State,
    side: Side,
    request: Request,
) {
    let packet = iocp.packets.lend(Packet {
        overlapped: OVERLAPPED::default(),
        descriptor: descriptor.clone(),
        side,
        request,
        early: None,
    });
    let overlapped = packet.cast::<OVERLAPPED>();
    // SAFETY: the box stays put until its packet is dequeued. Until it has the descriptor's lock,
    // which is held here, `land` reads only `descriptor`.
    let issued = unsafe { (*packet).request.issue(state, &iocp.port, overlapped) };
    let has_packet = match &issued {
        Ok(_) => !state.raw().skips_port.load(Relaxed),
        Err(error) => error.raw_os_error() == Some(ERROR_IO_PENDING as i32),
    };
    if !has_packet {
        // SAFETY: the system is done with the box, and nobody else has seen it.
        unsafe {
            if issued.is_ok() && matches!((*packet).request, Request::Readable) {
                iocp.packets.reclaim(packet);
                state.channel(side).ready = true;
                return;
            }
            (*packet).early = Some(issued);
        }
        // Its result may wake somebody, which cannot be done from here.
        iocp.port.post(overlapped);
    }
    state.raw().flights[side as usize].store(overlapped, Relaxed);
    state.channel(side).flight = Some(Flight { lane: 0, tag: 0, cancelling: false });
}

/// Call it under the descriptor's lock, while the side has a flight.
pub(super) fn cancel(raw: &Raw, side: Side) {
    if raw.is_blocking {
        let packet = raw.flights[side as usize].load(Relaxed).cast::<Packet>();
        // SAFETY: `land` frees the box only under that lock, and the system does not have this one.
        let request = unsafe { &(*packet).request };
        if let Request::Handle(HandleRequest { errand: Some(errand), .. }) = request {
            errand.cancel();
        }
        return;
    }

    // It fails only if the flight has ended already.
    // SAFETY: the handle is open, and the pointer is only compared with those of its requests.
    unsafe { CancelIoEx(raw.handle(), raw.flights[side as usize].load(Relaxed)) };
}

/// Reports the end of a flight.
///
/// # Safety
///
/// `entry` was dequeued once, and names a box that `iocp` has lent.
pub(super) unsafe fn land(iocp: &Iocp, entry: &OVERLAPPED_ENTRY, wakeups: &mut Wakeups) {
    let packet = entry.lpOverlapped.cast::<Packet>();
    // SAFETY: `launch` never writes to this field of a box that it has let go.
    let descriptor = unsafe { (*packet).descriptor.clone() };
    descriptor.update_into(wakeups, |state, wakeups| {
        // SAFETY: the system is done with the box, and so is `launch`, which held this lock.
        let mut packet = unsafe { iocp.packets.reclaim(packet) };
        let flight = state.channel(packet.side).flight.take();
        if let Some(raw) = state.raw_if_open() {
            let result = packet.early.take().unwrap_or_else(|| result(raw, &packet.overlapped));
            // Wine leaves a request pending if it ends just as its thread exits. To cancel a send,
            // Windows may abort the connection, and give that as the result.
            let status = packet.overlapped.Internal as NTSTATUS;
            let was_cancelled = matches!(status, STATUS_CANCELLED | STATUS_PENDING)
                || result.is_err() && flight.is_some_and(|flight| flight.cancelling);
            packet.request.report(result, was_cancelled, &descriptor, state, wakeups);
        }
    });
}

/// Has the system turn a finished request's `NTSTATUS` into the error of the equivalent plain call.
fn result(raw: &Raw, overlapped: &OVERLAPPED) -> io::Result<usize> {
    if overlapped.Internal == 0 {
        return Ok(overlapped.InternalHigh);
    }
    if let Some(socket) = raw.socket() {
        return socket::result(socket, overlapped);
    }
    // A device, such as a serial port, says how much it moved before a cancel.
    if overlapped.Internal as NTSTATUS == STATUS_CANCELLED
        && overlapped.InternalHigh > 0
        && !is_pipe(raw)
    {
        return Ok(overlapped.InternalHigh);
    }
    let mut count = 0;
    // SAFETY: the handle is open, and the request was made on it.
    match unsafe { GetOverlappedResult(raw.handle(), overlapped, &mut count, 0) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(count as usize),
    }
}
