//! `getaddrinfo` and `getnameinfo`, which block.
//!
//! `std` offers no family, service name or reverse look-up. The `dns-lookup` crate does, but its
//! `PartialEq` impls for `i32` break type inference in every program that links it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::net::{IpAddr, SocketAddr};
use std::{io, iter, mem, ptr};

use socket2::{Domain, SockAddr, SockAddrStorage, Type};

/// `NI_MAXHOST`, at its largest.
const NAME_ROOM: usize = 1025;

/// `is_ipv6` limits the answer to one family.
pub(crate) fn addresses(
    host: Option<&str>,
    service: Option<&str>,
    is_ipv6: Option<bool>,
) -> io::Result<Vec<SocketAddr>> {
    #[cfg(feature = "sim")]
    if let Some(process) = crate::sim::current::process() {
        return process.addresses(host, is_ipv6);
    }
    let host = host.map(CString::new).transpose()?;
    let service = service.map(CString::new).transpose()?;
    let or_null = |text: &Option<CString>| text.as_deref().map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the fields are integers and pointers, which may all be zero.
    let mut hints: os::addrinfo = unsafe { mem::zeroed() };
    // Without a type, each address would come once for each.
    hints.ai_socktype = Type::STREAM.into();
    // Apple takes no flags to mean its defaults, which pass IPv4 addresses off as IPv6 ones, and
    // leave out those of a family that has no route. This flag asks for nothing else.
    #[cfg(target_vendor = "apple")]
    {
        hints.ai_flags = libc::AI_UNUSABLE;
    }
    hints.ai_family = match is_ipv6 {
        None => 0,
        Some(false) => Domain::IPV4.into(),
        Some(true) => Domain::IPV6.into(),
    };
    let mut list = ptr::null_mut();
    // SAFETY: each string is null or terminated, and outlives the call.
    os::call(|| unsafe {
        os::getaddrinfo(or_null(&host).cast(), or_null(&service).cast(), &hints, &mut list)
    })?;
    // SAFETY: the call has made this list, each of whose entries points to an address of the
    // length that it gives. Everything is copied out before the list is freed.
    unsafe {
        // Wine does not align the entries.
        let read = |entry: *mut os::addrinfo| (!entry.is_null()).then(|| entry.read_unaligned());
        let entries = iter::successors(read(list), |entry| read(entry.ai_next));
        let found = entries.filter_map(|entry| {
            let mut storage = SockAddrStorage::zeroed();
            let len = storage.size_of().min(entry.ai_addrlen as _);
            ptr::copy_nonoverlapping::<u8>(
                entry.ai_addr.cast(),
                (&raw mut storage).cast(),
                len as _,
            );
            SockAddr::new(storage, len).as_socket()
        });
        let found = found.collect();
        os::freeaddrinfo(list);
        Ok(found)
    }
}

pub(crate) fn name(address: IpAddr) -> io::Result<String> {
    #[cfg(feature = "sim")]
    if let Some(process) = crate::sim::current::process() {
        return process.name(address);
    }
    let address = SockAddr::from(SocketAddr::new(address, 0));
    let mut name = [0u8; NAME_ROOM];
    // SAFETY: the address and the room for the name have the lengths given.
    os::call(|| unsafe {
        os::getnameinfo(
            address.as_ptr().cast(),
            address.len(),
            name.as_mut_ptr().cast(),
            NAME_ROOM as _,
            ptr::null_mut(),
            0,
            os::NI_NAMEREQD as _,
        )
    })?;
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    Ok(name.to_string_lossy().into_owned())
}

#[cfg(unix)]
mod os {
    use std::ffi::{CStr, c_int};
    use std::io::{Error, ErrorKind, Result};

    pub(super) use libc::{NI_NAMEREQD, addrinfo, freeaddrinfo, getaddrinfo, getnameinfo};

    /// The name exists, but has no such address. `libc` lacks the constant for FreeBSD.
    const EAI_NODATA: c_int = if cfg!(target_os = "linux") { -5 } else { 7 };
    /// The name has addresses, but none of the family that was asked for. `libc` lacks this one too.
    const EAI_ADDRFAMILY: c_int = if cfg!(target_os = "linux") { -9 } else { 1 };

    pub(super) fn call(look_up: impl FnOnce() -> c_int) -> Result<()> {
        let code = look_up();
        let kind = match code {
            0 => return Ok(()),
            libc::EAI_SYSTEM => return Err(Error::last_os_error()),
            libc::EAI_NONAME | EAI_NODATA | EAI_ADDRFAMILY | libc::EAI_SERVICE => {
                ErrorKind::NotFound
            }
            libc::EAI_AGAIN => ErrorKind::ResourceBusy,
            libc::EAI_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Other,
        };
        // SAFETY: for any code, the call gives a terminated string that is never freed.
        let cause = unsafe { CStr::from_ptr(libc::gai_strerror(code)) };
        Err(Error::new(kind, cause.to_string_lossy()))
    }
}

#[cfg(windows)]
mod os {
    use std::io::{Error, ErrorKind, Result};
    use std::mem::MaybeUninit;
    use std::sync::Once;

    use windows_sys::Win32::Networking::WinSock as winsock;
    pub(super) use winsock::{
        ADDRINFOA as addrinfo, NI_NAMEREQD, freeaddrinfo, getaddrinfo, getnameinfo,
    };

    pub(super) fn call(look_up: impl FnOnce() -> i32) -> Result<()> {
        // The process may have made no socket yet. If this fails, the look-up says so.
        static STARTED: Once = Once::new();
        // SAFETY: the call only writes its second argument.
        STARTED.call_once(|| unsafe {
            winsock::WSAStartup(0x0202, MaybeUninit::uninit().as_mut_ptr());
        });
        let code = look_up();
        let kind = match code {
            0 => return Ok(()),
            winsock::WSAHOST_NOT_FOUND | winsock::WSANO_DATA | winsock::WSATYPE_NOT_FOUND => {
                ErrorKind::NotFound
            }
            winsock::WSATRY_AGAIN => ErrorKind::ResourceBusy,
            winsock::WSA_NOT_ENOUGH_MEMORY => ErrorKind::OutOfMemory,
            _ => return Err(Error::from_raw_os_error(code)),
        };
        Err(Error::new(kind, Error::from_raw_os_error(code)))
    }
}

// Wine passes on the code of the Unix underneath, which no Windows gives.
#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_has_only_the_other_family_is_not_found() {
        for (host, family) in [("127.0.0.1", Some(true)), ("::1", Some(false))] {
            let error = addresses(Some(host), None, family).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::NotFound, "{host}: {error}");
        }
    }
}
