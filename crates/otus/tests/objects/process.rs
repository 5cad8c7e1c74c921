//! What objects must not do to the process around them.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::process::Command;
use std::time::Duration;

use futures_util::future::join;
use otus::buf::Chain;
use otus::io::WriteStream;
use otus::net::{TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream};
use otus::pipe::{self, Watcher};
use otus::serial::{SerialPort, Settings};
use rustix::time::{ClockId, clock_gettime};

use crate::devices::pty;
use crate::support::*;
use crate::unix_streams::Scratch;

/// Fails if the loop keeps this thread busy while it has nothing to do.
pub(crate) fn assert_sleeps(ctx: &Ctx) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let before = used();
    ctx.block_on(otus::time::sleep(ctx, 100 * MS)).unwrap();
    assert!(used() - before < 20 * MS, "the loop used {:?} of 100 ms", used() - before);
}

fn assert_broken(ctx: &Ctx, stream: impl WriteStream) {
    // A TCP connection takes writes until the peer's reset is back.
    while !ctx
        .block_on(stream.write_all("plain"))
        .is_err_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {}
    let mut chain = Chain::new();
    chain.push_back("in");
    chain.push_back("pieces");
    assert_eq!(ctx.block_on(stream.write_all(chain)).unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[test]
fn writing_to_a_closed_peer_raises_no_signal() {
    in_child_process(|| {
        // SAFETY: the default action involves no handler.
        let restore_default = || unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        restore_default();
        on_every_context(|ctx| {
            let (reader, writer) = pipe::pair(&ctx).unwrap();
            drop(reader);
            assert_broken(&ctx, writer);
            let (near, far) = UnixStream::pair(&ctx).unwrap();
            drop(far);
            let parcel = near.write_with_descriptors("x", vec![io::pipe().unwrap().0.into()]);
            assert_eq!(ctx.block_on(parcel).unwrap_err().kind(), ErrorKind::BrokenPipe);
            assert_broken(&ctx, near);
            let (near, far) = with_peer(&ctx);
            drop(far);
            assert_broken(&ctx, near);
        });
        assert_eq!(restore_default(), libc::SIG_DFL);
    });
}

#[test]
fn a_launched_program_inherits_nothing_and_nothing_leaks() {
    in_child_process(|| {
        let inherited = || Command::new("ls").arg("/dev/fd").output().unwrap().stdout;
        let (baseline, open) = (inherited(), open_descriptors());
        on_every_context(move |ctx| {
            let tcp = TcpListener::bind(&ctx, loopback()).unwrap();
            let (accepted, connected) = ctx
                .block_on(join(tcp.accept(), TcpStream::connect(&ctx, tcp.local_addr().unwrap())));
            let path = Scratch::new();
            let local = UnixListener::bind(&ctx, &path.0).unwrap();
            let (server, client) =
                ctx.block_on(join(local.accept(), UnixStream::connect(&ctx, &path.0)));
            let ((server, _), client) = (server.unwrap(), client.unwrap());
            server.keep_descriptors(1);
            ctx.block_on(client.write_with_descriptors("x", vec![io::pipe().unwrap().0.into()]))
                .unwrap();
            ctx.block_on(server.recv()).unwrap();
            let (master, port) = pty();
            let _objects = (
                (accepted.unwrap(), connected.unwrap(), UdpSocket::bind(&ctx, loopback()).unwrap()),
                (UnixStream::pair(&ctx).unwrap(), UnixDatagram::pair(&ctx).unwrap()),
                (
                    pipe::pair(&ctx).unwrap(),
                    pipe::stdin(&ctx).unwrap(),
                    pipe::stdout(&ctx).unwrap(),
                ),
                (Watcher::new(&ctx, &master).unwrap(), pipe::Device::adopt(&ctx, master).unwrap()),
                SerialPort::open(&ctx, port, Settings::new(9600)).unwrap(),
            );
            assert_eq!(String::from_utf8(inherited()), String::from_utf8(baseline.clone()));
        });
        assert_eq!(open_descriptors(), open);
    });
}
