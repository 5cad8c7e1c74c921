//! What every layer above needs: locks, errors, jobs and cancel scopes.

pub(crate) mod affinity;
pub(crate) mod ambient;
pub(crate) mod backoff;
pub(crate) mod broadcast;
pub(crate) mod error;
pub(crate) mod fork;
pub(crate) mod grace;
pub(crate) mod job;
pub(crate) mod lock;
pub(crate) mod mutex;
pub(crate) mod named;
pub(crate) mod prefetch;
pub(crate) mod primitives;
pub(crate) mod spin;
pub(crate) mod surplus;
pub(crate) mod table;
pub(crate) mod thread;
pub(crate) mod token;
#[cfg(feature = "tokio-budget")]
mod tokio_budget;
pub(crate) mod unwind;
pub(crate) mod wait_list;
pub(crate) mod wait_queue;
pub(crate) mod waits;
