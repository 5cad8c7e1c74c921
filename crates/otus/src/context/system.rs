//! The pool that a whole process shares.

use std::io;
use std::sync::OnceLock;

use super::ThreadPool;
use crate::executor::Handle;

static SYSTEM: OnceLock<ThreadPool> = OnceLock::new();

/// The executor of the process-wide [`ThreadPool`], for work that belongs to no context.
///
/// Unless [`set_system`] came first, the first call starts a thread for each core, and at least two.
/// If that fails, the next call tries again. The pool is never dropped, so jobs that are unfinished
/// when `main` returns stay so.
///
/// ```
/// use otus::Executor;
///
/// assert_eq!(otus::system()?.call(|| 6 * 7).wait()??, 42);
/// # std::io::Result::Ok(())
/// ```
pub fn system() -> io::Result<&'static Handle> {
    if let Some(pool) = SYSTEM.get() {
        return Ok(pool);
    }
    let threads = std::thread::available_parallelism().map_or(0, usize::from).max(2);
    let pool = ThreadPool::builder().threads(threads).thread_name("otus-system").build()?;
    // Of several first callers, all but one drop their pools.
    Ok(SYSTEM.get_or_init(|| pool))
}

/// Makes `pool` the one behind [`system`]. Fails with
/// [`AlreadyExists`](io::ErrorKind::AlreadyExists), and drops `pool`, once there is one.
pub fn set_system(pool: ThreadPool) -> io::Result<()> {
    SYSTEM.set(pool).map_err(|_| {
        io::Error::new(io::ErrorKind::AlreadyExists, "the system pool is already in use")
    })
}
