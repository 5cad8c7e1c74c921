//! What a Unix stream carries besides bytes: descriptors, and who the peer is.

use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;

use super::UnixStream;
use crate::base::named::operation;
use crate::buf::{BufResult, Payload, WriteBuf};
use crate::driver::os::Descriptor;
use crate::driver::{Message, Transfer, Write};

/// Who held the other end of a connection when it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credentials {
    uid: u32,
    gid: u32,
    pid: Option<u32>,
}

impl Credentials {
    /// The effective user.
    pub fn uid(&self) -> u32 {
        self.uid
    }

    /// The effective group.
    pub fn gid(&self) -> u32 {
        self.gid
    }

    /// The process, which only Linux tells.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }
}

impl UnixStream {
    /// Who the peer is, as the system vouches.
    pub fn peer_credentials(&self) -> io::Result<Credentials> {
        let (uid, gid, pid) = self.object.with_descriptor(Descriptor::peer_credentials)?;
        Ok(Credentials { uid, gid, pid })
    }

    /// Like [`write_all`](Self::write_all), and the peer gets duplicates of up to 253 descriptors
    /// with the first byte, which there must be. The buffer and the descriptors come back.
    ///
    /// After a cancel, the descriptors were sent if any byte was. A drop is as for `write_all`.
    pub fn write_with_descriptors<B: WriteBuf>(
        &self,
        buffer: B,
        descriptors: Vec<OwnedFd>,
    ) -> WriteWithDescriptors<B> {
        let message =
            Box::new(WithDescriptors { payload: buffer.into_payload(), descriptors, sent: 0 });
        WriteWithDescriptors(Write::new(&self.object, Message::Custom(message)), PhantomData)
    }

    /// Keeps the descriptors that arrive, up to `most` at a time, for
    /// [`take_descriptors`](Self::take_descriptors). Until then they are closed on arrival, so that a
    /// peer cannot use up the process's numbers, and the [error hook](crate::Builder::on_error) is
    /// told.
    pub fn keep_descriptors(&self, most: usize) {
        self.object.keep_descriptors(most);
    }

    /// The descriptors that have arrived, in order. Each is here by the time that a read gives the
    /// byte it was sent with, and no cancel or drop of a read loses one. Programs that you launch
    /// do not inherit them.
    ///
    /// If any had to be closed for want of room, so are the rest, and this fails once with
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded).
    pub fn take_descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        Ok(self.object.take_descriptors()?.into_iter().map(Descriptor::into_owned).collect())
    }
}

/// The operation of [`UnixStream::write_with_descriptors`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WriteWithDescriptors<B>(Write, PhantomData<B>);

operation!(WriteWithDescriptors<B: WriteBuf> => BufResult<usize, (B, Vec<OwnedFd>)>, |this, cx| {
    this.0.poll(cx).map(|outcome| {
        outcome.with_buffer(|message| {
            let WithDescriptors { payload, descriptors, .. } = message.unbox();
            (B::from_payload(payload), descriptors)
        })
    })
});

struct WithDescriptors {
    payload: Payload,
    descriptors: Vec<OwnedFd>,
    sent: usize,
}

impl Transfer for WithDescriptors {
    fn attempt(&mut self, socket: &Descriptor) -> io::Result<usize> {
        let descriptors = if self.sent == 0 { &self.descriptors[..] } else { &[] };
        let slices = self.payload.slices(self.sent, usize::MAX);
        let count = socket.send_with_descriptors(&slices, descriptors)?;
        self.sent += count;
        Ok(count)
    }

    fn is_complete(&self) -> bool {
        self.sent == self.payload.len()
    }
}
