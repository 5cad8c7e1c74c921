//! The system's resolver, whose calls can only block.

use std::io;
use std::net::{IpAddr, SocketAddr};

use dns_lookup::{AddrFamily, AddrInfoHints, LookupError, LookupErrorKind, SockType};

use super::{Answer, Family};
use crate::driver::blocking::Call;
use crate::executor::Handle;

pub(super) fn addresses(handle: &Handle, host: &str, family: Family) -> Answer<Vec<SocketAddr>> {
    // If the hosts file lacks one family of this name, asking for that would send it to DNS.
    let is_local = host.trim_end_matches('.').eq_ignore_ascii_case("localhost");
    let (host, family) = if is_local { ("localhost", Family::Any) } else { (host, family) };
    let host = host.to_owned();
    Box::pin(Call::abandonable(&handle.core, move || ask(Some(&host), None, family)))
}

pub(super) async fn port(handle: &Handle, service: String) -> io::Result<u16> {
    let found = Call::abandonable(&handle.core, move || ask(None, Some(&service), Family::Any));
    Ok(found.await?.first().ok_or(io::ErrorKind::NotFound)?.port())
}

pub(super) fn name(handle: &Handle, address: IpAddr) -> Answer<String> {
    let call = move || dns_lookup::lookup_addr(&address.to_canonical()).map_err(classify);
    Box::pin(Call::abandonable(&handle.core, call))
}

fn ask(host: Option<&str>, service: Option<&str>, family: Family) -> io::Result<Vec<SocketAddr>> {
    let address = match family {
        Family::Any => 0,
        Family::V4 => AddrFamily::Inet.into(),
        Family::V6 => AddrFamily::Inet6.into(),
    };
    // Without a type, each address would come once for each.
    let hints = AddrInfoHints { address, socktype: SockType::Stream.into(), ..Default::default() };
    let found = dns_lookup::getaddrinfo(host, service, Some(hints)).map_err(classify)?;
    found.map(|entry| Ok(entry?.sockaddr)).collect()
}

fn classify(error: LookupError) -> io::Error {
    let kind = match error.kind() {
        LookupErrorKind::NoName | LookupErrorKind::NoData | LookupErrorKind::Service => {
            io::ErrorKind::NotFound
        }
        LookupErrorKind::Again => io::ErrorKind::ResourceBusy,
        LookupErrorKind::Memory => io::ErrorKind::OutOfMemory,
        _ => return error.into(),
    };
    io::Error::new(kind, error.to_string())
}
