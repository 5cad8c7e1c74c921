//! Where a thread sleeps when it is not the one to wait in the driver.
//!
//! One thread parks, and any thread unparks. An unpark that comes first ends the next park.

use std::sync::{Arc, PoisonError};
use std::task::Wake;
use std::time::Duration;

use crate::base::primitives::{Condvar, Mutex};
#[cfg(feature = "sim")]
use crate::{base::lock::Lock, sim::current};

#[derive(Default)]
pub(super) struct Parker {
    woken: Mutex<bool>,
    signal: Condvar,
    #[cfg(feature = "sim")]
    simulated: Lock<Option<current::Thread>>,
}

impl Parker {
    /// May return early.
    pub(super) fn park(&self, timeout: Option<Duration>) {
        const UNPOISONED: &str = "nothing panics under this lock";
        #[cfg(feature = "sim")]
        if let Some(thread) = current::with_thread(Clone::clone) {
            if !*self.woken.lock().expect(UNPOISONED) {
                *self.simulated.lock() = Some(thread);
                current::wait(current::Wait::Wake(timeout));
                *self.simulated.lock() = None;
            }
            return *self.woken.lock().expect(UNPOISONED) = false;
        }
        let woken = self.woken.lock().expect(UNPOISONED);
        let mut woken = match timeout {
            _ if *woken || timeout == Some(Duration::ZERO) => woken,
            Some(timeout) => self.signal.wait_timeout(woken, timeout).expect(UNPOISONED).0,
            None => self.signal.wait(woken).expect(UNPOISONED),
        };
        *woken = false;
    }

    pub(super) fn unpark(&self) {
        *self.woken.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.signal.notify_one();
        #[cfg(feature = "sim")]
        self.simulated.lock().iter().for_each(|thread| thread.process.wake(thread.id));
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}
