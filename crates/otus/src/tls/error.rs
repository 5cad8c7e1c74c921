//! TLS failures as `io::Error`s that say what to look at.

use std::{error, fmt, io};

use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};

#[derive(Clone, Debug)]
struct Failure(Error);

impl Failure {
    fn advice(&self) -> Option<&'static str> {
        use AlertDescription::{BadCertificate, CertificateExpired, CertificateUnknown, UnknownCA};
        Some(match &self.0 {
            Error::InvalidMessage(
                InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
            ) => "the peer sent something that is not TLS",
            Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                "no trusted authority signed it"
            }
            // rustls has no variant for this, which is what `openssl req -x509` makes by default.
            Error::InvalidCertificate(CertificateError::Other(cause))
                if format!("{cause:?}").contains("CaUsedAsEndEntity") =>
            {
                "it is an authority's own certificate: make it with basicConstraints=CA:FALSE"
            }
            Error::AlertReceived(
                BadCertificate | CertificateExpired | CertificateUnknown | UnknownCA,
            ) => "the peer refused this side's certificate",
            Error::AlertReceived(AlertDescription::CertificateRequired) => {
                "the server demands a client certificate"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TLS: {}", self.0)?;
        self.advice().map_or(Ok(()), |advice| write!(f, " ({advice})"))
    }
}

impl error::Error for Failure {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.0)
    }
}

pub(super) fn failed(error: Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, Failure(error))
}

pub(super) fn invalid(message: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.to_string())
}

pub(super) fn truncated() -> io::Error {
    let message = "TLS: the connection was cut without a closing alert, so data may be missing";
    io::Error::new(io::ErrorKind::UnexpectedEof, message)
}
