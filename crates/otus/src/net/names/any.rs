//! Connecting to the first address of a list that will have us.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, vec};

use crate::base::error::is_cancelled;
use crate::base::named::operation;
use crate::driver::Watch;
use crate::executor::Handle;
use crate::net::{Connect, TcpStream};

impl TcpStream {
    /// Tries `addresses` in order, one at a time, and gives the first connection with its address.
    ///
    /// The error is the last attempt's, or [`NotFound`](io::ErrorKind::NotFound) if there was none.
    /// A cancel or a drop abandons the present attempt and the rest.
    pub fn connect_any(
        handle: &Handle,
        addresses: impl IntoIterator<Item = SocketAddr>,
    ) -> ConnectAny {
        ConnectAny {
            handle: handle.clone(),
            untried: Vec::from_iter(addresses).into_iter(),
            conditions: Vec::new(),
            attempt: None,
            error: None,
        }
    }
}

type Condition = Box<dyn FnMut(SocketAddr, Option<&io::Error>) -> bool + Send>;

/// The operation of [`TcpStream::connect_any`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ConnectAny {
    handle: Handle,
    untried: vec::IntoIter<SocketAddr>,
    conditions: Vec<Condition>,
    attempt: Option<(Connect, SocketAddr)>,
    error: Option<io::Error>,
}

impl ConnectAny {
    /// Passes over each address that `condition` refuses. It is asked just before each attempt,
    /// and is shown the error of the attempt before.
    pub fn only_if(
        mut self,
        condition: impl FnMut(SocketAddr, Option<&io::Error>) -> bool + Send + 'static,
    ) -> Self {
        self.conditions.push(Box::new(condition));
        self
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        loop {
            if let Some((attempt, address)) = &mut self.attempt {
                match ready!(Pin::new(attempt).poll(cx)) {
                    Ok(stream) => return Poll::Ready(Ok((stream, *address))),
                    Err(error) => self.error = Some(unless_cancelled(&self.handle, error)?),
                }
            }
            let allowed = |&address: &SocketAddr| {
                self.conditions.iter_mut().all(|allows| allows(address, self.error.as_ref()))
            };
            let Some(address) = self.untried.find(allowed) else {
                let none = || io::Error::new(io::ErrorKind::NotFound, "there is no address to try");
                return Poll::Ready(Err(self.error.take().unwrap_or_else(none)));
            };
            self.attempt = Some((TcpStream::connect(&self.handle, address), address));
        }
    }
}

operation!(ConnectAny => io::Result<(TcpStream, SocketAddr)>, |this, cx| this.advance(cx));

/// Gives `error` back if it concerns only one attempt, and fails if it ends them all.
pub(super) fn unless_cancelled(handle: &Handle, error: io::Error) -> io::Result<io::Error> {
    // The kind cannot tell a scope's deadline from a peer that timed out.
    Watch::check(&handle.core)?;
    if is_cancelled(&error) { Err(error) } else { Ok(error) }
}
