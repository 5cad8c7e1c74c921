//! The floor for a proxy: a bare epoll loop that splices, with a pipe for each direction.

use std::io::{self, PipeReader, PipeWriter};
use std::net;

use bench_core::Echo;
use bench_core::everyday::upstream;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

const LISTENER: Token = Token(usize::MAX);
const CAPACITY: usize = 1024 * 1024;

/// A socket, and the pipe that holds what has been read from it.
struct End {
    socket: TcpStream,
    pipe: (PipeReader, PipeWriter),
    held: usize,
}

impl End {
    fn new(mut socket: TcpStream, poll: &Poll, token: Token) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        poll.registry().register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        let pipe = io::pipe()?;
        fcntl_setpipe_size(&pipe.0, CAPACITY)?;
        Ok(Self { socket, pipe, held: 0 })
    }

    /// Moves bytes until one side would block or has ended.
    fn forward(&mut self, to: &TcpStream) -> io::Result<()> {
        loop {
            if self.held == 0 {
                self.held = splice(
                    &self.socket,
                    None,
                    &self.pipe.1,
                    None,
                    CAPACITY,
                    SpliceFlags::NONBLOCK,
                )?;
            }
            if self.held == 0 {
                return Ok(());
            }
            self.held -= splice(&self.pipe.0, None, to, None, self.held, SpliceFlags::NONBLOCK)?;
        }
    }
}

fn main() {
    bench_core::main(|settings| serve(settings).unwrap(), |_, _| None);
}

fn serve(settings: Echo) -> io::Result<()> {
    let (listener, mut poll) = (settings.listener(), Poll::new()?);
    listener.set_nonblocking(true)?;
    let mut listener = TcpListener::from_std(listener);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut pairs, mut events) = (Vec::<(End, End)>::new(), Events::with_capacity(1024));
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            if let Some((near, far)) = pairs.get_mut(event.token().0) {
                _ = (near.forward(&far.socket), far.forward(&near.socket));
                continue;
            }
            while let Ok((near, _)) = listener.accept() {
                let (far, token) = (net::TcpStream::connect(upstream())?, Token(pairs.len()));
                far.set_nonblocking(true)?;
                pairs.push((
                    End::new(near, &poll, token)?,
                    End::new(TcpStream::from_std(far), &poll, token)?,
                ));
            }
        }
    }
}
