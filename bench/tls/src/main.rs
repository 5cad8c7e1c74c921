//! TLS echo on one thread: `bench-tls otus|otus-queue|tokio CONNECTIONS SIZE SECONDS`.
//!
//! It prints the server's CPU time divided by the client's. The client is a child process on
//! tokio-rustls, which keeps one message in flight on each connection and checks every reply.

use std::error::Error;
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io};

use cpu_time::ProcessTime;
use otus::tls::TlsStream;
use otus::{Executor, IoContext};
use rcgen::CertifiedKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[expect(deprecated, reason = "it is the provider that Otus's builders use")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn on_otus(listener: TcpListener, config: ServerConfig, count: usize, queues: bool) -> Outcome {
    let (ctx, config) = (IoContext::new()?, otus::tls::ServerConfig::from(config));
    let listener = otus::net::TcpListener::from_std(&ctx, listener)?;
    Ok(ctx.block_on(async {
        let mut tasks = Vec::new();
        for _ in 0..count {
            let (tcp, _) = listener.accept().await?;
            tcp.set_nodelay(true)?;
            let stream = TlsStream::accept(&ctx, &config, tcp).await?;
            tasks.push(ctx.spawn(async move {
                while let Some(chunk) = stream.recv().await? {
                    match queues {
                        true => stream.queue(chunk).await?,
                        false => drop(stream.write_all(chunk).await?),
                    }
                }
                io::Result::Ok(())
            }));
        }
        for task in tasks {
            task.await??;
        }
        io::Result::Ok(())
    })??)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()
}

fn on_tokio(listener: TcpListener, config: ServerConfig, count: usize) -> Outcome {
    listener.set_nonblocking(true)?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Ok(runtime()?.block_on(async {
        let (listener, mut tasks) = (tokio::net::TcpListener::from_std(listener)?, JoinSet::new());
        for _ in 0..count {
            let (tcp, _) = listener.accept().await?;
            tcp.set_nodelay(true)?;
            let mut stream = acceptor.accept(tcp).await?;
            tasks.spawn(async move {
                let mut buffer = Vec::with_capacity(64 * 1024);
                while stream.read_buf(&mut buffer).await? > 0 {
                    stream.write_all(&buffer).await?;
                    stream.flush().await?;
                    buffer.clear();
                }
                io::Result::Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<io::Result<()>>()
    })?)
}

/// Trusts the certificate on its standard input, and prints its CPU seconds.
fn client(address: SocketAddr, count: usize, size: usize, length: Duration) -> Outcome {
    let (mut certificate, mut roots) = (Vec::new(), RootCertStore::empty());
    io::copy(&mut io::stdin(), &mut certificate)?;
    roots.add(certificate.into())?;
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (connector, started) = (TlsConnector::from(Arc::new(config)), ProcessTime::now());
    runtime()?.block_on(async {
        let (mut tasks, end) = (JoinSet::new(), Instant::now() + length);
        for _ in 0..count {
            let tcp = tokio::net::TcpStream::connect(address).await?;
            tcp.set_nodelay(true)?;
            let mut stream = connector.connect("localhost".try_into()?, tcp).await?;
            tasks.spawn(async move {
                let message: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
                let mut reply = vec![0; size];
                while Instant::now() < end {
                    stream.write_all(&message).await?;
                    stream.flush().await?;
                    stream.read_exact(&mut reply).await?;
                    if reply != message {
                        return Err(io::Error::other("a reply came back changed"));
                    }
                }
                stream.shutdown().await
            });
        }
        Outcome::Ok(tasks.join_all().await.into_iter().collect::<io::Result<()>>()?)
    })?;
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> Outcome {
    let words: Vec<String> = env::args().skip(1).collect();
    let [role, count, size, seconds] = &words[..] else {
        return Err("usage: bench-tls otus|otus-queue|tokio CONNECTIONS SIZE SECONDS".into());
    };
    let length = Duration::try_from_secs_f64(seconds.parse()?)?;
    if let Ok(address) = role.parse() {
        return client(address, count.parse()?, size.parse()?, length);
    }
    let CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["localhost".into()])?;
    let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![cert.der().clone()], key.into())?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut child = Command::new(env::current_exe()?)
        .args([&listener.local_addr()?.to_string(), count, size, seconds])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    io::copy(&mut &cert.der()[..], &mut child.stdin.take().expect("it is piped"))?;
    let started = ProcessTime::now();
    match role.as_str() {
        "otus" => on_otus(listener, config, count.parse()?, false)?,
        "otus-queue" => on_otus(listener, config, count.parse()?, true)?,
        "tokio" => on_tokio(listener, config, count.parse()?)?,
        _ => return Err(format!("there is no server called {role}").into()),
    }
    let own = started.elapsed().as_secs_f64();
    let clients: f64 = String::from_utf8(child.wait_with_output()?.stdout)?.trim().parse()?;
    println!("{}", own / clients);
    Ok(())
}
