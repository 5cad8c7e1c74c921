//! What listeners of every family share.

use std::{io, iter};

use socket2::{SockAddr, Socket};

use crate::driver::{Consumer, Inbox, Item, sys};

/// The systems cut this down to their own limit.
pub(super) const BACKLOG: u32 = 65_535;

/// Starts to listen, with room for `backlog` connections if the system allows that many.
pub(super) fn listen(socket: &Socket, backlog: u32) -> io::Result<()> {
    /// Windows cuts a plain backlog down to this. It takes a longer one as a negative number, which
    /// is what its `SOMAXCONN_HINT` makes.
    const LONGEST_PLAIN: u32 = 200;
    socket.listen(if cfg!(windows) && backlog > LONGEST_PLAIN {
        -(backlog.min(BACKLOG) as i32)
    } else {
        backlog.try_into().unwrap_or(i32::MAX)
    })
}

pub(super) struct TakeConnection;

impl Consumer for TakeConnection {
    type Output = io::Result<(Socket, SockAddr)>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        inbox.pop_item().map(|item| match item {
            Item::Connection(socket, peer) => Ok((socket, peer)),
            Item::Failure(error) => Err(error),
            _ => unreachable!("a listener delivers connections"),
        })
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// A released listener and the connections that nobody took, as `std`'s types.
pub(super) fn into_std<L: From<Socket>, S: From<Socket>>(
    (raw, mut inbox): (sys::Raw, Inbox),
) -> io::Result<(L, Vec<S>)> {
    let accepted = iter::from_fn(|| TakeConnection.take(&mut inbox)).flatten();
    let accepted =
        accepted.map(|(socket, _)| sys::into_socket(sys::from_socket(socket)).map(S::from));
    Ok((sys::into_socket(raw)?.into(), accepted.collect::<io::Result<_>>()?))
}
