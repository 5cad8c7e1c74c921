//! Keeping the descriptors that arrive with a Unix stream's bytes.

use std::os::fd::OwnedFd;
use std::{io, mem};

use super::datagrams::{pooled, with_scratch};
use super::{Descriptor, Kind, Object, Phase, Side, State};
use crate::base::error::Abort;
use crate::buf::BLOCK;
use crate::driver::{sys, with_pool};

#[derive(Default)]
pub(super) struct Parcels {
    waiting: Vec<OwnedFd>,
    most: usize,
    some_were_lost: bool,
}

impl Object {
    pub(crate) fn keep_descriptors(&self, most: usize) {
        self.descriptor().update(|state, _| {
            if state.phase == Phase::Open {
                state.kind = Kind::Courier;
                state.rare().parcels.most = most;
                // A receive that the system performs would close them.
                state.cancel_flight(self.descriptor(), Side::Input);
            }
        });
    }

    pub(crate) fn take_descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        self.descriptor().update(|state, wakeups| {
            if state.phase != Phase::Open {
                return Err(Abort::Closed.into());
            } else if state.kind != Kind::Courier {
                let cause = "the stream keeps no descriptors until `keep_descriptors` is called";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
            }
            let parcels = &mut state.rare().parcels;
            let waiting = mem::take(&mut parcels.waiting);
            if mem::take(&mut parcels.some_were_lost) {
                wakeups.discard(waiting);
                let cause = "more descriptors arrived than the stream or the process may hold";
                return Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause));
            }
            Ok(waiting)
        })
    }
}

impl State {
    pub(super) fn try_receive_with_descriptors(&mut self, descriptor: &Descriptor) {
        let mut parcels = mem::take(&mut self.rare().parcels);
        let received = with_scratch(|scratch| {
            let (count, was_cut) = sys::local::receive_with_descriptors(
                self.raw(),
                &mut scratch[..BLOCK],
                &mut parcels.waiting,
            )?;
            parcels.some_were_lost |= was_cut || parcels.waiting.len() > parcels.most;
            parcels.waiting.truncate(parcels.most);
            Ok(with_pool(&descriptor.core, |pool| pooled(pool, &scratch[..count])))
        });
        self.rare().parcels = parcels;
        self.received(received);
    }
}
