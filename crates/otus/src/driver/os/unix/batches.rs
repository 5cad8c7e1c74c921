//! Several datagrams in one call, as Linux offers.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsRawFd;
use std::{array, mem, ptr};

use smallvec::SmallVec;
use socket2::{SockAddr, SockAddrStorage};

use super::Descriptor;
use crate::buf::Payload;
use crate::driver::os::datagram::{Arrival, LARGEST_UDP, RECEIVED_AT_ONCE};
use crate::driver::os::{check_status, control, own_address, segments};

const SENT_AT_ONCE: usize = 64;

fn header(
    name: *mut libc::c_void,
    name_len: u32,
    slices: *mut libc::iovec,
    count: usize,
) -> libc::mmsghdr {
    // SAFETY: zeroes are a valid header, and some C libraries have private padding in it.
    let mut header: libc::mmsghdr = unsafe { mem::zeroed() };
    (header.msg_hdr.msg_name, header.msg_hdr.msg_namelen) = (name, name_len);
    (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (slices, count as _);
    header
}

impl Descriptor {
    /// Returns whether more may be waiting. `scratch` has room for `RECEIVED_AT_ONCE` of the largest,
    /// and then for their control messages.
    /// `deliver` is also told the size of each datagram, if several have come as one.
    pub(in crate::driver::os) fn receive_udp(
        &self,
        scratch: &mut [u8],
        mut deliver: impl FnMut(Arrival<'_>, Option<usize>),
    ) -> io::Result<bool> {
        let (scratch, controls) = scratch.split_at_mut(RECEIVED_AT_ONCE * LARGEST_UDP);
        let controls = &mut controls.as_chunks_mut::<{ control::ROOM }>().0[..RECEIVED_AT_ONCE];
        let mut slots = scratch.chunks_exact_mut(LARGEST_UDP).map(IoSliceMut::new);
        let mut slots: [_; RECEIVED_AT_ONCE] =
            array::from_fn(|_| slots.next().expect("there is room"));
        // SAFETY: zeroes are a valid address.
        let mut senders: [libc::sockaddr_in6; RECEIVED_AT_ONCE] = unsafe { mem::zeroed() };
        let first_control = controls.as_mut_ptr();
        let (first_slot, first_sender) = (slots.as_mut_ptr(), senders.as_mut_ptr());
        let mut headers: [_; RECEIVED_AT_ONCE] = array::from_fn(|index| {
            let (sender, slot) = (first_sender.wrapping_add(index), first_slot.wrapping_add(index));
            let mut header =
                header(sender.cast(), size_of::<libc::sockaddr_in6>() as u32, slot.cast(), 1);
            header.msg_hdr.msg_control = first_control.wrapping_add(index).cast();
            header.msg_hdr.msg_controllen = control::ROOM as _;
            header
        });
        let (number, room) = (self.as_raw_fd(), RECEIVED_AT_ONCE as u32);
        // SAFETY: each header points at a sender, a slot and a control room of its own; an
        // `IoSliceMut` is an `iovec`.
        let count = unsafe {
            libc::recvmmsg(
                number,
                headers.as_mut_ptr(),
                room,
                libc::MSG_DONTWAIT as _,
                ptr::null_mut(),
            )
        };
        let count = check_status(count)?;
        for (index, header) in headers[..count].iter().enumerate() {
            let (slot, sender) = (&slots[index], senders[index]);
            let mut storage = SockAddrStorage::zeroed();
            // SAFETY: the storage can hold any address, and the length given is within it.
            let sender = unsafe {
                *storage.view_as() = sender;
                SockAddr::new(storage, header.msg_hdr.msg_namelen.min(size_of_val(&sender) as u32))
            };
            let was_cut = header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0;
            let control = &controls[index][..header.msg_hdr.msg_controllen as _];
            let destination = own_address::destination(control, false);
            let bytes = &slot[..header.msg_len as usize];
            deliver(
                Arrival { bytes, sender, destination, was_cut },
                segments::size_of_received(control),
            );
        }
        Ok(count == RECEIVED_AT_ONCE)
    }

    /// Sends the first of `datagrams`, or more, and gives how many.
    pub(crate) fn send_udp(&self, datagrams: &[(Payload, SockAddr)]) -> io::Result<usize> {
        if_simulated!(self, _ => datagrams.first().map_or(Ok(0), |(payload, to)| {
            self.send_datagram(payload, Some(to)).map(|_| 1)
        }));
        let datagrams = &datagrams[..datagrams.len().min(SENT_AT_ONCE)];
        let pieces: Vec<SmallVec<[IoSlice<'_>; 8]>> =
            datagrams.iter().map(|(payload, _)| payload.slices(0, usize::MAX)).collect();
        let mut headers: Vec<_> = (datagrams.iter().zip(&pieces))
            .map(|((_, to), slices)| {
                header(
                    to.as_ptr().cast_mut().cast(),
                    to.len(),
                    slices.as_ptr().cast_mut().cast(),
                    slices.len(),
                )
            })
            .collect();
        let (number, flags) = (self.as_raw_fd(), libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        // SAFETY: the call only reads what the headers point at, and an `IoSlice` is an `iovec`.
        check_status(unsafe {
            libc::sendmmsg(number, headers.as_mut_ptr(), headers.len() as u32, flags as _)
        })
    }
}
