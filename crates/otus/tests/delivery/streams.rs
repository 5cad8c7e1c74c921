//! The table's columns: each kind of stream behind one interface, with its peer.

use std::any::Any;
use std::io;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use otus::buf::{Chunk, Contents, WriteBuf};
use otus::io::{Adapter, ReadStream, WriteStream, copy_both_ways};
use otus::net::{TcpSocket, TcpStream};
use otus::{Executor, Handle, ThreadPool};

use crate::readers::{OneWay, Peer, Reader};
use crate::support::{BlockingPeer, is_simulated};

/// Small, so that most of what a test queues has to wait for the reader.
const SOCKET_BUFFER: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Tcp,
    Unix,
    Tls,
    Pipe,
    StandardOutput,
    ChildInput,
    SerialPort,
    File,
    /// Over TCP.
    Compat,
    /// A TCP stream whose bytes pass through another program's `copy_both_ways`.
    Proxy,
    /// Over a stream of the user's, whose reset Otus cannot count on.
    Adapter,
}

impl Kind {
    /// Those that this system and these features have.
    pub(crate) fn all() -> Vec<Self> {
        let (is_real, is_unix) = (!is_simulated(), cfg!(unix) && !is_simulated());
        let kinds = [
            (Self::Tcp, true),
            (Self::Unix, is_unix),
            (Self::Tls, cfg!(feature = "_tls")),
            (Self::Pipe, is_real),
            (Self::StandardOutput, is_unix),
            (Self::ChildInput, is_unix),
            // Other systems discard what a pseudo-terminal holds when it is closed.
            (Self::SerialPort, is_real && cfg!(target_os = "linux")),
            (Self::File, is_real),
            (Self::Compat, cfg!(feature = "futures-io")),
            (Self::Proxy, true),
            (Self::Adapter, true),
        ];
        kinds.into_iter().filter_map(|(kind, is_here)| is_here.then_some(kind)).collect()
    }

    /// Whether its reader can be shown that the stream was cut.
    pub(crate) fn has_reset(self) -> bool {
        matches!(self, Self::Tcp | Self::Tls | Self::Compat | Self::Proxy)
    }

    pub(crate) fn is_connection(self) -> bool {
        self.has_reset() || matches!(self, Self::Unix | Self::Adapter)
    }

    /// A file's reader is "gone" when its device is full.
    pub(crate) fn has(self, reader: Reader) -> bool {
        match reader {
            Reader::Fast => true,
            Reader::Gone => self != Self::File || cfg!(target_os = "linux"),
            Reader::Slow | Reader::Stalled => self != Self::File,
            Reader::Late => self.is_connection(),
        }
    }
}

pub(crate) trait Subject: Send {
    /// Has the stream take what it will of `bytes` without its reader's help, and gives the count.
    fn accept<'a>(&'a mut self, bytes: &'a [u8]) -> BoxFuture<'a, io::Result<usize>>;
    fn shutdown(&mut self) -> BoxFuture<'_, io::Result<()>>;
    fn close(&self);
    fn closed(&self) -> BoxFuture<'static, io::Result<()>>;
}

/// Queues messages that are joined, and others that are sent from where they are.
fn queue_all(stream: &impl WriteStream, bytes: &[u8]) -> io::Result<usize> {
    stream.set_queue_limit(usize::MAX);
    let mut accepted = 0;
    for length in [10, 3000, 100_000, 1, 300_000].into_iter().cycle() {
        let message = bytes[accepted..bytes.len().min(accepted + length)].to_vec();
        let length = message.len();
        if length == 0 {
            break;
        }
        stream.try_queue(message)?;
        accepted += length;
    }
    Ok(accepted)
}

macro_rules! subjects {
    ($($(#[$condition:meta])? $type:ty),* $(,)?) => {$(
        $(#[$condition])?
        impl Subject for $type {
            fn accept<'a>(&'a mut self, bytes: &'a [u8]) -> BoxFuture<'a, io::Result<usize>> {
                async move { queue_all(self, bytes) }.boxed()
            }

            fn shutdown(&mut self) -> BoxFuture<'_, io::Result<()>> {
                WriteStream::shutdown(self).boxed()
            }

            fn close(&self) {
                <$type>::close(self);
            }

            fn closed(&self) -> BoxFuture<'static, io::Result<()>> {
                <$type>::closed(self).boxed()
            }
        }
    )*};
}

subjects!(
    TcpStream,
    #[cfg(unix)]
    otus::net::UnixStream,
    #[cfg(feature = "_tls")]
    otus::tls::TlsStream<TcpStream>,
    otus::pipe::PipeWriter,
    otus::serial::SerialPort,
    otus::fs::File,
    Adapter<OwnStream>,
);

#[cfg(feature = "futures-io")]
impl Subject for otus::compat::Compat<TcpStream> {
    fn accept<'a>(&'a mut self, bytes: &'a [u8]) -> BoxFuture<'a, io::Result<usize>> {
        use futures_util::AsyncWriteExt;
        let write = async move {
            let (io, mut accepted) = (self.get_ref().handle(), 0);
            while accepted < bytes.len() {
                let piece = &bytes[accepted..bytes.len().min(accepted + 20_000)];
                let patience = 50 * crate::support::MS;
                let Ok(count) = otus::time::timeout(&io, patience, self.write(piece)).await else {
                    break;
                };
                accepted += count?;
            }
            Ok(accepted)
        };
        write.boxed()
    }

    fn shutdown(&mut self) -> BoxFuture<'_, io::Result<()>> {
        futures_util::AsyncWriteExt::close(self).boxed()
    }

    fn close(&self) {
        self.get_ref().close();
    }

    fn closed(&self) -> BoxFuture<'static, io::Result<()>> {
        self.get_ref().closed().boxed()
    }
}

/// A stream of the user's, which does not show Otus the socket inside.
#[derive(Clone)]
pub(crate) struct OwnStream<S = TcpStream>(pub(crate) S);

impl<S: ReadStream> ReadStream for OwnStream<S> {
    type Recv = S::Recv;

    fn recv(&self) -> Self::Recv {
        self.0.recv()
    }

    fn unread(&self, chunk: Chunk) {
        self.0.unread(chunk);
    }
}

impl<S: WriteStream> WriteStream for OwnStream<S> {
    type WriteAll<B: Contents> = S::WriteAll<B>;
    type Shutdown = S::Shutdown;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        self.0.write_all(buffer)
    }

    fn shutdown(&self) -> Self::Shutdown {
        self.0.shutdown()
    }

    fn reset(&self) {
        self.0.reset();
    }
}

/// What an acceptor would hand to the function that makes the subject.
pub(crate) enum Transport {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(otus::net::UnixStream),
    Adapter(Adapter<OwnStream>),
}

pub(crate) struct Opened {
    pub(crate) subject: Box<dyn Subject>,
    pub(crate) peer: Box<dyn Peer>,
    pub(crate) transport: Option<Transport>,
    /// What must live until the reader has finished.
    pub(crate) surroundings: Box<dyn Any + Send>,
}

impl Opened {
    fn new(subject: impl Subject + 'static, peer: impl Peer + 'static) -> Self {
        let (subject, peer) = (Box::new(subject), Box::new(peer));
        Self { subject, peer, transport: None, surroundings: Box::new(()) }
    }

    fn over(self, transport: Transport) -> Self {
        Self { transport: Some(transport), ..self }
    }

    fn keeping(self, surroundings: impl Any + Send) -> Self {
        Self { surroundings: Box::new(surroundings), ..self }
    }
}

/// A connection with small buffers.
pub(crate) async fn connect(io: &Handle) -> io::Result<(TcpStream, BlockingPeer)> {
    let listener = listen(io)?;
    let address = listener.local_addr()?;
    let peer = io.spawn_blocking(move || BlockingPeer::connect(address)).await??;
    if let BlockingPeer::Real(peer) = &peer {
        socket2::SockRef::from(peer).set_recv_buffer_size(SOCKET_BUFFER)?;
    }
    let (stream, _) = listener.accept().await?;
    stream.set_send_buffer_size(SOCKET_BUFFER)?;
    Ok((stream, peer))
}

fn listen(io: &Handle) -> io::Result<otus::net::TcpListener> {
    let address = ([127, 0, 0, 1], 0).into();
    let socket = TcpSocket::for_address(address)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER)?;
    socket.bind(address)?;
    socket.listen(io, 1)
}

pub(crate) async fn open(io: &Handle, kind: Kind, reader: Reader) -> io::Result<Opened> {
    Ok(match kind {
        Kind::Tcp => {
            let (stream, peer) = connect(io).await?;
            Opened::new(stream.clone(), peer).over(Transport::Tcp(stream))
        }
        #[cfg(unix)]
        Kind::Unix => {
            let (near, peer) = std::os::unix::net::UnixStream::pair()?;
            let stream = otus::net::UnixStream::from_std(io, near)?;
            Opened::new(stream.clone(), peer).over(Transport::Unix(stream))
        }
        #[cfg(feature = "_tls")]
        Kind::Tls => open_tls(io).await?,
        Kind::Pipe => {
            let (peer, writer) = io::pipe()?;
            Opened::new(otus::pipe::PipeWriter::adopt(io, writer)?, OneWay(peer))
        }
        #[cfg(unix)]
        Kind::StandardOutput => open_standard_output(io)?,
        Kind::ChildInput => {
            let (peer, output) = io::pipe()?;
            let mut cat = std::process::Command::new("cat");
            cat.stdin(std::process::Stdio::piped()).stdout(output);
            let child = otus::process::Child::spawn(io, &mut cat)?;
            Opened::new(child.take_stdin().unwrap(), OneWay(peer)).keeping(child)
        }
        #[cfg(target_os = "linux")]
        Kind::SerialPort => open_serial_port(io)?,
        Kind::File if reader == Reader::Gone => {
            Opened::new(otus::fs::File::create(io, "/dev/full").await?, io::empty())
        }
        Kind::File => {
            let (peer, path) = tempfile::NamedTempFile::new()?.into_parts();
            Opened::new(otus::fs::File::create(io, &path).await?, OneWay(peer)).keeping(path)
        }
        #[cfg(feature = "futures-io")]
        Kind::Compat => {
            let (stream, peer) = connect(io).await?;
            let compat = otus::compat::Compat::new(io, stream.clone());
            Opened::new(compat, peer).over(Transport::Tcp(stream))
        }
        Kind::Proxy => {
            let proxy = ThreadPool::builder().threads(1).backend(io.backend()).build()?;
            let listener = listen(&proxy)?;
            let stream = TcpStream::connect(io, listener.local_addr()?).await?;
            stream.set_send_buffer_size(SOCKET_BUFFER)?;
            let ((near, _), (far, peer)) = (listener.accept().await?, connect(&proxy).await?);
            proxy.spawn(copy_both_ways(&near, &far));
            Opened::new(stream.clone(), peer).over(Transport::Tcp(stream)).keeping(proxy)
        }
        Kind::Adapter => {
            let (stream, peer) = connect(io).await?;
            let adapter = Adapter::new(io, OwnStream(stream));
            Opened::new(adapter.clone(), peer).over(Transport::Adapter(adapter))
        }
        #[allow(unreachable_patterns, reason = "some builds have every kind")]
        _ => unreachable!("this build has no {kind:?}"),
    })
}

#[cfg(feature = "_tls")]
async fn open_tls(io: &Handle) -> io::Result<Opened> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    /// A write that fails would make every later read of `rustls` fail too, with bytes left unread.
    struct Careless(BlockingPeer);

    impl io::Read for Careless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }

    impl io::Write for Careless {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes).or(Ok(bytes.len()))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let authority = crate::authority::Authority::new("owls");
    let mut roots = rustls::RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(authority.own().certificate.as_bytes()).unwrap();
    roots.add(root).unwrap();
    #[cfg(feature = "tls")]
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    #[cfg(not(feature = "tls"))]
    #[allow(deprecated, reason = "it is the provider of this build")]
    let provider = rustls::crypto::ring::default_provider().into();
    let config = rustls::ClientConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth().into();
    let mut client = rustls::ClientConnection::new(config, "owl.test".try_into().unwrap()).unwrap();

    let (stream, mut socket) = connect(io).await?;
    let peer = io.spawn_blocking(move || {
        client.complete_io(&mut socket).map(|_| rustls::StreamOwned::new(client, Careless(socket)))
    });
    let config = authority.server("owl.test").build()?;
    let secured = otus::tls::TlsStream::accept(io, &config, stream.clone()).await?;
    Ok(Opened::new(secured, peer.await??).over(Transport::Tcp(stream)))
}

/// The process's output is a pipe only while the stream is made, and its lock keeps others out.
#[cfg(unix)]
fn open_standard_output(io: &Handle) -> io::Result<Opened> {
    use std::os::fd::AsFd;

    let (peer, writer) = io::pipe()?;
    let output = io::stdout().lock();
    let usual = output.as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(writer)?;
    let stream = otus::pipe::stdout(io);
    rustix::stdio::dup2_stdout(usual)?;
    Ok(Opened::new(stream?, OneWay(peer)))
}

#[cfg(target_os = "linux")]
fn open_serial_port(io: &Handle) -> io::Result<Opened> {
    use otus::serial::{SerialPort, Settings};
    use rustix::pty::{self, OpenptFlags};

    /// A pseudo-terminal's master, whose end is an error.
    struct Master(std::fs::File);

    impl io::Read for Master {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.0.read(buffer) {
                Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(0),
                result => result,
            }
        }
    }

    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let path = pty::ptsname(&master, [])?.into_string().unwrap();
    let port = SerialPort::open(io, path, Settings::new(115_200))?;
    Ok(Opened::new(port, OneWay(Master(master.into()))))
}
