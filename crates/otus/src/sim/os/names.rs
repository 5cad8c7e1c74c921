//! The calls of `netdb`: a host's name resolves to its address, and back.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use crate::sim::current::unsupported;
use crate::sim::kernel::network::{address_of, loopback};
use crate::sim::kernel::process::Process;

impl Process {
    pub(in crate::driver::os) fn addresses(
        &self,
        name: Option<&str>,
        is_ipv6: Option<bool>,
    ) -> io::Result<Vec<SocketAddr>> {
        let name = name.ok_or_else(|| unsupported("the names of services"))?;
        let address = match name {
            "localhost" => Some(loopback(false)),
            _ => self.lock()?.find_host(name).map(address_of).or_else(|| name.parse().ok()),
        };
        let address = address.filter(|it| is_ipv6.is_none_or(|is_ipv6| it.is_ipv6() == is_ipv6));
        let missing = || io::Error::new(ErrorKind::NotFound, "no simulated host has that name");
        Ok(vec![SocketAddr::new(address.ok_or_else(missing)?, 0)])
    }

    pub(in crate::driver::os) fn name(&self, address: IpAddr) -> io::Result<String> {
        let state = self.lock()?;
        match state.route(self.host, address) {
            _ if address.is_loopback() => Ok("localhost".to_owned()),
            Ok(host) => Ok(state.hosts[host].name.clone()),
            Err(error) => Err(io::Error::new(ErrorKind::NotFound, error)),
        }
    }
}
