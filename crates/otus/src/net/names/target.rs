//! Reading `host:port`.

use std::io;
use std::net::{IpAddr, SocketAddr};

/// DNS's limit, with the final dot.
const LONGEST_NAME: usize = 254;

pub(super) struct Target {
    pub(super) host: Host,
    pub(super) port: Port,
}

pub(super) enum Host {
    /// Its port is not set.
    Numeric(SocketAddr),
    Named(String),
}

pub(super) enum Port {
    Numeric(u16),
    Named(String),
}

impl Target {
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        let text = text.trim();
        let refuse = |why: &str| {
            let shown: String = text.chars().take(80).collect();
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{shown:?} {why}")))
        };
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !port.is_empty() && !port.ends_with(']') => (host, port),
            _ => return refuse("has no port: write host:port"),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let name = bracketed.unwrap_or(host);
        let is_foreign = |letter: char| {
            letter.is_whitespace() || letter.is_control() || "/\\@[]".contains(letter)
        };
        if name.is_empty() {
            return refuse("has no host: write host:port");
        } else if name.len() > LONGEST_NAME {
            return refuse("has a host name of more than 254 bytes");
        } else if name.contains(is_foreign) {
            return refuse("has a character that no host name has");
        } else if bracketed.is_some() != name.contains(':') {
            return refuse("must have brackets around an IPv6 address, and around nothing else");
        }
        let is_service = port.len() <= 32
            && port.contains(|letter: char| letter.is_ascii_alphabetic())
            && port.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        let port = match port.parse() {
            Ok(number) => Port::Numeric(number),
            Err(_) if is_service => Port::Named(port.to_ascii_lowercase()),
            Err(_) => return refuse("has a port that is neither 0 to 65535 nor a service's name"),
        };
        let host = match format!("{host}:0").parse() {
            Ok(address) => Host::Numeric(address),
            // Only the system knows a zone by its name.
            Err(_) if bracketed.is_some() && !has_zone(name) => {
                return refuse("has an invalid IPv6 address");
            }
            Err(_) => Host::Named(name.to_owned()),
        };
        Ok(Self { host, port })
    }
}

fn has_zone(name: &str) -> bool {
    name.split_once('%').is_some_and(|(address, _)| address.parse::<IpAddr>().is_ok())
}
