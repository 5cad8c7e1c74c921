//! The settings of each side.

use std::sync::Arc;
use std::{fmt, io};

use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::error::invalid;
use super::pem::{Identity, Roots, provider};

/// The most bytes of names that one handshake message lists. The protocol has room for 64 KiB in
/// all, and Java refuses a message of more than 32 KiB.
const MOST_LISTED: usize = 32_000;

fn owned(protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    protocols.into_iter().map(|protocol| protocol.as_ref().to_vec()).collect()
}

fn checked(protocols: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
    match protocols.iter().map(Vec::len).find(|len| !(1..=255).contains(len)) {
        Some(len) => Err(invalid(format!("an ALPN name has 1 to 255 bytes, not {len}"))),
        None => Ok(protocols),
    }
}

/// A client's settings. Make them once and clone them: clones share the sessions to resume.
///
/// The server's certificate is always verified. For anything that the builder lacks, convert a
/// [`rustls::ClientConfig`] with `into`.
#[derive(Clone)]
pub struct ClientConfig(pub(crate) Arc<rustls::ClientConfig>);

impl ClientConfig {
    /// Trusts [the system's authorities](Roots::system).
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts from the settings of [`new`](Self::new).
    pub fn builder() -> ClientBuilder {
        ClientBuilder { roots: None, identity: None, alpn: Vec::new() }
    }
}

/// Makes a [`ClientConfig`].
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct ClientBuilder {
    roots: Option<Roots>,
    identity: Option<Identity>,
    alpn: Vec<Vec<u8>>,
}

impl ClientBuilder {
    /// Trusts these authorities instead of the system's.
    pub fn roots(self, roots: Roots) -> Self {
        Self { roots: Some(roots), ..self }
    }

    /// Shows `identity` to a server that asks for a client certificate.
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Offers these application protocols, the preferred one first.
    pub fn alpn(self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self { alpn: owned(protocols), ..self }
    }

    /// Fails on an impossible ALPN name or too many, or if the system's authorities are needed and
    /// it has none.
    pub fn build(self) -> io::Result<ClientConfig> {
        let builder = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_root_certificates(self.roots.map_or_else(Roots::system, Ok)?.0);
        let mut config = match self.identity {
            Some(Identity(pair)) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
            None => builder.with_no_client_auth(),
        };
        let listed: usize = self.alpn.iter().map(|name| 1 + name.len()).sum();
        if listed > MOST_LISTED {
            return Err(invalid(format!(
                "the ALPN names take {listed} bytes, but {MOST_LISTED} fit"
            )));
        }
        config.alpn_protocols = checked(self.alpn)?;
        Ok(config.into())
    }
}

/// A server's settings. Make them once and clone them: clones share the sessions to resume.
///
/// For anything that the builder lacks, convert a [`rustls::ServerConfig`] with `into`. Early data
/// (0-RTT) is refused whatever that says, so a client sends it again after the handshake.
#[derive(Clone)]
pub struct ServerConfig(pub(crate) Arc<rustls::ServerConfig>);

impl ServerConfig {
    /// Shows `identity` to every client, and asks for no client certificate.
    pub fn new(identity: Identity) -> io::Result<Self> {
        Self::builder(identity).build()
    }

    /// Starts from the settings of [`new`](Self::new).
    pub fn builder(identity: Identity) -> ServerBuilder {
        ServerBuilder { identities: vec![identity], client_roots: None, alpn: Vec::new() }
    }
}

/// Makes a [`ServerConfig`].
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct ServerBuilder {
    identities: Vec<Identity>,
    client_roots: Option<Roots>,
    alpn: Vec<Vec<u8>>,
}

impl ServerBuilder {
    /// Serves more names. A client gets the first identity that is valid for the name it asks for
    /// (SNI), or the very first if none is.
    pub fn add_identity(mut self, identity: Identity) -> Self {
        self.identities.push(identity);
        self
    }

    /// Refuses clients that have no certificate from one of these authorities. Clients are told their
    /// names, unless those take more than 32,000 bytes.
    pub fn client_roots(self, roots: Roots) -> Self {
        Self { client_roots: Some(roots), ..self }
    }

    /// Accepts these application protocols, the preferred one first. A client that offers only
    /// others is refused; one that offers none is not.
    pub fn alpn(self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self { alpn: owned(protocols), ..self }
    }

    /// Fails on an impossible ALPN name.
    pub fn build(self) -> io::Result<ServerConfig> {
        let verifier = match self.client_roots {
            Some(roots) => client_verifier(roots)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(ByName(self.identities)));
        config.alpn_protocols = checked(self.alpn)?;
        Ok(config.into())
    }
}

fn client_verifier(Roots(roots): Roots) -> io::Result<Arc<dyn ClientCertVerifier>> {
    let listed: usize = roots.subjects().iter().map(|name| 2 + name.as_ref().len()).sum();
    let mut builder = WebPkiClientVerifier::builder_with_provider(roots, provider());
    if listed > MOST_LISTED {
        // With no names a client may offer any certificate. With only some, it might withhold its own.
        builder = builder.clear_root_hint_subjects();
    }
    builder.build().map_err(invalid)
}

#[derive(Debug)]
struct ByName(Vec<Identity>);

impl ByName {
    fn valid_for(&self, name: &str) -> Option<&Identity> {
        let name = ServerName::try_from(name).ok()?;
        self.0.iter().find(|Identity(pair)| {
            pair.end_entity_cert()
                .and_then(ParsedCertificate::try_from)
                .is_ok_and(|certificate| verify_server_name(&certificate, &name).is_ok())
        })
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let named = hello.server_name().and_then(|name| self.valid_for(name));
        named.or(self.0.first()).map(|Identity(pair)| pair.clone())
    }
}

macro_rules! wraps_rustls {
    ($name:ident) => {
        #[cfg(feature = "hyper")]
        impl $name {
            /// The same settings, with these application protocols if they name none.
            pub(crate) fn or_alpn(&self, protocols: &[&[u8]]) -> Self {
                let mut config = rustls::$name::clone(&self.0);
                if config.alpn_protocols.is_empty() {
                    config.alpn_protocols = owned(protocols);
                }
                config.into()
            }
        }

        impl From<rustls::$name> for $name {
            fn from(config: rustls::$name) -> Self {
                Self(Arc::new(config))
            }
        }

        impl From<Arc<rustls::$name>> for $name {
            fn from(config: Arc<rustls::$name>) -> Self {
                Self(config)
            }
        }

        impl AsRef<rustls::$name> for $name {
            fn as_ref(&self) -> &rustls::$name {
                &self.0
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

wraps_rustls!(ClientConfig);
wraps_rustls!(ServerConfig);
