//! What is said to a server, and over what.

use std::io::{Read, Write};
use std::net::TcpStream;

use bench_programs::MESSAGE;

pub trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

pub struct Protocol {
    name: String,
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
    #[cfg(feature = "protocols")]
    tls: Option<std::sync::Arc<tokio_rustls::rustls::ClientConfig>>,
}

impl Protocol {
    /// `name` is `echo`, `lines` or `websocket`, perhaps after `tls-`.
    pub fn new(name: &str, size: usize) -> Self {
        let letter = |place: usize| b'a' + (place % 23) as u8;
        let ends_line = |place: usize| place % MESSAGE == MESSAGE - 1;
        let text: Vec<u8> =
            (0..size).map(|place| if ends_line(place) { b'\n' } else { letter(place) }).collect();
        let (request, reply) = match name.trim_start_matches("tls-") {
            "echo" => (text.clone(), text),
            "lines" => (text.clone(), text.to_ascii_uppercase()),
            "websocket" => {
                assert!(size < 126, "a longer frame has another header");
                // A binary frame. The client's has a mask, which is all zeros.
                let masked = [0x82, 0x80 | size as u8, 0, 0, 0, 0];
                ([&masked[..], &text].concat(), [&[0x82, size as u8][..], &text].concat())
            }
            other => panic!("there is no protocol {other}"),
        };
        Self {
            name: name.to_owned(),
            request,
            reply,
            #[cfg(feature = "protocols")]
            tls: name.starts_with("tls-").then(tls::settings),
        }
    }

    /// Makes the handshake, if there is one, on a socket that blocks.
    pub fn open(&self, mut socket: TcpStream) -> Box<dyn Stream> {
        #[cfg(feature = "protocols")]
        if let Some(settings) = &self.tls {
            return Box::new(tls::connect(settings, socket));
        }
        if self.name == "websocket" {
            let upgrade = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n\
                           Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                           Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
            socket.write_all(upgrade.as_bytes()).unwrap();
            let (mut response, mut byte) = (Vec::new(), [0]);
            while !response.ends_with(b"\r\n\r\n") {
                socket.read_exact(&mut byte).unwrap();
                response.extend(byte);
            }
        }
        Box::new(socket)
    }
}

#[cfg(feature = "protocols")]
mod tls {
    use std::net::TcpStream;
    use std::sync::Arc;

    use tokio_rustls::rustls::pki_types::CertificateDer;
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

    pub fn settings() -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file("cert.pem").unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(bench_programs::tls_provider());
        let config = config.with_safe_default_protocol_versions().unwrap();
        Arc::new(config.with_root_certificates(roots).with_no_client_auth())
    }

    pub fn connect(
        settings: &Arc<ClientConfig>,
        mut socket: TcpStream,
    ) -> impl super::Stream + use<> {
        let name = "localhost".try_into().unwrap();
        let mut session = ClientConnection::new(settings.clone(), name).unwrap();
        session.set_buffer_limit(None);
        session.complete_io(&mut socket).unwrap();
        StreamOwned::new(session, socket)
    }
}
