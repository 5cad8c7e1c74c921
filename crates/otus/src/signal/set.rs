//! A set of signals, whose waits are reads of its mailbox's doorbell.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io, mem};

use bytes::Bytes;

use crate::base::error::while_doing;
use crate::base::mutex::Mutex;
use crate::base::named::operation;
use crate::driver::os::Descriptor;
use crate::driver::os::signal::{Flags, Listed, Signal, capture};
use crate::driver::{Consumer, Inbox, Kind, Object, Read};
use crate::executor::Handle;

/// Signals that are captured and queued until a wait takes them. Clones are the same set.
///
/// A signal that is in several sets, of any contexts, is queued in each. Once it is in none, it
/// does again what it did before. A forked child's signals never reach its parent's sets.
///
/// | `Signal` | Unix | Windows | In `termination` |
/// |---|---|---|---|
/// | `INTERRUPT` | `SIGINT` | Ctrl-C | yes |
/// | `TERMINATE` | `SIGTERM` | shutdown | yes |
/// | `HANGUP` | `SIGHUP` | the console closes | on Windows |
/// | `QUIT` | `SIGQUIT` | Ctrl-Break | on Windows |
/// | `LOGOFF` | | log-off | no |
/// | `ALARM`, `CHILD`, `PIPE`, `USER1`, `USER2`, `WINDOW_CHANGE`, `from_raw(n)` | that signal | | no |
///
/// The handler adds to a count and writes one byte to a socket pair that the set owns. No thread is
/// started, no mask is changed, and an idle context makes no system calls. The signal may land on any
/// thread, but one thread at least must leave it unblocked; Otus's internal threads block them all.
///
/// In a forked child, a captured signal does what it did before it was captured, and the parent's sets
/// never see it. A child that wants signals makes a context and a set of its own.
///
/// Windows ends the process a few seconds after `HANGUP`, `LOGOFF` or `TERMINATE`, whatever the program
/// does. Otus holds the event open so that you have that time to stop. The socket pair is a loopback
/// TCP connection.
#[derive(Clone)]
pub struct SignalSet {
    object: Object,
    shared: Arc<Shared>,
}

type Members = BTreeMap<Signal, Option<Flags>>;

struct Shared {
    mailbox: Listed,
    members: Mutex<Members>,
}

/// The end that a set reads, the end that a handler rings, and their kind.
fn doorbell() -> io::Result<(Descriptor, Descriptor, Kind)> {
    #[cfg(feature = "sim")]
    if let Some(process) = crate::sim::current::process() {
        let [receiver, sender] = process.doorbell()?;
        return Ok((receiver, sender, Kind::TcpStream));
    }
    let (receiver, sender) = capture::socket_pair()?;
    let kind = if cfg!(unix) { Kind::LocalStream } else { Kind::TcpStream };
    Ok((Descriptor::adopt_socket(receiver)?, Descriptor::adopt_socket(sender)?, kind))
}

impl SignalSet {
    /// A set that captures `signals` from now on. It fails as [`add`](Self::add) does.
    pub fn new(handle: &Handle, signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let (receiver, sender, kind) = doorbell()?;
        let set = Self {
            object: Object::new(&handle.core, receiver, kind)?,
            shared: Arc::new(Shared { mailbox: Listed::new(sender), members: Mutex::default() }),
        };
        signals.into_iter().try_for_each(|signal| set.add(signal))?;
        Ok(set)
    }

    /// A set of the usual requests to stop: `SIGINT` and `SIGTERM`, or on Windows Ctrl-C,
    /// Ctrl-Break, the closing of the console and shutdown.
    ///
    /// Drop it after the first, so that a second ends a program that is slow to stop.
    pub fn termination(handle: &Handle) -> io::Result<Self> {
        Self::new(handle, capture::TERMINATION.iter().copied())
    }

    /// Captures `signal`, with whatever flags other sets ask for. Adding it again does nothing.
    ///
    /// Fails with [`InvalidInput`](io::ErrorKind::InvalidInput) for a number that is no signal, for
    /// `SIGKILL` and `SIGSTOP`, and for the faults `SIGSEGV`, `SIGBUS`, `SIGILL` and `SIGFPE`.
    pub fn add(&self, signal: Signal) -> io::Result<()> {
        self.insert(signal, None)
    }

    /// Like [`add`](Self::add), with `flags`. A process has one handler for each signal, so this
    /// fails with [`InvalidInput`](io::ErrorKind::InvalidInput) while a set has it with others.
    pub fn add_with(&self, signal: Signal, flags: Flags) -> io::Result<()> {
        self.insert(signal, Some(flags))
    }

    fn insert(&self, signal: Signal, flags: Option<Flags>) -> io::Result<()> {
        let failure = |error| while_doing(format_args!("cannot capture {signal}"), error);
        if !capture::can_capture(signal) {
            let reason = "it is not a signal that a program can wait for";
            return Err(failure(io::Error::new(io::ErrorKind::InvalidInput, reason)));
        }
        let (mailbox, mut members) = (&self.shared.mailbox, self.shared.members.lock());
        self.object.with_descriptor(|_| Ok(()))?;
        if mailbox.is_inherited() {
            return Err(failure(io::Error::other("the set was made before a fork")));
        }
        let earlier = members.get(&signal).copied();
        if earlier.is_some() && flags.is_none() {
            return Ok(());
        }
        // First, so that a signal is never captured and then dropped.
        mailbox.admit(signal);
        if !mailbox.is_real() {
            members.insert(signal, flags);
            return Ok(());
        } else if let Err(error) = capture::capture(signal, flags) {
            if earlier.is_none() {
                mailbox.discard(signal);
            }
            return Err(failure(error));
        }
        members.insert(signal, flags).into_iter().for_each(|old| capture::release(signal, old));
        Ok(())
    }

    /// Takes `signal` out of the set, with those of it that are queued. Returns whether it was in.
    pub fn remove(&self, signal: Signal) -> bool {
        let mut members = self.shared.members.lock();
        members.remove(&signal).map(|flags| self.shared.release(signal, flags)).is_some()
    }

    /// Removes every signal. Waits go on waiting.
    pub fn clear(&self) {
        self.shared.clear();
    }

    /// Takes the queued signal with the lowest number, or waits for one. Each signal completes one
    /// wait, in the order of their first polls.
    ///
    /// A cancel or a drop loses nothing: the next wait gets the signal.
    pub fn wait(&self) -> Wait {
        Wait(Read::new(&self.object, TakeSignal(self.shared.clone())))
    }

    /// Cancels every wait made before this call, polled yet or not, unless the context has already
    /// found a signal for it. The set keeps its signals.
    pub fn cancel(&self) {
        self.object.cancel();
    }

    /// Cancels the waits, fails later ones, and removes every signal, for all clones. Without this
    /// call, the signals are removed when the last clone and wait are gone.
    pub fn close(&self) {
        self.object.close();
        self.clear();
    }

    /// The context that this set belongs to.
    pub fn handle(&self) -> Handle {
        Handle { core: self.object.core().clone() }
    }
}

impl fmt::Debug for SignalSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members: Vec<_> = self.shared.members.lock().keys().copied().collect();
        f.debug_tuple("SignalSet").field(&members).finish()
    }
}

impl Shared {
    fn release(&self, signal: Signal, flags: Option<Flags>) {
        if self.mailbox.is_real() && !self.mailbox.is_inherited() {
            capture::release(signal, flags);
        }
        self.mailbox.discard(signal);
    }

    fn clear(&self) {
        let mut members = self.members.lock();
        mem::take(&mut *members)
            .into_iter()
            .for_each(|(signal, flags)| self.release(signal, flags));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The operation of [`SignalSet::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Wait(Read<TakeSignal>);

operation!(Wait => io::Result<Signal>, |this, cx| this.0.poll(cx));

struct TakeSignal(Arc<Shared>);

impl Consumer for TakeSignal {
    type Output = io::Result<Signal>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        // A handler counts before it rings, so no ring that is dropped here goes unanswered.
        while inbox.pop_chunk().is_some() {}
        let Some(signal) = self.0.mailbox.take_lowest() else {
            return Some(inbox.end()?.and(Err(io::ErrorKind::BrokenPipe.into())));
        };
        if self.0.mailbox.has_mail() {
            inbox.unread(Bytes::from_static(&[0]));
        }
        Some(Ok(signal))
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}
