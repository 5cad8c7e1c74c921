//! `with_descriptor`, which every object has.

/// Gives `$type` the method. It is for a type with an `object` field, unless it is told how to make
/// the duplicate.
///
/// An object can be closed by another thread, and no user code may run under its lock. So the call is
/// lent a duplicate, whose number stays valid whatever happens to the object.
macro_rules! lending_method {
    ($type:ty) => {
        $crate::io::lending::lending_method!($type, BorrowedHandle, as_handle, |this| {
            this.object.with_descriptor(|descriptor| descriptor.try_clone())
        });
    };
    ($type:ty, socket) => {
        $crate::io::lending::lending_method!($type, BorrowedSocket, as_socket, |this| {
            this.object.with_descriptor(|socket| socket.try_clone_to_std::<std::net::TcpStream>())
        });
    };
    ($type:ty, $borrowed:ident, $borrow:ident, |$this:ident| $duplicate:expr) => {
        impl $type {
            /// Lends the descriptor to `call`, for an `ioctl` or an option that has no method here.
            /// Do not read, write or change the blocking mode through it, or keep its number.
            ///
            /// It fails if the object is closed. A close during the call takes full effect after it.
            #[cfg(unix)]
            pub fn with_descriptor<T>(
                &self,
                call: impl FnOnce(std::os::fd::BorrowedFd<'_>) -> std::io::Result<T>,
            ) -> std::io::Result<T> {
                let $this = self;
                call(std::os::fd::AsFd::as_fd(&$duplicate?))
            }

            /// Lends the handle or socket to `call`, for an option that has no method here. Do not
            /// start overlapped calls or change the blocking mode through it, or keep its number.
            ///
            /// It fails if the object is closed. A close during the call takes full effect after it.
            #[cfg(windows)]
            pub fn with_descriptor<T>(
                &self,
                call: impl FnOnce(std::os::windows::io::$borrowed<'_>) -> std::io::Result<T>,
            ) -> std::io::Result<T> {
                #[allow(unused_imports, reason = "a type needs one of them")]
                use std::os::windows::io::{AsHandle, AsSocket};

                let $this = self;
                call($duplicate?.$borrow())
            }
        }
    };
}
pub(crate) use lending_method;
