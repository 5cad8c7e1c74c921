//! Where handlers and tasks run.

mod handle;
mod local;
mod operation;
mod task;
mod traits;
mod work;

pub use handle::Handle;
pub use local::LocalHandle;
pub use operation::Operation;
pub use task::Task;
pub use traits::Executor;
pub use work::WorkGuard;
