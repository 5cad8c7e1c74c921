//! Names to addresses, and back.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use super::eyeballs::Race;
use super::lookup::Lookup;
use super::target::{Host, Port, Target};
use super::{Answer, ConnectHost, Family, NameService, Resolve, Reverse, system};
use crate::base::broadcast::Broadcast;
use crate::base::error::{is_cancelled, while_doing};
use crate::executor::Handle;
use crate::net::TcpStream;
use crate::scheduler::CancelCount;

/// Looks names up, side by side. Clones are the same resolver.
///
/// A cancel or a drop ends a look-up at once. The system's call cannot be interrupted, so it ends
/// by itself on an internal thread, which no context waits for.
///
/// ```
/// let ctx = otus::IoContext::new()?;
/// let addresses = ctx.block_on(otus::net::Resolver::new(&ctx).resolve("localhost:80"))??;
/// assert!(addresses[0].ip().is_loopback());
/// # std::io::Result::Ok(())
/// ```
///
/// The process has up to 128 such threads, and further look-ups queue. They start on demand, exit after
/// 10 idle seconds, and block all signals. If a call outlasts its context, its thread makes the last wake
/// and drops the result.
///
/// [`connect`](Self::connect) looks the two families up separately, so a name that the hosts file lists for
/// one family is still sought in DNS for the other, unless it is `localhost`. To avoid that, call
/// [`resolve`](Self::resolve) and then `TcpStream::connect_any`.
#[derive(Clone)]
pub struct Resolver {
    handle: Handle,
    service: Option<Arc<dyn NameService>>,
    cancels: Broadcast<CancelCount>,
}

impl Resolver {
    /// A resolver that asks the system.
    pub fn new(handle: &Handle) -> Self {
        Self { handle: handle.clone(), service: None, cancels: Broadcast::default() }
    }

    /// A resolver that asks `service` about hosts.
    pub fn with_service(handle: &Handle, service: impl NameService) -> Self {
        Self { service: Some(Arc::new(service)), ..Self::new(handle) }
    }

    /// The addresses of `target`, best first; there is at least one.
    ///
    /// `target` is `host:port`. The host is a name, an IPv4 address or an IPv6 address in brackets,
    /// and the port a number or the name of a TCP service. Numbers are not looked up.
    ///
    /// A cancel or a drop ends the look-up at once.
    ///
    /// # Errors
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) for another form,
    /// [`NotFound`](io::ErrorKind::NotFound) for an unknown name, and
    /// [`ResourceBusy`](io::ErrorKind::ResourceBusy) if the system says to try again later.
    pub fn resolve(&self, target: &str) -> Resolve {
        let (this, target) = (self.clone(), Target::parse(target));
        Resolve(Lookup::new(&self.handle, &self.cancels, async move {
            let Target { host, port } = target?;
            let port = this.port(port).await?;
            this.addresses(&host, port, Family::Any).await
        }))
    }

    /// The name of `address`, or [`NotFound`](io::ErrorKind::NotFound). A cancel or a drop ends the
    /// look-up at once.
    pub fn reverse(&self, address: IpAddr) -> Reverse {
        let this = self.clone();
        Reverse(Lookup::new(&self.handle, &self.cancels, async move {
            let answer = match &this.service {
                Some(service) => service.name(address),
                None => system::name(&this.handle, address),
            };
            answer.await.map_err(|error| about(address, error))
        }))
    }

    /// Connects to `target`, written as for [`resolve`](Self::resolve), by Happy Eyeballs
    /// (RFC 8305).
    ///
    /// Both families are looked up at once, and IPv4's answer waits up to 50 ms for IPv6's. The
    /// addresses are then tried with the families alternating, the next one after 250 ms or as
    /// soon as an attempt fails. The first to connect wins, and if none does the error is the last
    /// attempt's. A cancel or a drop abandons every attempt.
    pub fn connect(&self, target: &str) -> ConnectHost {
        let (this, target) = (self.clone(), Target::parse(target));
        ConnectHost(Lookup::new(&self.handle, &self.cancels, async move {
            let Target { host, port } = target?;
            let port = this.port(port).await?;
            if let Host::Numeric(address) = host {
                return TcpStream::connect(&this.handle, with_port(address, port)).await;
            }
            let answers =
                [Family::V6, Family::V4].map(|family| this.addresses(&host, port, family));
            Race::new(&this.handle, answers).await
        }))
    }

    /// Cancels the operations made before this call, polled yet or not.
    pub fn cancel(&self) {
        self.cancels.add_one();
        self.cancels.notify_all();
    }

    async fn port(&self, port: Port) -> io::Result<u16> {
        match port {
            Port::Numeric(number) => Ok(number),
            Port::Named(name) => system::port(&self.handle, name.clone())
                .await
                .map_err(|error| about(format_args!("the service {name:?}"), error)),
        }
    }

    /// Never answers with an empty list.
    fn addresses(&self, host: &Host, port: u16, family: Family) -> Answer<Vec<SocketAddr>> {
        let name = match host {
            Host::Numeric(address) => {
                return Box::pin(std::future::ready(Ok(vec![with_port(*address, port)])));
            }
            Host::Named(name) => name.clone(),
        };
        let answer = match self.service.as_ref().map(|service| service.addresses(&name, family)) {
            Some(answer) => {
                Box::pin(async { Ok(answer.await?.into_iter().map(|ip| (ip, 0).into()).collect()) })
            }
            None => system::addresses(&self.handle, &name, family),
        };
        Box::pin(async move {
            let about_host = |error| about(format_args!("{name:?}"), error);
            let mut found = answer.await.map_err(about_host)?;
            let mut seen = HashSet::new();
            found.retain(|address| family.includes(address.ip()) && seen.insert(*address));
            if found.is_empty() {
                return Err(about_host(io::Error::new(
                    io::ErrorKind::NotFound,
                    "it has no address",
                )));
            }
            Ok(found.into_iter().map(|address| with_port(address, port)).collect())
        })
    }
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

fn about(subject: impl fmt::Display, error: io::Error) -> io::Error {
    if is_cancelled(&error) {
        error
    } else {
        while_doing(format_args!("looking up {subject}"), error)
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").finish_non_exhaustive()
    }
}

impl TcpStream {
    /// Connects to `host:port` as [`Resolver::connect`] does, with the system's resolver.
    pub fn connect_host(handle: &Handle, target: &str) -> ConnectHost {
        Resolver::new(handle).connect(target)
    }
}
