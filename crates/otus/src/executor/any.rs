//! An executor without its type.

use std::any::{self, Any};
use std::fmt;
use std::sync::Arc;

use super::{Executor, WorkGuard};
use crate::base::job::Job;

/// Any [`Executor`] behind one type, for fields and signatures that should not be generic.
#[derive(Clone)]
pub struct AnyExecutor(Arc<dyn Erased>);

trait Erased: Any + Send + Sync {
    fn queue(&self, job: Job);
    fn run_or_queue(&self, job: Job);
    fn is_running_here(&self) -> bool;
    fn work_guard(&self) -> Option<WorkGuard>;
    fn type_name(&self) -> &'static str;
}

impl<E: Executor> Erased for E {
    fn queue(&self, job: Job) {
        self.execute(job);
    }

    fn run_or_queue(&self, job: Job) {
        self.dispatch(move || job.run());
    }

    fn is_running_here(&self) -> bool {
        self.running_in_this_thread()
    }

    fn work_guard(&self) -> Option<WorkGuard> {
        self.track_work()
    }

    fn type_name(&self) -> &'static str {
        any::type_name::<E>()
    }
}

impl AnyExecutor {
    /// Wraps `executor`, unless it is an `AnyExecutor` already.
    pub fn new(executor: impl Executor) -> Self {
        let erased = (&executor as &dyn Any).downcast_ref::<Self>().cloned();
        erased.unwrap_or_else(|| Self(Arc::new(executor)))
    }

    /// The executor inside, if it is an `E`.
    pub fn downcast_ref<E: Executor>(&self) -> Option<&E> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl Executor for AnyExecutor {
    #[inline]
    fn execute(&self, job: Job) {
        (*self.0).queue(job);
    }

    #[inline]
    fn running_in_this_thread(&self) -> bool {
        (*self.0).is_running_here()
    }

    fn track_work(&self) -> Option<WorkGuard> {
        (*self.0).work_guard()
    }

    #[cfg_attr(feature = "tracing", track_caller)]
    fn dispatch(&self, handler: impl FnOnce() + Send + 'static) {
        (*self.0).run_or_queue(Job::new(super::trace::handler("dispatch", handler)));
    }
}

impl fmt::Debug for AnyExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyExecutor").field(&(*self.0).type_name()).finish()
    }
}
