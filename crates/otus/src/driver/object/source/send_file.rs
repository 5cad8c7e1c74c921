//! Sending part of a file. Its calls may wait for the disk, so each run of them is an owned operation.
#![allow(unsafe_code)]

use std::io;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;

use super::transport::Transport;
use crate::base::error::Abort;
use crate::driver::backend::{
    Core, Driver, Event, FILE_THREADS, InFlight, Interest, OwnedOp, RequestKind, Wakeups,
};
use crate::driver::object::file;
use crate::driver::os::Descriptor;
use crate::driver::os::file::{Excerpt, File};

pub(crate) struct FileSend {
    pub(crate) file: file::Object,
    pub(crate) excerpt: Excerpt,
    /// The file as the last step found it.
    open: Option<Arc<File>>,
    /// The file is known to have the excerpt. To find that out may block, so the first calls do it.
    is_checked: bool,
    /// The next calls need no other thread, whose wake would cost more than they do.
    is_cached: bool,
    /// Set once the file has the writes that were queued to it before the first step.
    is_written: Option<Arc<AtomicBool>>,
}

impl FileSend {
    pub(crate) fn new(file: file::Object, excerpt: Excerpt) -> Self {
        let is_cached = file.open_file().is_ok_and(|open| excerpt.is_small_and_cached(&open));
        Self { file, excerpt, open: None, is_checked: is_cached, is_cached, is_written: None }
    }

    pub(super) fn interest(&self, sent: usize) -> Interest<'_> {
        self.open
            .as_ref()
            .map_or(Interest::Writable, |open| Interest::SendFile(open, self.excerpt.part(sent)))
    }

    /// Starts whatever sends the bytes after the first `sent`. The output half must be idle or ready.
    pub(super) fn step(
        &mut self,
        transport: &mut Transport<'_>,
        sent: usize,
        wakeups: &mut Wakeups,
    ) -> io::Result<()> {
        let open = self.file.open_file()?;
        // The writes of another context's file may never be made, since nobody need run that.
        if self.open.replace(open.clone()).is_none()
            && Arc::ptr_eq(self.file.core(), transport.core)
        {
            let waker = || Driver::waker(transport.core, transport.endpoint.key);
            self.is_written = self.file.watch_unawaited_writes(waker);
        }
        if self.is_written.as_ref().is_some_and(|is_written| !is_written.load(Acquire)) {
            return Ok(());
        }
        let is_checked = mem::replace(&mut self.is_checked, true);
        let (core, interest) = (transport.core, self.interest(sent));
        // A request that sends nothing would be taken for the end of the file.
        if is_checked
            && self.excerpt.total() != Some(0)
            && (!transport.endpoint.output.ready
                || Driver::prefers_request(core, transport.endpoint, interest))
        {
            transport.start(interest);
            return Ok(());
        }
        // SAFETY: a source does not close its descriptor while its output has a request in flight.
        let socket = unsafe { transport.descriptor().alias() };
        let (key, excerpt) = (transport.endpoint.key, self.excerpt.clone());
        let mut calls = Box::new(SendCalls {
            core: core.clone(),
            key,
            socket,
            file: open,
            excerpt,
            is_checked,
            sent_before: sent,
            sent,
        });
        if mem::take(&mut self.is_cached) {
            wakeups.defer(|wakeups| {
                let result = calls.perform();
                calls.finish(result, wakeups);
            });
        } else if let Err(calls) = Driver::launch(core, calls, &FILE_THREADS, wakeups) {
            wakeups.discard(calls);
            return Err(Abort::Inherited.into());
        }
        // Cleared now, so that an event which comes while the calls are being made is not lost.
        transport.endpoint.output.ready = false;
        transport.endpoint.output.in_flight = InFlight::new(RequestKind::Owned, 0);
        Ok(())
    }
}

struct SendCalls {
    core: Arc<Core>,
    key: u32,
    socket: Option<ManuallyDrop<Descriptor>>,
    file: Arc<File>,
    excerpt: Excerpt,
    is_checked: bool,
    sent_before: usize,
    sent: usize,
}

impl OwnedOp for SendCalls {
    #[cfg(feature = "sim")]
    fn can_be_simulated(&mut self) -> bool {
        true
    }

    fn perform(&mut self) -> io::Result<usize> {
        if !self.is_checked {
            self.excerpt.check(&self.file)?;
        }
        self.excerpt.send(&self.file, self.socket.as_deref(), &mut self.sent).map(|()| 0)
    }

    fn finish(self: Box<Self>, result: io::Result<usize>, wakeups: &mut Wakeups) {
        let would_block =
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let mut error =
            if would_block { Some(io::ErrorKind::Interrupted.into()) } else { result.err() };
        let source = self.core.poller.registry.get(self.key);
        source.expect("an object stays registered while it has a request").report(
            wakeups,
            &mut |endpoint| {
                endpoint.output.in_flight = None;
                endpoint.output.ready |= !would_block;
                Event::Sent(self.sent - self.sent_before, error.take())
            },
        );
    }
}
