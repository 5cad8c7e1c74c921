//! Errors that no call is left to take, such as the failure of a write whose stream was dropped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::base::lock::Lock;
use crate::base::unwind::catch;

/// Without a hook, at most this many lines go to standard error in each period.
const LINES_PER_PERIOD: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

pub(crate) type ErrorHook = Arc<dyn Fn(&io::Error) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Errors {
    hook: Option<ErrorHook>,
    /// The simulated process that made the context. What outlives it may be dropped by any thread.
    #[cfg(feature = "sim")]
    process: Option<std::sync::Weak<crate::sim::current::Process>>,
    /// The start of the present period, and the errors that it has had.
    period: Lock<Option<(Instant, u32)>>,
    /// The first loss of bytes that is to fail `otus::run`.
    loss: Lock<Option<io::Error>>,
    /// `main` has ended, so the program will make no further call that could take an error.
    is_finishing: AtomicBool,
}

impl Errors {
    pub(crate) fn new(hook: Option<ErrorHook>) -> Self {
        Self {
            hook,
            #[cfg(feature = "sim")]
            process: crate::sim::current::process().as_ref().map(Arc::downgrade),
            ..Self::default()
        }
    }

    /// Calls the hook, so the caller must hold no lock.
    pub(crate) fn show(&self, error: &io::Error) {
        // A simulated process that has been killed has no last words.
        #[cfg(feature = "sim")]
        if self.process.as_ref().is_some_and(|it| it.upgrade().is_none_or(|it| it.has_crashed())) {
            return;
        }
        // The panic hook has shown a panic, and there is nobody else to tell.
        _ = catch(|| match &self.hook {
            Some(hook) => hook(error),
            None => self.print(error),
        });
    }

    fn print(&self, error: &io::Error) {
        let now = Instant::now();
        let mut period = self.period.lock();
        period.take_if(|(start, _)| now - *start >= PERIOD);
        let (_, count) = period.get_or_insert((now, 0));
        *count = count.saturating_add(1);
        let count = *count;
        drop(period);
        if count < LINES_PER_PERIOD {
            eprintln!("otus: {error}");
        } else if count == LINES_PER_PERIOD {
            eprintln!("otus: {error} (further errors are left out for up to {PERIOD:?})");
        }
    }

    pub(super) fn note_loss(&self, error: &io::Error) {
        self.loss.lock().get_or_insert_with(|| io::Error::new(error.kind(), error.to_string()));
    }

    pub(crate) fn take_loss(&self) -> Option<io::Error> {
        self.loss.lock().take()
    }

    pub(crate) fn begin_finishing(&self) {
        self.is_finishing.store(true, Relaxed);
    }

    pub(in crate::driver) fn is_finishing(&self) -> bool {
        self.is_finishing.load(Relaxed)
    }
}

/// Whether an error only says that the peer has left, which the peer knows already.
pub(crate) fn is_peers_doing(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), ConnectionReset | ConnectionAborted | BrokenPipe | NotConnected)
}
