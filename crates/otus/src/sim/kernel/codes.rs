//! The platform's numbers for the failures that a simulation gives.

macro_rules! codes {
    ($($name:ident = $unix:ident, $windows:expr;)*) => {$(
        #[cfg(unix)]
        pub(crate) const $name: i32 = libc::$unix;
        #[cfg(windows)]
        pub(crate) const $name: i32 = $windows;
    )*};
}

#[cfg(windows)]
use windows_sys::Win32::{Foundation, Networking::WinSock};

codes! {
    BROKEN_PIPE = EPIPE, Foundation::ERROR_BROKEN_PIPE as i32;
    CONNECTION_REFUSED = ECONNREFUSED, WinSock::WSAECONNREFUSED;
    CONNECTION_RESET = ECONNRESET, WinSock::WSAECONNRESET;
    DISK_FAILURE = EIO, Foundation::ERROR_IO_DEVICE as i32;
    MESSAGE_TOO_LONG = EMSGSIZE, WinSock::WSAEMSGSIZE;
    NO_DESTINATION = EDESTADDRREQ, WinSock::WSAEDESTADDRREQ;
    NOT_OPEN = EBADF, WinSock::WSAENOTSOCK;
    TIMED_OUT = ETIMEDOUT, WinSock::WSAETIMEDOUT;
}
