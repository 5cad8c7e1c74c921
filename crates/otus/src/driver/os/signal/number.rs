//! The signals, by name and number.

use std::fmt;

#[cfg(windows)]
use windows_sys::Win32::System::Console;

/// A Unix signal or a Windows console event. Signals are ordered by number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(i32);

macro_rules! signals {
    ($($(#[doc = $doc:literal])* $(#[cfg($only:meta)])? $name:ident = $unix:ident, $windows:ident;)*) => {
        impl Signal {
            $(
                $(#[doc = $doc])*
                #[cfg(all(unix $(, $only)?))]
                pub const $name: Self = Self(libc::$unix);
                $(#[doc = $doc])*
                #[cfg(all(windows $(, $only)?))]
                pub const $name: Self = Self(Console::$windows as i32);
            )*

            fn name(self) -> Option<&'static str> {
                match self {
                    $(
                        $(#[cfg($only)])?
                        Self::$name if cfg!(unix) => Some(stringify!($unix)),
                        $(#[cfg($only)])?
                        Self::$name => Some(stringify!($windows)),
                    )*
                    _ => None,
                }
            }
        }
    };
}

signals! {
    /// Ctrl-C: `SIGINT`, or `CTRL_C_EVENT`.
    INTERRUPT = SIGINT, CTRL_C_EVENT;
    /// A request to exit: `SIGTERM`, or `CTRL_SHUTDOWN_EVENT`.
    TERMINATE = SIGTERM, CTRL_SHUTDOWN_EVENT;
    /// The terminal has gone: `SIGHUP`, or `CTRL_CLOSE_EVENT`.
    HANGUP = SIGHUP, CTRL_CLOSE_EVENT;
    /// `SIGQUIT`, or `CTRL_BREAK_EVENT`.
    QUIT = SIGQUIT, CTRL_BREAK_EVENT;
    /// `CTRL_LOGOFF_EVENT`.
    #[cfg(windows)]
    LOGOFF = NONE, CTRL_LOGOFF_EVENT;
    /// `SIGALRM`.
    #[cfg(unix)]
    ALARM = SIGALRM, NONE;
    /// `SIGCHLD`.
    #[cfg(unix)]
    CHILD = SIGCHLD, NONE;
    /// `SIGPIPE`.
    #[cfg(unix)]
    PIPE = SIGPIPE, NONE;
    /// `SIGUSR1`.
    #[cfg(unix)]
    USER1 = SIGUSR1, NONE;
    /// `SIGUSR2`.
    #[cfg(unix)]
    USER2 = SIGUSR2, NONE;
    /// `SIGWINCH`.
    #[cfg(unix)]
    WINDOW_CHANGE = SIGWINCH, NONE;
}

impl Signal {
    /// The signal with the system's `number`, which is checked when it is added to a set.
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// The system's number for the signal.
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}

/// The system's name, such as `SIGINT`, or else the number.
impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "signal {}", self.0),
        }
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
