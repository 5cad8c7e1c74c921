//! A simulated socket, and the calls that both protocols have.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use crate::base::lock::Guard;
use crate::driver::os::{Address, Protocol, ip_address};
use crate::sim::current::unsupported;
use crate::sim::kernel::network::canonical;
use crate::sim::kernel::process::Process;
use crate::sim::kernel::socket::{Mailbox, Options, Role};
use crate::sim::kernel::state::State;
use crate::sim::kernel::table::Key;

/// A program's hold on a socket, which closes when this is dropped.
pub(crate) struct Socket {
    pub(super) process: Arc<Process>,
    pub(super) key: Key,
}

impl Socket {
    pub(in crate::driver::os) fn open(
        process: Arc<Process>,
        domain: socket2::Domain,
        protocol: Protocol,
    ) -> io::Result<Self> {
        let is_ipv6 = domain == socket2::Domain::IPV6;
        if !is_ipv6 && domain != socket2::Domain::IPV4 {
            return Err(unsupported("sockets other than TCP and UDP"));
        }
        let role = match protocol {
            Protocol::Stream => Role::Unused,
            Protocol::Datagram => Role::Datagram(Mailbox::default()),
        };
        let mut state = process.lock()?;
        let key = state.add_socket(process.host, is_ipv6, role);
        Ok(Self::hold(&process, key, &mut state))
    }

    pub(super) fn hold(process: &Arc<Process>, key: Key, state: &mut State) -> Self {
        state.sockets[key].is_held = true;
        Self { process: process.clone(), key }
    }

    pub(super) fn lock(&self) -> io::Result<Guard<'_, State>> {
        self.process.lock()
    }

    /// Refuses an address of the other family.
    pub(super) fn own_family(&self, state: &State, address: &Address) -> io::Result<SocketAddr> {
        let address = ip_address(address.clone())?;
        if address.is_ipv6() && !state.sockets[self.key].is_ipv6 {
            let cause = "an IPv4 socket cannot use an IPv6 address";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        Ok(canonical(address))
    }

    pub(in crate::driver::os) fn with_options<T>(
        &self,
        access: impl FnOnce(&mut Options) -> T,
    ) -> io::Result<T> {
        let mut state = self.lock()?;
        let result = access(&mut state.sockets[self.key].options);
        // Keep-alive may have been turned on after the peer had vanished.
        state.probe_if_in_doubt(self.key);
        Ok(result)
    }

    pub(in crate::driver::os) fn bind(&self, address: &Address) -> io::Result<()> {
        let mut state = self.lock()?;
        let address = self.own_family(&state, address)?;
        if address.ip().is_multicast() {
            return Err(unsupported("multicast"));
        }
        state.bind(self.key, address)
    }

    pub(in crate::driver::os) fn local_address(&self) -> io::Result<Address> {
        let socket = &self.lock()?.sockets[self.key];
        Ok(socket.present(socket.local.unwrap_or(socket.unspecified())))
    }

    pub(in crate::driver::os) fn peer_address(&self) -> io::Result<Address> {
        let socket = &self.lock()?.sockets[self.key];
        let is_connected = !matches!(&socket.role, Role::Stream(stream) if !stream.is_open());
        Ok(socket.present(socket.peer.filter(|_| is_connected).ok_or(io::ErrorKind::NotConnected)?))
    }

    pub(in crate::driver::os) fn bytes_waiting(&self) -> usize {
        self.lock().map_or(0, |state| match &state.sockets[self.key].role {
            Role::Stream(stream) => stream.arrived,
            Role::Datagram(mailbox) => mailbox.bytes,
            Role::Unused | Role::Listener(_) => 0,
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A crash has taken the socket away already, and told nobody.
        let Ok(mut state) = self.lock() else { return };
        let key = self.key;
        state.note(self.process.host, "close", key.serial(), |state| state.describe(key));
        state.close(key);
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let described = self.lock().map(|state| state.describe(self.key));
        write!(f, "Simulated({})", described.as_deref().unwrap_or("crashed"))
    }
}
