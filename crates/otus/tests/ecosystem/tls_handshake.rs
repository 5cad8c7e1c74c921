use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::{env, fs, process};

use futures_util::future::join;
use otus::FutureExt;
use otus::net::TcpStream;
use otus::tls::{ClientBuilder, Identity, Roots, ServerBuilder, ServerConfig, TlsStream, rustls};

use crate::authority::Authority;
use crate::support::*;

pub(crate) type Tls = TlsStream<TcpStream>;

/// The client's result and the server's.
pub(crate) fn meet(
    ctx: &Ctx,
    client: ClientBuilder,
    host: &str,
    server: ServerBuilder,
) -> (io::Result<Tls>, io::Result<Tls>) {
    let (near, far) = tcp_pair(ctx);
    ctx.block_on(join(
        TlsStream::connect(ctx, &client.build().unwrap(), host, near),
        TlsStream::accept(ctx, &server.build().unwrap(), far),
    ))
}

#[track_caller]
fn assert_says<T>(result: io::Result<T>, words: &str) -> io::Error {
    let error = result.err().expect("it succeeded");
    assert!(error.to_string().contains(words), "{error}");
    error
}

#[test]
fn both_sides_learn_the_protocol_the_name_and_each_others_certificate() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        let client = ca.client().identity(ca.issue("me").identity()).alpn(["old", "new"]);
        let server = ca.server("db.test").client_roots(ca.roots()).alpn(["new", "old"]);
        let (client, server) = meet(&ctx, client, "DB.test", server);
        let (client, server) = (client.unwrap(), server.unwrap());
        assert_eq!(client.alpn_protocol().unwrap(), b"new");
        assert_eq!(server.alpn_protocol().unwrap(), b"new");
        assert_eq!(server.server_name().unwrap(), "db.test");
        assert_eq!(server.peer_certificates().len(), 1);
        assert_ne!(client.peer_certificates(), server.peer_certificates());
    });
}

#[test]
fn a_server_shows_the_identity_that_fits_the_name_asked_for() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        let server = ca.server("::1").add_identity(ca.issue("*.b.test").identity());
        for host in ["::1", "[::1]", "www.b.test", "www.b.test."] {
            meet(&ctx, ca.client(), host, server.clone()).0.unwrap();
        }
        assert_says(meet(&ctx, ca.client(), "c.test", server).0, "not valid for name \"c.test\"");
    });
}

#[test]
fn a_bad_server_certificate_is_refused_and_both_sides_say_why() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        for (issued, words) in [
            (ca.issue("other.test"), "not valid for name \"db.test\""),
            (ca.issue_until("db.test", 2001), "certificate expired"),
            (Authority::new("stranger").issue("db.test"), "no trusted authority"),
            (ca.own(), "CA:FALSE"),
        ] {
            let server = ServerConfig::builder(issued.identity());
            let (client, server) = meet(&ctx, ca.client(), "db.test", server);
            let error = assert_says(client, words);
            assert_eq!(error.kind(), ErrorKind::InvalidData);
            let source = error.source().unwrap().downcast_ref();
            assert!(matches!(source, Some(rustls::Error::InvalidCertificate(_))));
            assert_says(server, "refused this side's certificate");
        }
    });
}

#[test]
fn a_client_without_the_demanded_certificate_is_refused() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        let stranger = ca.client().identity(Authority::new("stranger").issue("me").identity());
        for (client, server_says, client_says) in [
            (ca.client(), "no certificates", "demands a client certificate"),
            (stranger, "no trusted authority", "refused this side's certificate"),
        ] {
            let server = ca.server("db.test").client_roots(ca.roots());
            let (client, server) = meet(&ctx, client, "db.test", server);
            assert_says(server, server_says);
            assert_says(ctx.block_on(client.unwrap().recv()), client_says);
        }
    });
}

#[test]
fn garbage_silence_and_an_early_close_each_fail_the_handshake_in_their_own_way() {
    on_every_context(|ctx| {
        let config = Authority::new("ca").server("db.test").build().unwrap();
        for (sent, words) in [("GET / HTTP/1.1\r\n\r\n", "not TLS"), ("", "during the handshake")] {
            let (stream, mut peer) = with_peer(&ctx);
            peer.write_all(sent.as_bytes()).unwrap();
            peer.shutdown(Shutdown::Write).unwrap();
            assert_says(ctx.block_on(TlsStream::accept(&ctx, &config, stream)), words);
        }
        let (stream, _silent) = with_peer(&ctx);
        let accept = TlsStream::accept(&ctx, &config, stream).cancel_after(MS);
        assert_eq!(ctx.block_on(accept).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn impossible_names_are_refused() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        assert_says(
            meet(&ctx, ca.client(), "db:443", ca.server("db")).0,
            "\"db:443\" is not a host",
        );
        assert_says(ca.client().alpn([""]).build(), "1 to 255 bytes, not 0");
        assert_says(ca.server("db").alpn([[b'a'; 256]]).build(), "1 to 255 bytes, not 256");
    });
}

#[test]
fn pem_files_load_however_they_were_saved_and_errors_name_the_file() {
    let folder = env::temp_dir().join(format!("otus-pem-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    let save = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name)
    };
    let ca = Authority::new("ca");
    let issued = ca.issue("db.test");
    let (chain, key) = (save("chain.pem", &issued.certificate), save("key.pem", &issued.key));
    let both = format!("\u{feff}{}{}", issued.key, issued.certificate);
    let both = save("both.pem", &both.replace('\r', "").replace('\n', "\r\n"));
    Identity::from_pem_files(&chain, &key).unwrap();
    Identity::from_pem_files(&both, &both).unwrap();
    Roots::from_pem_file(&both).unwrap();

    assert_says(Identity::from_pem_files(&key, &chain), "key.pem\" holds no certificate");
    assert_says(Identity::from_pem_files(&chain, &chain), "chain.pem\" holds no unencrypted");
    let other = save("other.pem", &ca.issue("db.test").key);
    assert_says(Identity::from_pem_files(&chain, other), "other.pem\" does not match");
    assert_says(Roots::from_pem_file(save("cut.pem", &issued.certificate[..99])), "an END line");
    let junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    assert_says(Roots::from_pem(junk), "certificate 1 in the CA cannot be used");
    assert_says(Identity::from_pem(junk, &issued.key), "the certificate cannot be used");
    let missing = assert_says(Roots::from_pem_file(folder.join("no.pem")), "no.pem");
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    fs::remove_dir_all(&folder).unwrap();
}
