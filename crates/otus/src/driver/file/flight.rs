//! One system call of a request, and the choice of who makes it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::{io, mem};

use super::{Raw, Request, Shared, raw};
use crate::base::ambient;
use crate::base::error::{Abort, is_cancelled};
use crate::driver::blocking::Call;
use crate::driver::contract::NeedsRunner;
#[cfg(windows)]
use crate::driver::iocp::file as native;
#[cfg(target_os = "linux")]
use crate::driver::uring::file as native;
use crate::driver::wakeups::Wakeups;
use crate::driver::{Alarm, Core};

pub(in crate::driver) struct Flight {
    pub(super) file: Arc<Shared>,
    pub(super) ticket: u64,
    pub(in crate::driver) raw: Option<Arc<Raw>>,
    pub(in crate::driver) request: Box<Request>,
}

/// Who has a flight.
pub(super) enum Carrier {
    /// The polling thread, which is reading from the cache.
    Caller,
    Pool(Arc<Pooled>),
    #[cfg(any(target_os = "linux", windows))]
    Native(native::Receipt),
}

impl Flight {
    #[cfg(target_os = "linux")]
    pub(in crate::driver) fn core(&self) -> &Arc<Core> {
        &self.file.core
    }

    /// Hands the flight to the back end, or else to the pool. Call it under the file's lock.
    ///
    /// It comes back if its call has ended at once, or if only a runner can make it.
    pub(super) fn launch(self, wakeups: &mut Wakeups) -> Result<Carrier, Self> {
        #[cfg(any(target_os = "linux", windows))]
        if native::takes(&self) {
            return native::launch(self).map(Carrier::Native);
        }
        Ok(self.launch_on_pool(wakeups))
    }

    fn launch_on_pool(mut self, wakeups: &mut Wakeups) -> Carrier {
        let call = Call::owning(&self.file.core.clone(), move |go| {
            let result = go.and_then(|()| raw::perform(self.raw.as_deref(), &mut self.request));
            (self, result)
        });
        let pooled =
            Arc::new(Pooled { stage: Mutex::new(Stage::New(call)), is_unwanted: false.into() });
        wakeups.wake(pooled.clone().into());
        Carrier::Pool(pooled)
    }

    /// Gives the request back to its file, with the result of the call.
    pub(in crate::driver) fn land(self, result: io::Result<usize>, wakeups: &mut Wakeups) {
        let Self { file, ticket, raw, mut request } = self;
        drop(raw);
        request.record(result);
        file.update_into(wakeups, |state, wakeups| state.land(ticket, request, &file, wakeups));
    }

    /// Has the pool make a call that the back end gave up, unless nobody wants it any more.
    #[cfg(target_os = "linux")]
    pub(in crate::driver) fn divert(self, wakeups: &mut Wakeups) {
        let file = self.file.clone();
        file.update_into(wakeups, |state, wakeups| {
            if state.is_wanted(self.ticket, &self.request) {
                state.fly(self.ticket, self.launch_on_pool(wakeups));
            } else {
                state.land(self.ticket, self.request, &file, wakeups);
            }
        });
    }
}

impl Carrier {
    /// Hurries a flight, which must still land. Call it under the file's lock.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn cancel(&self, core: &Core, wakeups: &mut Wakeups) -> Result<(), NeedsRunner> {
        match self {
            Self::Caller => {}
            Self::Pool(pooled) => {
                pooled.is_unwanted.store(true, SeqCst);
                wakeups.wake(pooled.clone().into());
            }
            #[cfg(target_os = "linux")]
            Self::Native(receipt) => receipt.cancel(core)?,
            #[cfg(windows)]
            Self::Native(receipt) => receipt.cancel(),
        }
        Ok(())
    }
}

type Landing = (Flight, io::Result<usize>);

/// Drives a flight's call on the pool by being its own waker, so that it needs no future.
pub(super) struct Pooled {
    stage: Mutex<Stage>,
    is_unwanted: AtomicBool,
}

enum Stage {
    New(Call<Landing>),
    Started(Call<Landing>),
    /// It ended as it was started. To land it there would start the next call one frame deeper, and
    /// so on without limit, so it waits for a runner.
    Early(Landing, #[expect(dead_code)] Alarm),
    Landed,
}

impl Pooled {
    fn poll(self: &Arc<Self>) -> Option<Landing> {
        let mut stage = self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut call, is_new) = match mem::replace(&mut *stage, Stage::Landed) {
            Stage::New(call) => (call, true),
            Stage::Started(call) => (call, false),
            Stage::Early(landing, _) => return Some(landing),
            Stage::Landed => return None,
        };
        let waker = Waker::from(self.clone());
        let withdrawn = self.is_unwanted.load(SeqCst).then(|| call.abort(Abort::Cancelled));
        let poll = withdrawn
            .flatten()
            .map_or_else(|| call.poll(&Context::from_waker(&waker)), Poll::Ready);
        let Poll::Ready(landing) = poll else {
            *stage = Stage::Started(call);
            return None;
        };
        let mut alarm = Alarm::new(&landing.0.file.core, 0);
        if is_new && alarm.poll(&waker).is_pending() {
            *stage = Stage::Early(landing, alarm);
            return None;
        }
        Some(landing)
    }
}

impl Wake for Pooled {
    fn wake(self: Arc<Self>) {
        let Some((flight, result)) = ambient::isolated(|| self.poll()) else { return };
        // The file knows why it withdrew the call.
        let was_withdrawn =
            |error: &io::Error| self.is_unwanted.load(SeqCst) && is_cancelled(error);
        let result = result.map_err(|error| match was_withdrawn(&error) {
            true => io::ErrorKind::Interrupted.into(),
            false => error,
        });
        let (core, mut wakeups) = (flight.file.core.clone(), Wakeups::default());
        flight.land(result, &mut wakeups);
        wakeups.deliver(&core);
    }
}
