//! Certificates that are made afresh for each test.
#![allow(dead_code, reason = "no suite uses all of it")]

use otus::tls::{ClientBuilder, ClientConfig, Identity, Roots, ServerBuilder, ServerConfig};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

pub(crate) struct Issued {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Issued {
    pub(crate) fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate, &self.key).unwrap()
    }
}

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn own(&self) -> Issued {
        Issued { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    pub(crate) fn roots(&self) -> Roots {
        Roots::from_pem(self.0.pem()).unwrap()
    }

    pub(crate) fn issue(&self, name: &str) -> Issued {
        self.issue_until(name, 2200)
    }

    pub(crate) fn issue_until(&self, name: &str, year: i32) -> Issued {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap().pem();
        Issued { certificate, key: key.serialize_pem() }
    }

    pub(crate) fn client(&self) -> ClientBuilder {
        ClientConfig::builder().roots(self.roots())
    }

    pub(crate) fn server(&self, name: &str) -> ServerBuilder {
        ServerConfig::builder(self.issue(name).identity())
    }
}
