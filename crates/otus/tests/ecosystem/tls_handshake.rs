use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::{env, fs, process};

use futures_util::future::join;
use otus::FutureExt;
use otus::net::TcpStream;
use otus::tls::rustls::pki_types::{CertificateDer, pem::PemObject};
use otus::tls::{
    ClientBuilder, ClientConfig, Identity, Roots, ServerBuilder, ServerConfig, TlsStream, rustls,
};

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
        assert_says(ca.client().alpn([[b'a'; 255]; 300]).build(), "take 76800 bytes");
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

fn each_line(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

#[test]
fn every_certificate_of_a_bundle_loads_however_the_files_were_joined() {
    on_every_context(|ctx| {
        let authorities = [Authority::new("first"), Authority::new("second")];
        let [first, second] =
            authorities.each_ref().map(|ca| ca.own().certificate.replace('\r', ""));
        let wide = format!("\u{feff}{second}");
        let wide = wide.encode_utf16().flat_map(u16::to_le_bytes);
        for bundle in [
            format!("# one\n{first}\nsubject=CN = second\n{second}").into_bytes(),
            format!("{}{second}", first.trim_end()).into(),
            format!("\u{feff}{first}\u{feff}{second}").into(),
            format!("\u{feff}{}\u{feff}{second}", first.trim_end()).into(),
            format!("{}{}", each_line(&first, "\t"), each_line(&second, "  ")).into(),
            format!("{first}{second}").replace('\n', "\r").into(),
            first.bytes().chain(wide).collect(),
        ] {
            let client = ClientConfig::builder().roots(Roots::from_pem(bundle).unwrap());
            for ca in &authorities {
                meet(&ctx, client.clone(), "db", ca.server("db")).0.unwrap();
            }
        }
        let roots = Roots::from_pem(first + &each_line(&second, "# ")).unwrap();
        let client = ClientConfig::builder().roots(roots);
        assert_says(
            meet(&ctx, client, "db", authorities[1].server("db")).0,
            "no trusted authority",
        );
    });
}

#[test]
fn a_certificate_that_cannot_be_read_is_an_error_that_names_its_line() {
    let ca = Authority::new("ca");
    let (issued, second) = (ca.issue("db"), ca.own().certificate);
    let line = format!("line {} of", issued.certificate.lines().count() + 1);
    for damaged in [
        second.replace("CERTIFICATE", "TRUSTED CERTIFICATE"),
        second.replace("CERTIFICATE", "PKCS7"),
        second.replace("-----", "\u{2014}\u{2013}"),
        second.replace(' ', "\u{a0}"),
        second[1..].to_owned(),
        second.split_once('\n').unwrap().1.to_owned(),
        second.replace("-----END CERTIFICATE-----", "") + &second,
        each_line(&second, "> "),
    ] {
        let bundle = issued.certificate.clone() + &damaged;
        assert_says(Roots::from_pem(&bundle), &line);
        assert_says(Identity::from_pem(&bundle, &issued.key), &line);
    }
}

#[test]
fn the_bundle_that_the_environment_names_loads_whole() {
    if is_child() {
        let bundle = Roots::from_pem_file(env::var_os("SSL_CERT_FILE").unwrap()).unwrap();
        return assert_eq!(format!("{:?}", Roots::system().unwrap()), format!("{bundle:?}"));
    }
    let [first, second] = ["first", "second"].map(|name| Authority::new(name).own().certificate);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bundle.pem");
    fs::write(&path, format!("{}{second}", first.trim_end())).unwrap();
    let mut command = child_command();
    assert_passed(command.env("SSL_CERT_FILE", path).env_remove("SSL_CERT_DIR").output().unwrap());
}

#[test]
fn a_server_takes_more_client_authorities_than_a_handshake_can_name() {
    let (ca, stranger) = (Authority::new("ca"), Authority::new("stranger"));
    let others = Authority::new(&"x".repeat(64)).own().certificate.repeat(1000);
    let server =
        ca.server("db").client_roots(Roots::from_pem(others + &ca.own().certificate).unwrap());
    let [known, unknown] =
        [&ca, &stranger].map(|by| ca.client().identity(by.issue("me").identity()));
    on_every_context(move |ctx| {
        let (client, accepted) = meet(&ctx, known.clone(), "db", server.clone());
        client.and(accepted).unwrap();
        assert_says(meet(&ctx, unknown.clone(), "db", server.clone()).1, "no trusted authority");
    });
}

#[test]
fn early_data_is_refused_so_that_the_client_sends_it_again() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        let mut server = ca.server("db").build().unwrap().as_ref().clone();
        server.max_early_data_size = 4096;
        let mut client = ca.client().build().unwrap().as_ref().clone();
        client.enable_early_data = true;
        let (server, client) = (ServerConfig::from(server), Arc::new(client));
        for is_resumed in [false, true] {
            let (stream, mut peer) = with_peer(&ctx);
            let name = "db".try_into().unwrap();
            let mut client = rustls::ClientConnection::new(client.clone(), name).unwrap();
            let client = thread::spawn(move || {
                let early = client.early_data().map(|mut early| early.write_all(b"early").unwrap());
                assert_eq!(early.is_some(), is_resumed);
                client.complete_io(&mut peer).unwrap();
                assert!(!client.is_early_data_accepted());
                let mut stream = rustls::StreamOwned::new(client, peer);
                stream.write_all(b"again").unwrap();
                stream.conn.send_close_notify();
                stream.read_to_end(&mut Vec::new()).unwrap();
            });
            let stream = ctx.block_on(TlsStream::accept(&ctx, &server, stream)).unwrap();
            assert_eq!(ctx.block_on(stream.read_to_end(Vec::new(), 64)).unwrap().1, b"again");
            ctx.block_on(stream.shutdown()).unwrap();
            client.join().unwrap();
        }
    });
}

#[test]
fn the_first_of_the_peers_certificates_is_its_own_whatever_it_appends() {
    on_every_context(|ctx| {
        let ca = Authority::new("ca");
        let (own, other) = (ca.issue("me"), ca.issue("admin").certificate);
        let identity = Identity::from_pem(own.certificate.clone() + &other, &own.key).unwrap();
        let server = ca.server("db").client_roots(ca.roots());
        let (_client, server) = meet(&ctx, ca.client().identity(identity), "db", server);
        let sent = [own.certificate, other]
            .map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap().to_vec());
        assert_eq!(server.unwrap().peer_certificates(), sent);
    });
}

/// A blocking client of rustls's own.
pub(crate) type BlockingPeer = rustls::StreamOwned<rustls::ClientConnection, std::net::TcpStream>;

/// A server whose peer needs no turn of the loop to read or write.
pub(crate) fn with_blocking_peer(ctx: &Ctx) -> (Tls, BlockingPeer) {
    let (ca, (tcp, mut socket)) = (Authority::new("ca"), with_peer(ctx));
    socket.set_nodelay(true).unwrap();
    let config = Arc::new(ca.client().build().unwrap().as_ref().clone());
    let client = thread::spawn(move || {
        let mut client =
            rustls::ClientConnection::new(config, "db.test".try_into().unwrap()).unwrap();
        client.complete_io(&mut socket).unwrap();
        let mut peer = BlockingPeer::new(client, socket.into_std());
        // This takes the session tickets too.
        peer.read_exact(&mut [0]).unwrap();
        peer
    });
    let config = ca.server("db.test").build().unwrap();
    let server = ctx.block_on(TlsStream::accept(ctx, &config, tcp)).unwrap();
    ctx.block_on(server.write_all("!")).unwrap();
    (server, client.join().unwrap())
}
