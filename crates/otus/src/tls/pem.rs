//! Certificates and keys, read from PEM.

use std::path::Path;
use std::sync::Arc;
use std::{env, fmt, fs, io};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::error::invalid;
use super::sections::{self, Section};
use crate::base::error::while_doing;

/// Named here, so that it does not matter which providers other crates have turned on.
#[cfg(feature = "tls")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

#[cfg(not(feature = "tls"))]
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but cross-compiles easily")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// PEM text, and what to call it in errors.
struct Source {
    sections: Vec<Section>,
    name: String,
}

impl Source {
    fn text(what: &str, text: &[u8]) -> Self {
        Self { sections: sections::split(text), name: format!("the {what}") }
    }

    fn file(what: &str, path: &Path) -> io::Result<Self> {
        let what = format!("{what} file {path:?}");
        let text = fs::read(path)
            .map_err(|error| while_doing(format!("cannot read the {what}"), error))?;
        Ok(Self::text(&what, &text))
    }

    fn unreadable(&self, section: &Section, error: pem::Error) -> io::Error {
        let fault = match error {
            pem::Error::NoItemsFound => "does not start with -----BEGIN CERTIFICATE-----".into(),
            pem::Error::MissingSectionEnd { .. } => "lacks an END line".into(),
            pem::Error::IllegalSectionStart { .. } => "has a bad BEGIN line".into(),
            error => format!("is not valid PEM: {error}"),
        };
        invalid(format!("the section at line {} of {} {fault}", section.line, self.name))
    }

    fn lacks(&self, wanted: &str) -> io::Error {
        invalid(format!("{} holds no {wanted} in PEM form", self.name))
    }

    /// One result for each section that is meant as a certificate.
    fn each_certificate(&self) -> impl Iterator<Item = io::Result<CertificateDer<'static>>> {
        self.sections.iter().filter(|section| section.claims_certificate()).map(|section| {
            CertificateDer::from_pem_slice(section.text.as_bytes())
                .map_err(|error| self.unreadable(section, error))
        })
    }

    fn certificates(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        let all: Vec<_> = self.each_certificate().collect::<io::Result<_>>()?;
        if all.is_empty() { Err(self.lacks("certificate")) } else { Ok(all) }
    }

    fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        for section in &self.sections {
            match PrivateKeyDer::from_pem_slice(section.text.as_bytes()) {
                Err(pem::Error::NoItemsFound) => {}
                result => return result.map_err(|error| self.unreadable(section, error)),
            }
        }
        Err(self.lacks("unencrypted private key"))
    }
}

/// A certificate chain and its private key: what one side proves itself with.
#[derive(Clone)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

impl Identity {
    /// Takes a chain, with this side's own certificate first, and an unencrypted key in PKCS #8,
    /// PKCS #1 or SEC 1 form. Fails if the key is not the certificate's.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::new(&Source::text("certificate", chain.as_ref()), &Source::text("key", key.as_ref()))
    }

    /// Like [`from_pem`](Self::from_pem), from files, which may be the same one. This call blocks
    /// while it reads them.
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(
            &Source::file("certificate", chain.as_ref())?,
            &Source::file("key", key.as_ref())?,
        )
    }

    fn new(chain: &Source, key: &Source) -> io::Result<Self> {
        let pair = CertifiedKey::from_der(chain.certificates()?, key.key()?, &provider());
        let (chain, key) = (&chain.name, &key.name);
        pair.map(|pair| Self(Arc::new(pair))).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                invalid(format!("{key} does not match the first certificate in {chain}"))
            }
            rustls::Error::InvalidCertificate(cause) => {
                invalid(format!("{chain} cannot be used: {cause}"))
            }
            error => invalid(format!("{key} cannot be used: {error}")),
        })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("certificates", &self.0.cert.len()).finish_non_exhaustive()
    }
}

/// The authorities whose signatures are trusted. There is at least one.
#[derive(Clone, Debug)]
pub struct Roots(pub(super) Arc<RootCertStore>);

impl Roots {
    /// Those that the operating system trusts, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR` if
    /// either is set. Any that cannot be used are passed over. This call blocks while it reads them.
    pub fn system() -> io::Result<Self> {
        let found = rustls_native_certs::load_native_certs();
        let mut certificates = found.certs;
        // That crate misses the certificates of a bundle that was joined untidily.
        if let Some(path) = env::var_os("SSL_CERT_FILE")
            && let Ok(bundle) = Source::file("CA", path.as_ref())
        {
            certificates.extend(bundle.each_certificate().flatten());
            certificates.sort_unstable_by(|a, b| a[..].cmp(b));
            certificates.dedup();
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        if store.is_empty() {
            let cause = found.errors.first().map_or(String::new(), |error| format!(": {error}"));
            let message = format!("this system has no trusted certificate authorities{cause}");
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        Ok(Self(Arc::new(store)))
    }

    /// Every certificate in `text`, and no others. One that cannot be read is an error, which names
    /// its line. Lines that start with `#` are comments.
    pub fn from_pem(text: impl AsRef<[u8]>) -> io::Result<Self> {
        Self::new(&Source::text("CA", text.as_ref()))
    }

    /// Like [`from_pem`](Self::from_pem), from a file. This call blocks while it reads it.
    pub fn from_pem_file(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(&Source::file("CA", path.as_ref())?)
    }

    fn new(source: &Source) -> io::Result<Self> {
        let mut store = RootCertStore::empty();
        for (number, certificate) in (1..).zip(source.certificates()?) {
            store.add(certificate).map_err(|error| {
                invalid(format!("certificate {number} in {} cannot be used: {error}", source.name))
            })?;
        }
        Ok(Self(Arc::new(store)))
    }
}
