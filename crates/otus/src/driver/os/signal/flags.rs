//! The options of a signal's handler.

/// The `sigaction` flags for [`SignalSet::add_with`](crate::signal::SignalSet::add_with). They mean nothing
/// on Windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Flags {
    pub(super) restart: bool,
    pub(super) no_child_stop: bool,
    pub(super) no_child_wait: bool,
}

impl Flags {
    /// The flags that are used while no set asks for any: only [`restart`](Self::restart) is on.
    pub const fn new() -> Self {
        Self { restart: true, no_child_stop: false, no_child_wait: false }
    }

    /// `SA_RESTART`: blocking calls that the signal interrupts carry on.
    pub const fn restart(self, restart: bool) -> Self {
        Self { restart, ..self }
    }

    /// `SA_NOCLDSTOP`: `SIGCHLD` is not sent when a child stops or continues.
    pub const fn no_child_stop(self, no_child_stop: bool) -> Self {
        Self { no_child_stop, ..self }
    }

    /// `SA_NOCLDWAIT`: children that exit leave no zombie, and no status to wait for.
    pub const fn no_child_wait(self, no_child_wait: bool) -> Self {
        Self { no_child_wait, ..self }
    }
}

impl Default for Flags {
    fn default() -> Self {
        Self::new()
    }
}
