//! Windows' named pipes, as streams of bytes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use crate::base::error::while_doing;
use crate::base::named::operation;
use crate::driver::os::handle::PipeInstance;
use crate::driver::os::{Descriptor, pipes};
use crate::driver::{Consumer, Core, Inbox, Item, Kind, Object, Read};
use crate::executor::Handle;
use crate::io::lending::lending_method;
use crate::io::stream::{object_methods, read_methods, write_methods};
use crate::net::retry::Retry;

/// The server of a named pipe, for clients on this machine. It has Windows' default access rights.
#[derive(Clone, Debug)]
pub struct NamedPipeListener {
    object: Object,
}

impl NamedPipeListener {
    /// Creates the pipe `name`, such as `\\.\pipe\example`. This fails with
    /// [`PermissionDenied`](io::ErrorKind::PermissionDenied) if the name is in use.
    pub fn bind(handle: &Handle, name: impl AsRef<OsStr>) -> io::Result<Self> {
        crate::base::thread::refuse_if_simulated("pipes")?;
        let name = name.as_ref();
        let instance = PipeInstance::first(name).map_err(|error| {
            while_doing(format_args!("cannot create {}", name.display()), error)
        })?;
        Ok(Self { object: Object::new(&handle.core, instance.into(), Kind::PipeListener)? })
    }

    /// Waits for a client. A cancel or a drop loses nothing: the next accept gets it.
    pub fn accept(&self) -> Accept {
        Accept { read: Read::new(&self.object, TakePipe), core: self.object.core().clone() }
    }
}

object_methods!(NamedPipeListener);
lending_method!(NamedPipeListener);

/// The operation of [`NamedPipeListener::accept`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Accept {
    read: Read<TakePipe>,
    core: Arc<Core>,
}

operation!(Accept => io::Result<NamedPipe>, |this, cx| {
    this.read.poll(cx).map(|pipe| NamedPipe::new(&this.core, pipe?))
});

struct TakePipe;

impl Consumer for TakePipe {
    type Output = io::Result<Descriptor>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        inbox.pop_item().map(|item| match item {
            Item::Pipe(pipe) => Ok(pipe),
            Item::Failure(error) => Err(error),
            _ => unreachable!("a pipe's listener delivers pipes"),
        })
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// Either end of a connection through a named pipe. Clones are the same end.
///
/// A pipe has no half-close: a [`shutdown`](Self::shutdown) only waits for the earlier writes, and
/// the peer sees the end once this is closed.
#[derive(Clone, Debug)]
pub struct NamedPipe {
    object: Object,
}

impl NamedPipe {
    fn new(core: &Arc<Core>, pipe: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Object::new(core, pipe, Kind::Device)? })
    }

    /// Connects to the pipe `name`, and waits while its server is busy. A cancel or a drop abandons
    /// the attempt.
    pub fn connect(handle: &Handle, name: impl AsRef<OsStr>) -> Connect {
        Connect { retry: Retry::new(handle), name: name.as_ref().to_owned() }
    }
}

read_methods!(NamedPipe);
write_methods!(NamedPipe);
object_methods!(NamedPipe);
lending_method!(NamedPipe);

/// The operation of [`NamedPipe::connect`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Connect {
    retry: Retry,
    name: OsString,
}

operation!(Connect => io::Result<NamedPipe>, |this, cx| {
    this.retry.poll(cx, |handle| NamedPipe::new(&handle.core, pipes::connect(&this.name)?))
});
