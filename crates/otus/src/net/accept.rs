//! What listeners of every family share.

use std::{io, iter};

use crate::driver::os::{self, Descriptor, StdSocket};
use crate::driver::{Consumer, Inbox, Item};

/// The systems cut this down to their own limit.
pub(super) const BACKLOG: u32 = 65_535;

pub(super) struct TakeConnection;

impl Consumer for TakeConnection {
    type Output = io::Result<(Descriptor, os::Address)>;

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
pub(super) fn into_std<L: StdSocket, S: StdSocket>(
    (socket, mut inbox): (Descriptor, Inbox),
) -> io::Result<(L, Vec<S>)> {
    let accepted = iter::from_fn(|| TakeConnection.take(&mut inbox)).flatten();
    let accepted = accepted.map(|(connection, _)| connection.into_std());
    Ok((socket.into_std()?, accepted.collect::<io::Result<_>>()?))
}
