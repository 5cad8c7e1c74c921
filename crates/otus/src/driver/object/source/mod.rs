//! A socket, pipe or device, and the futures that use it.
//!
//! A [`Source`](state::Source) has an [`input`] side and an [`output`] side, which share a
//! [`transport`] and one lock. Users hold it through an [`Object`], and operate on it through a
//! [`Read`], a [`Write`] or a [`Release`].
//!
//! A read's buffer never leaves its future: the system fills the inbox, and the first reader
//! takes from that. So dropping or cancelling a read loses nothing and waits for nothing. A write's
//! buffer moves into the output's queue, which keeps it for as long as the system may use it.

mod ending;
mod input;
mod message;
mod object;
mod output;
mod overdue;
mod read;
mod receiver;
mod release;
mod send_file;
mod single;
mod splice;
mod standard;
mod state;
mod transport;
mod write;

pub(crate) use message::{Message, Transfer};
pub(crate) use object::Object;
pub(crate) use read::{Read, SourceFeed};
pub(crate) use release::Release;
pub(crate) use send_file::FileSend;
pub(crate) use single::SingleCall;
pub(crate) use splice::{SpliceIn, SpliceOut, Splicer};
pub(crate) use standard::Standard;
pub(crate) use write::Write;
