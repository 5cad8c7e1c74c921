//! State that only one strand reaches.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use super::presence::{self, Mark};
use super::{Executor, Strand, Task};

/// A value that the jobs of one [`Strand`] reach as `&mut T`, with no lock. Clones share the value,
/// which the last of them drops, on whichever thread that is.
///
/// ```
/// use otus::{IoContext, Strand};
///
/// let ctx = IoContext::new()?;
/// let names = Strand::new(ctx.handle()).guard(Vec::new());
/// names.post(|names| names.push("owl"));
/// assert_eq!(ctx.block_on(names.call(|names| names.len()))??, 1);
/// # std::io::Result::Ok(())
/// ```
///
/// The reference cannot leave the closure:
///
/// ```compile_fail
/// fn leak(number: &otus::Guarded<u32>) -> &mut u32 {
///     number.with(|number| number)
/// }
/// ```
///
/// A strand moves between threads, so the value must be `Send`:
///
/// ```compile_fail,E0277
/// fn guard(strand: &otus::Strand) {
///     strand.guard(std::rc::Rc::new(0));
/// }
/// ```
pub struct Guarded<T>(Arc<Inner<T>>);

struct Inner<T> {
    strand: Strand,
    value: RefCell<T>,
}

// SAFETY: `with` alone touches the cell, and only from a job of the strand. Those run one at a time,
// and each sees what the last one wrote.
unsafe impl<T: Send> Sync for Inner<T> {}

impl Strand {
    /// Puts `value` in this strand's care.
    pub fn guard<T: Send>(&self, value: T) -> Guarded<T> {
        Guarded(Arc::new(Inner { strand: self.clone(), value: RefCell::new(value) }))
    }
}

impl<T: Send> Guarded<T> {
    /// Calls `body` with the value, here and now.
    ///
    /// # Panics
    /// If the caller is not [inside](Executor::running_in_this_thread) the strand, or is inside
    /// another `with` of this value. A task that is dropped with its context is not inside.
    #[inline]
    #[track_caller]
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        assert!(
            self.0.strand.running_in_this_thread(),
            "`Guarded::with` was called off its strand"
        );
        let Ok(mut value) = self.0.value.try_borrow_mut() else {
            panic!("`Guarded::with` was re-entered")
        };
        presence::marked(Mark::Unbroken, || body(&mut value))
    }

    /// The strand that guards the value.
    pub fn strand(&self) -> &Strand {
        &self.0.strand
    }
}

impl<T: Send + 'static> Guarded<T> {
    /// Queues `handler` on the strand, from any thread.
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    pub fn post(&self, handler: impl FnOnce(&mut T) + Send + 'static) {
        let this = self.clone();
        self.0.strand.post(move || this.with(handler));
    }

    /// Like [`post`](Self::post), with the handler's result or panic in a [`Task`].
    #[track_caller]
    pub fn call<R: Send + 'static>(
        &self,
        handler: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Task<R> {
        let this = self.clone();
        self.0.strand.call(move || this.with(handler))
    }
}

impl<T> Clone for Guarded<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Guarded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded").field("strand", &self.0.strand).finish_non_exhaustive()
    }
}
