//! Between `std`'s addresses of Unix sockets and the system's.

use std::ffi::OsStr;
use std::io;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use socket2::SockAddr;

use crate::base::error::while_doing;

/// Refuses a path that is empty, too long for a socket, or has a zero byte in it.
pub(crate) fn of_path(path: &Path) -> io::Result<SocketAddr> {
    let address = match SocketAddr::from_pathname(path) {
        Ok(address) if address.is_unnamed() => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "the path is empty"))
        }
        result => result,
    };
    address.map_err(|error| while_doing(format_args!("{path:?} cannot name a socket"), error))
}

pub(crate) fn to_system(address: &SocketAddr) -> io::Result<SockAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = address.as_abstract_name() {
        return SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat()));
    }
    SockAddr::unix(address.as_pathname().unwrap_or(Path::new("")))
}

/// An address that `std` cannot hold, such as a path with no room for its terminator, is unnamed.
pub(crate) fn from_system(address: &SockAddr) -> SocketAddr {
    // The BSDs keep any padding that the path was bound with.
    let path = address
        .as_pathname()
        .and_then(|path| path.as_os_str().as_bytes().split(|&byte| byte == 0).next());
    let named = path.map(|path| SocketAddr::from_pathname(OsStr::from_bytes(path)));
    #[cfg(target_os = "linux")]
    let named =
        named.or_else(|| address.as_abstract_namespace().map(SocketAddr::from_abstract_name));
    let address = named.and_then(Result::ok).map_or_else(|| SocketAddr::from_pathname(""), Ok);
    address.expect("the empty path is an address")
}

/// The system refuses to send to this, so it stands in for an address that is too long.
pub(crate) fn unnamed() -> SockAddr {
    SockAddr::unix("").expect("the empty path is an address")
}
