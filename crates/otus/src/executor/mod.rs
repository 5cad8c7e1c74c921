//! Where handlers and tasks run.

mod any;
mod composed;
mod guarded;
mod handle;
mod local;
mod operation;
pub(crate) mod presence;
mod priority;
mod strand;
mod task;
mod trace;
mod traits;
mod work;

pub use any::AnyExecutor;
pub use composed::{Composed, compose};
pub use guarded::Guarded;
pub use handle::Handle;
pub use local::LocalHandle;
pub use operation::Operation;
pub use priority::PriorityHandle;
pub use strand::Strand;
pub use task::Task;
pub use traits::Executor;
pub use work::WorkGuard;
