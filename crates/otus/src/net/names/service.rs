//! Where a resolver's answers come from.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;

/// What a [`NameService`] will answer. It is dropped if its look-up is cancelled.
pub type Answer<T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send>>;

/// Which addresses a look-up asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Both IPv4 and IPv6.
    Any,
    /// IPv4 alone.
    V4,
    /// IPv6 alone.
    V6,
}

impl Family {
    /// Whether `address` is of this family.
    pub fn includes(self, address: IpAddr) -> bool {
        self == Self::Any || address.is_ipv4() == (self == Self::V4)
    }
}

/// Answers a [`Resolver`](super::Resolver) in place of the system: a mock, a cache or a DNS client.
///
/// It runs on the thread that polls the look-up, so it must not block. An unknown name or address
/// is an error of the kind [`NotFound`](io::ErrorKind::NotFound).
pub trait NameService: Send + Sync + 'static {
    /// The addresses of `host`, best first. Any that are not of `family` are ignored.
    fn addresses(&self, host: &str, family: Family) -> Answer<Vec<IpAddr>>;

    /// The name of `address`.
    fn name(&self, address: IpAddr) -> Answer<String>;
}
