//! An overlapped request, from its call to its packet.
//!
//! A request lives in a box that the system owns meanwhile. Exactly one packet names the box: the
//! system's, or one posted here when the call has ended at once without one. Whoever dequeues the
//! packet frees the box. Until then the object stays in the registry, which keeps its bytes alive.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, NTSTATUS, STATUS_CANCELLED, STATUS_PENDING,
};
use windows_sys::Win32::System::IO::{
    CancelIoEx, GetOverlappedResult, OVERLAPPED, OVERLAPPED_ENTRY,
};

use super::boxes::Boxes;
use super::handle::HandleRequest;
use super::port::Port;
use super::request::Request;
use super::socket;
use crate::driver::backend::{Core, Endpoint, Event, InFlight, Interest, Side, Wakeups};
use crate::driver::os::Descriptor;
use crate::driver::os::handle::is_pipe;

#[repr(C)] // A pointer to the first field is a pointer to the whole.
pub(super) struct Packet {
    overlapped: OVERLAPPED,
    key: u32,
    side: Side,
    request: Request,
    /// The result, if the call gave it and the system queues no packet.
    early: Option<io::Result<usize>>,
}

// SAFETY: the only pointers in an `OVERLAPPED` are an event's handle and a view of its offset.
unsafe impl Send for Packet {}

/// Starts a request on an idle half.
pub(super) fn launch(
    boxes: &Boxes<Packet>,
    port: &Port,
    endpoint: &mut Endpoint,
    interest: Interest<'_>,
) {
    let (request, side) = (Request::new(endpoint, interest), interest.side());
    let (kind, is_poll) = (request.kind(), matches!(request, Request::Readable));
    let packet = boxes.lend(Packet {
        overlapped: OVERLAPPED::default(),
        key: endpoint.key,
        side,
        request,
        early: None,
    });
    let overlapped = packet.cast::<OVERLAPPED>();
    // SAFETY: the box stays put until its packet is dequeued. Until it has the object's lock, which
    // is held here, `complete` reads only `key`.
    let issued = unsafe { (*packet).request.issue(endpoint, interest, port, overlapped) };
    let has_packet = match &issued {
        Ok(_) => !endpoint.descriptor().skips_port.load(Relaxed),
        Err(error) => error.raw_os_error() == Some(ERROR_IO_PENDING as i32),
    };
    if !has_packet {
        // SAFETY: the system is done with the box, and nobody else has seen it.
        unsafe {
            if issued.is_ok() && is_poll {
                boxes.reclaim(packet);
                return endpoint.input.ready = true;
            }
            (*packet).early = Some(issued);
        }
        // Its result may wake somebody, which cannot be done from here.
        port.post(overlapped);
    }
    endpoint.descriptor().requests[side as usize].store(overlapped, Relaxed);
    endpoint.half(side).in_flight = InFlight::new(kind, 0);
}

/// Call it under the object's lock, while the side has a request.
pub(super) fn cancel(descriptor: &Descriptor, side: Side) {
    let overlapped = descriptor.requests[side as usize].load(Relaxed);
    if !descriptor.is_blocking {
        // It fails only if the request has ended already.
        // SAFETY: the handle is open, and the pointer is only compared with those of its requests.
        unsafe { CancelIoEx(descriptor.handle(), overlapped) };
        return;
    }
    // SAFETY: `complete` frees the box only under that lock, and the system does not have this one.
    let request = unsafe { &(*overlapped.cast::<Packet>()).request };
    if let Request::Handle(HandleRequest { blocking: Some(blocking), .. }) = request {
        blocking.cancel();
    }
}

/// Reports the end of a request.
///
/// # Safety
///
/// `entry` was dequeued once, and names a box that `boxes` has lent.
pub(super) unsafe fn complete(
    boxes: &Boxes<Packet>,
    port: &Port,
    core: &Core,
    entry: &OVERLAPPED_ENTRY,
    wakeups: &mut Wakeups,
) {
    let packet = entry.lpOverlapped.cast::<Packet>();
    // SAFETY: `launch` never writes to this field of a box that it has let go.
    let object = core.poller.registry.get(unsafe { (*packet).key });
    object.expect("an object stays registered while it has a request").report(
        wakeups,
        &mut |endpoint| {
            // SAFETY: the system is done with the box, and so is `launch`, which held this lock. An
            // object calls this closure once.
            let mut packet = unsafe { boxes.reclaim(packet) };
            let request = endpoint.half(packet.side).in_flight.take();
            // A cancelled request needs no handle to deliver its packet.
            let Some(descriptor) = &endpoint.descriptor else { return Event::Nothing };
            let result =
                packet.early.take().unwrap_or_else(|| result(descriptor, &packet.overlapped));
            // Wine leaves a request pending if it ends just as its thread exits. To cancel a send,
            // Windows may abort the connection, and give that as the result.
            let status = packet.overlapped.Internal as NTSTATUS;
            let was_cancelled = matches!(status, STATUS_CANCELLED | STATUS_PENDING)
                || result.is_err() && request.is_some_and(|request| request.is_cancelling);
            packet.request.into_event(result, was_cancelled, core, port, endpoint)
        },
    );
}

/// Has the system turn a finished request's `NTSTATUS` into the error of the equivalent plain call.
fn result(descriptor: &Descriptor, overlapped: &OVERLAPPED) -> io::Result<usize> {
    if overlapped.Internal == 0 {
        return Ok(overlapped.InternalHigh);
    }
    if let Some(socket) = descriptor.as_socket() {
        return socket::result(socket, overlapped);
    }
    // A device, such as a serial port, says how much it moved before a cancel.
    if overlapped.Internal as NTSTATUS == STATUS_CANCELLED
        && overlapped.InternalHigh > 0
        && !is_pipe(descriptor)
    {
        return Ok(overlapped.InternalHigh);
    }
    let mut count = 0;
    // SAFETY: the handle is open, and the request was made on it.
    match unsafe { GetOverlappedResult(descriptor.handle(), overlapped, &mut count, 0) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(count as usize),
    }
}
