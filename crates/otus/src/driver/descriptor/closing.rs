//! From open to released: finish or abort the writes, cancel the flights, then close the number.

use std::io;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::BytesMut;

use super::{Channel, Descriptor, Inbox, Object, Side, State};
use crate::base::error::Abort;
use crate::buf::BLOCK;
use crate::driver::wakeups::Wakeups;
use crate::driver::{Watch, sys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// No operation may start, but a dropped write is still being finished.
    Draining,
    /// Like `Draining`, but a [`Release`] will take the descriptor and its inbox.
    Leaving,
    /// Waiting for the system to let go.
    Closing,
    /// Out of the registry. Only a descriptor that left still has its `raw`.
    Released,
}

impl Descriptor {
    pub(in crate::driver) fn close(self: &Arc<Self>) {
        self.update(|state, wakeups| state.begin_closing(self, wakeups));
    }

    /// A second number for a socket that has an address to give up, and a request in flight.
    #[cfg(io_uring)]
    pub(in crate::driver) fn duplicate_if_bound(&self) -> Option<sys::Raw> {
        use super::Kind::{Listener, LocalDatagram, Udp};
        let state = self.lock();
        let is_bound = matches!(state.kind, Listener | Udp | LocalDatagram);
        let raw = state.raw.as_ref().filter(|_| is_bound && state.input.channel.flight.is_some());
        raw?.try_clone().ok()
    }

    /// Called when the last `Object` is gone.
    #[inline(never)]
    pub(super) fn retire(self: Arc<Self>) {
        self.update(|state, _| {
            if state.phase == Phase::Open {
                state.phase = Phase::Draining;
            }
        });
    }
}

impl State {
    pub(super) fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    pub(super) fn begin_closing(&mut self, descriptor: &Descriptor, wakeups: &mut Wakeups) {
        if !matches!(self.phase, Phase::Closing | Phase::Released) {
            self.phase = Phase::Closing;
            descriptor.abort_all(self, Abort::Closed, wakeups);
        }
    }

    /// In a forked child, closes this process's number and forgets the parent's flights. The
    /// socket's options and its place in an epoll set are shared with the parent, and stay.
    #[cold]
    pub(super) fn disown(&mut self) {
        self.raw = None;
        for side in [Side::Input, Side::Output] {
            *self.channel(side) = Channel::default();
        }
        if self.phase != Phase::Released {
            self.phase = Phase::Closing;
        }
    }

    /// Closes the number without holding this thread up.
    fn close_raw(&mut self) {
        let Some(raw) = self.raw.take() else { return };
        if self.kind.is_connection() {
            sys::forgo_linger(&raw);
        }
        #[cfg(unix)]
        if self.kind == super::Kind::Device && sys::device::has_unsent_output(&raw) {
            // With no thread to be had, it is closed here after all.
            _ = crate::driver::blocking::detach(move || drop(raw));
        }
    }

    #[cold]
    pub(super) fn advance_closing(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
        let core = &descriptor.core;
        let leaving = self.phase == Phase::Leaving;
        if self.phase != Phase::Released {
            self.cancel_flight(descriptor, Side::Input);
            let flight = self.input.channel.flight;
            // A number can be closed ahead of its last completion, but an inbox is not whole yet.
            let may_detach =
                self.output.is_idle() && flight.is_none_or(|flight| flight.cancelling && !leaving);
            if may_detach && self.raw.is_some() && core.poller.engine.detach(core, self) && !leaving
            {
                self.close_raw();
            }
            if !may_detach || flight.is_some() {
                return;
            }
            self.phase = Phase::Released;
            core.poller.registry.lock().descriptors.remove(self.key as usize);
            if let Some(rare) = &mut self.rare {
                (rare.pause, rare.retry) = (None, None);
                #[cfg(unix)]
                wakeups.discard(mem::take(&mut rare.parcels));
                for waker in rare.mourners.iter_mut().filter_map(|(_, waker)| waker.take()) {
                    wakeups.wake(waker);
                    wakeups.finish_work();
                }
            }
        }
        if self.raw.is_none()
            && self.input.readers.front_mut().is_none()
            && self.input.inbox.is_holding()
        {
            wakeups.discard(mem::take(&mut self.input.inbox));
        }
    }
}

/// Waits until a descriptor is released, without keeping it open.
pub(crate) struct Ending {
    descriptor: Arc<Descriptor>,
    key: Option<usize>,
    watch: Watch,
}

impl Ending {
    pub(crate) fn new(object: &Object) -> Self {
        Self { descriptor: object.descriptor().clone(), key: None, watch: Watch::new() }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let core = &self.descriptor.core;
        let released = self.descriptor.update(|state, wakeups| {
            let released = state.phase == Phase::Released;
            if !released {
                let mourners = &mut state.rare().mourners;
                let key = *self.key.get_or_insert_with(|| mourners.insert(None));
                if wakeups.register(&mut mourners[key], cx.waker()) {
                    core.work_started();
                }
            }
            released
        });
        let result = match if released { Ok(()) } else { self.watch.poll(core, cx.waker()) } {
            Ok(()) if !released => return Poll::Pending,
            result => result,
        };
        self.leave();
        Poll::Ready(result.map_err(io::Error::from))
    }

    fn leave(&mut self) {
        self.watch.clear();
        let Some(key) = self.key.take() else { return };
        self.descriptor.update(|state, wakeups| {
            if let Some(waker) = state.rare().mourners.remove(key) {
                wakeups.discard(waker);
                wakeups.finish_work();
            }
        });
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Takes a descriptor, and what was read ahead from it, out of its context.
pub(crate) struct Release {
    ending: Ending,
    /// False if the descriptor was not open, so that it is not this future's to take.
    is_heir: bool,
}

impl Release {
    /// Cancels the descriptor's operations at once.
    pub(crate) fn new(object: &Object) -> Self {
        let descriptor = object.descriptor();
        let is_heir = descriptor.update(|state, wakeups| {
            let is_open = state.phase == Phase::Open;
            if is_open {
                state.phase = Phase::Leaving;
                descriptor.abort_all(state, Abort::Closed, wakeups);
            }
            is_open
        });
        Self { ending: Ending::new(object), is_heir }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<(sys::Raw, Inbox)>> {
        if self.is_heir {
            std::task::ready!(self.ending.poll(cx))?;
        }
        let parts = self.ending.descriptor.update(|state, _| {
            let raw = state.raw.take_if(|_| self.is_heir)?;
            let failure = state.kind.is_connection().then_some(state.input.failure);
            Some((raw, mem::take(&mut state.input.inbox), failure))
        });
        let (raw, mut inbox, failure) = parts.ok_or(Abort::Closed)?;
        if let Some(taken_by_write) = failure {
            let taken_by_write =
                taken_by_write.map(|code| io::Error::from_raw_os_error(code.get()));
            if let Some(error) = inbox.end().map_or(taken_by_write, Result::err) {
                pass_on_failure(&raw, &mut inbox, error)?;
            }
        }
        Poll::Ready(Ok((raw, inbox)))
    }
}

/// Sees that a connection whose failure the system has already reported does not leave as one that
/// ended cleanly. It still leaves if it has bytes to return, and its reads can be made to fail.
fn pass_on_failure(raw: &sys::Raw, inbox: &mut Inbox, error: io::Error) -> io::Result<()> {
    let mut block = BytesMut::with_capacity(BLOCK);
    while sys::receive(raw, &mut block).is_ok_and(|count| count > 0) {
        inbox.push(block.split().freeze());
        block.reserve(BLOCK);
    }
    let can_leave = cfg_select! {
        unix => inbox.has_bytes() && sys::fail_reads(raw),
        // Windows reports a failure to every call.
        _ => inbox.has_bytes(),
    };
    if can_leave { Ok(()) } else { Err(error) }
}

impl Drop for Release {
    fn drop(&mut self) {
        if self.is_heir {
            self.ending.descriptor.update(|state, _| match state.phase {
                Phase::Leaving => state.phase = Phase::Draining,
                Phase::Released => state.close_raw(),
                _ => {}
            });
        }
    }
}
