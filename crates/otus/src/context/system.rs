//! The pool that a whole process shares.

use std::io;
use std::sync::OnceLock;

use super::ThreadPool;
use crate::base::thread;
use crate::executor::Handle;
#[cfg(feature = "sim")]
use crate::sim::current;

static SYSTEM: OnceLock<ThreadPool> = OnceLock::new();

/// A simulated host has a pool of its own, which goes with its crash. Only the handle is leaked.
#[cfg(feature = "sim")]
struct Simulated {
    _pool: ThreadPool,
    handle: &'static Handle,
}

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
    #[cfg(feature = "sim")]
    if let Some(process) = current::process() {
        if process.globals.lock().is_none() {
            _ = set_system(start()?);
        }
        let globals = process.globals.lock();
        let simulated = globals.as_ref().and_then(|it| it.downcast_ref::<Simulated>());
        return Ok(simulated.ok_or(crate::base::error::Abort::ContextDropped)?.handle);
    }
    if let Some(pool) = SYSTEM.get() {
        return Ok(pool);
    }
    let pool = start()?;
    // Of several first callers, all but one drop their pools.
    Ok(SYSTEM.get_or_init(|| pool))
}

fn start() -> io::Result<ThreadPool> {
    ThreadPool::builder().threads(thread::cores().max(2)).thread_name("otus-system").build()
}

/// Makes `pool` the one behind [`system`]. Fails with
/// [`AlreadyExists`](io::ErrorKind::AlreadyExists), and drops `pool`, once there is one.
pub fn set_system(pool: ThreadPool) -> io::Result<()> {
    let in_use =
        || io::Error::new(io::ErrorKind::AlreadyExists, "the system pool is already in use");
    #[cfg(feature = "sim")]
    if let Some(process) = current::process() {
        let mut globals = process.globals.lock();
        if globals.is_some() {
            return Err(in_use());
        }
        let handle = Box::leak(Box::new(pool.handle()));
        *globals = Some(Box::new(Simulated { _pool: pool, handle }));
        return Ok(());
    }
    SYSTEM.set(pool).map_err(|_| in_use())
}
