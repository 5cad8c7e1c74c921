//! The system's resolver, whose calls can only block.

use std::io;
use std::net::{IpAddr, SocketAddr};

use super::{Answer, Family};
use crate::driver::blocking::Call;
use crate::driver::os::netdb;
use crate::executor::Handle;

pub(super) fn addresses(handle: &Handle, host: &str, family: Family) -> Answer<Vec<SocketAddr>> {
    // If the hosts file lacks one family of this name, asking for that would send it to DNS.
    let is_local = host.trim_end_matches('.').eq_ignore_ascii_case("localhost");
    let (host, family) = if is_local { ("localhost", Family::Any) } else { (host, family) };
    let (host, is_ipv6) =
        (host.to_owned(), (family != Family::Any).then_some(family == Family::V6));
    Box::pin(
        Call::abandonable(&handle.core, move || netdb::addresses(Some(&host), None, is_ipv6))
            .simulable(),
    )
}

pub(super) async fn port(handle: &Handle, service: String) -> io::Result<u16> {
    let found =
        Call::abandonable(&handle.core, move || netdb::addresses(None, Some(&service), None));
    Ok(found.await?.first().ok_or(io::ErrorKind::NotFound)?.port())
}

pub(super) fn name(handle: &Handle, address: IpAddr) -> Answer<String> {
    let call = move || netdb::name(address.to_canonical());
    Box::pin(Call::abandonable(&handle.core, call).simulable())
}
