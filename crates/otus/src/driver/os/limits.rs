//! The process's limits.

/// How many descriptors it may have open, if there is a limit.
pub(crate) fn most_descriptors() -> Option<usize> {
    cfg_select! {
        unix => rustix::process::getrlimit(rustix::process::Resource::Nofile).current?.try_into().ok(),
        _ => None,
    }
}
