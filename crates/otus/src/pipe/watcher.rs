//! Waiting for readiness alone.

use std::io;

use super::watched::Watched;
use crate::base::named::operation;
use crate::driver::os::Descriptor;
use crate::driver::{Consumer, Inbox, Item, Object, Read};
#[cfg(unix)]
use crate::driver::{Message, Transfer, Write};
use crate::executor::Handle;
use crate::io::lending::lending_method;
use crate::io::stream::object_methods;

/// Waits for a descriptor or handle whose calls somebody else makes, such as a C library.
///
/// It holds a duplicate and changes no mode, so the owner keeps its own. What they both refer to
/// stays open until the watcher is closed or dropped too.
#[derive(Clone, Debug)]
pub struct Watcher {
    pub(super) object: Watched,
}

impl Watcher {
    pub(crate) fn attach(handle: &Handle, watched: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Watched::new(&handle.core, watched)? })
    }

    pub(crate) fn ready(&self) -> Ready {
        Ready::new(&self.object)
    }
}

#[cfg(unix)]
impl Watcher {
    /// Watches a descriptor of any type.
    pub fn new(handle: &Handle, watched: impl std::os::fd::AsFd) -> io::Result<Self> {
        Self::attach(handle, watched.as_fd().try_clone_to_owned()?.into())
    }

    /// Waits until a read would not block, as `poll` judges: there is data, an end or an error. It
    /// completes again for as long as that holds, so the owner need not read everything. It may no
    /// longer hold by the time that you look.
    ///
    /// A cancel or a drop has no effect on the descriptor.
    pub fn readable(&self) -> Ready {
        self.ready()
    }

    /// Like [`readable`](Self::readable), for a write.
    pub fn writable(&self) -> Writable {
        Writable(Write::new(&self.object, Message::Custom(Box::new(CheckWritable))))
    }
}

#[cfg(windows)]
impl Watcher {
    /// Watches anything that can be waited for except a mutex, such as a process, or the event that
    /// `WSAEventSelect` sets for a socket.
    pub fn new(handle: &Handle, watched: impl std::os::windows::io::AsHandle) -> io::Result<Self> {
        Self::attach(handle, Descriptor::blocking(watched.as_handle().try_clone_to_owned()?))
    }

    /// Waits, on an internal thread, until the object is signalled. If a cancel or a drop comes
    /// after that has reset an event, the next wait completes at once.
    pub fn signalled(&self) -> Ready {
        self.ready()
    }
}

object_methods!(Watcher);
lending_method!(Watcher);

/// The operation of a watcher's `readable` or, on Windows, `signalled`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Ready(Read<TakeReadiness>);

impl Ready {
    pub(super) fn new(object: &Object) -> Self {
        Self(Read::new(object, TakeReadiness))
    }
}

operation!(Ready => io::Result<()>, |this, cx| this.0.poll(cx));

struct TakeReadiness;

impl Consumer for TakeReadiness {
    type Output = io::Result<()>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        inbox
            .pop_item()
            .map(|item| if let Item::Failure(error) = item { Err(error) } else { Ok(()) })
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// The operation of [`Watcher::writable`].
#[cfg(unix)]
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Writable(Write);

#[cfg(unix)]
operation!(Writable => io::Result<()>, |this, cx| this.0.poll(cx).map(|outcome| outcome.into_result()));

#[cfg(unix)]
struct CheckWritable;

#[cfg(unix)]
impl Transfer for CheckWritable {
    fn attempt(&mut self, descriptor: &Descriptor) -> io::Result<usize> {
        descriptor.check_writable().map(|()| 0)
    }
}
