//! Keeping a thread on one core, without keeping there the threads and children that it starts.

cfg_select! {
    target_os = "linux" => {
        use std::cell::Cell;

        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

        thread_local! {
            /// The cores that this thread could use before it was pinned.
            static FORMER_CORES: Cell<Option<CpuSet>> = const { Cell::new(None) };
        }

        /// Keeps this thread on one of the cores that it may use, which indices take in turn.
        pub(crate) fn pin(index: usize) -> Option<()> {
            let (allowed, mut chosen) = (sched_getaffinity(None).ok()?, CpuSet::new());
            let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
            chosen.set(cores.cycle().nth(index)?);
            FORMER_CORES.set(Some(allowed));
            sched_setaffinity(None, &chosen).ok()
        }

        /// Runs `body` as if this thread had not been pinned, since a new thread or process
        /// inherits the cores of the thread that starts it.
        pub(crate) fn unpinned<T>(body: impl FnOnce() -> T) -> T {
            let Some(former) = FORMER_CORES.get() else { return body() };
            let Ok(pinned) = sched_getaffinity(None) else { return body() };
            // These fail only if the cores have been taken from the process since.
            _ = sched_setaffinity(None, &former);
            scopeguard::defer! { _ = sched_setaffinity(None, &pinned); }
            body()
        }

        /// Gives a function that lets its thread use the cores that this one would, unpinned. It is
        /// for threads that another library starts.
        #[cfg(feature = "tokio")]
        pub(crate) fn unpinner() -> impl Fn() + Send + Sync {
            let cores = unpinned(|| sched_getaffinity(None));
            move || _ = cores.and_then(|cores| sched_setaffinity(None, &cores))
        }
    }
    _ => {
        pub(crate) fn pin(index: usize) -> Option<()> {
            let core = core_affinity::get_core_ids()?.into_iter().cycle().nth(index)?;
            core_affinity::set_for_current(core).then_some(())
        }

        pub(crate) fn unpinned<T>(body: impl FnOnce() -> T) -> T {
            body()
        }

        #[cfg(feature = "tokio")]
        pub(crate) fn unpinner() -> impl Fn() + Send + Sync {
            || ()
        }
    }
}
