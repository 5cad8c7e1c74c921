//! Installs a handler for a signal while any set has it, and then puts the earlier action back.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};
use std::{io, mem, process, ptr};

#[cfg(any(target_os = "netbsd", target_os = "openbsd", target_os = "android"))]
use libc::__errno as errno;
#[cfg(any(target_os = "linux", target_os = "dragonfly"))]
use libc::__errno_location as errno;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno;
use socket2::{Domain, Socket, Type};

use super::mailbox::{self, NUMBERS};
use super::{Flags, Signal};

pub(crate) const TERMINATION: &[Signal] = &[Signal::INTERRUPT, Signal::TERMINATE];

/// The first two cannot be caught. A handler that returns from the others meets the fault again.
const REFUSED: [c_int; 6] =
    [libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

static USERS: Mutex<[Users; NUMBERS]> = Mutex::new([Users::NONE; NUMBERS]);
static DISPLACED: [Displaced; NUMBERS] = [const { Displaced::new() }; NUMBERS];

struct Users {
    count: usize,
    /// How many of them asked for `flags`.
    insisting: usize,
    flags: Flags,
}

impl Users {
    const NONE: Self = Self { count: 0, insisting: 0, flags: Flags::new() };
}

/// What a signal did before it was captured.
struct Displaced {
    /// The process that captured it last.
    process: AtomicU32,
    action: UnsafeCell<libc::sigaction>,
}

// SAFETY: `action` is written under the lock of `USERS`, while the handler is not installed. It is
// read under that lock, or by the handler in a process that has not written it.
unsafe impl Sync for Displaced {}

impl Displaced {
    const fn new() -> Self {
        // SAFETY: zero bytes are a valid action.
        Self { process: AtomicU32::new(0), action: UnsafeCell::new(unsafe { mem::zeroed() }) }
    }

    fn restore(&self, number: c_int) {
        // SAFETY: the action is one that the system gave for this signal.
        unsafe { libc::sigaction(number, self.action.get(), ptr::null_mut()) };
    }
}

pub(crate) fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, Type::STREAM, None)
}

pub(crate) fn can_capture(signal: Signal) -> bool {
    (1..NUMBERS as c_int).contains(&signal.as_raw()) && !REFUSED.contains(&signal.as_raw())
}

pub(crate) fn capture(signal: Signal, flags: Option<Flags>) -> io::Result<()> {
    let number = signal.as_raw();
    let mut users = USERS.lock().unwrap_or_else(PoisonError::into_inner);
    let (users, displaced) = (&mut users[number as usize], &DISPLACED[number as usize]);
    let was_captured = users.count > 0;
    if displaced.process.swap(process::id(), SeqCst) != process::id() {
        // They were the sets of the process that forked this one.
        *users = Users::NONE;
    }
    if users.insisting > 0 && flags.is_some_and(|flags| flags != users.flags) {
        let reason = format!("another set has it with {:?}", users.flags);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    // SAFETY: the lock is held, and the handler is not installed.
    if !was_captured && unsafe { libc::sigaction(number, ptr::null(), displaced.action.get()) } < 0
    {
        return Err(io::Error::last_os_error());
    }
    install(number, flags.unwrap_or(users.flags))?;
    users.flags = flags.unwrap_or(users.flags);
    users.count += 1;
    users.insisting += usize::from(flags.is_some());
    Ok(())
}

/// Undoes one `capture` with the same arguments.
pub(crate) fn release(signal: Signal, flags: Option<Flags>) {
    let number = signal.as_raw();
    let mut users = USERS.lock().unwrap_or_else(PoisonError::into_inner);
    let users = &mut users[number as usize];
    users.count -= 1;
    users.insisting -= usize::from(flags.is_some());
    if users.count == 0 {
        *users = Users::NONE;
        DISPLACED[number as usize].restore(number);
    } else if users.insisting == 0 && mem::take(&mut users.flags) != Flags::new() {
        // The system has accepted a handler for this signal before.
        _ = install(number, Flags::new());
    }
}

fn install(number: c_int, flags: Flags) -> io::Result<()> {
    let flag = |is_set: bool, flag: c_int| if is_set { flag } else { 0 };
    // SAFETY: zero bytes are a valid action, and `handle` makes only async-signal-safe calls.
    let result = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as extern "C" fn(c_int) as libc::sighandler_t;
        action.sa_flags = flag(flags.restart, libc::SA_RESTART)
            | flag(flags.no_child_stop, libc::SA_NOCLDSTOP)
            | flag(flags.no_child_wait, libc::SA_NOCLDWAIT)
            // Runtimes with small stacks, such as Go's, demand it of every handler.
            | libc::SA_ONSTACK;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(number, &action, ptr::null_mut())
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

extern "C" fn handle(number: c_int) {
    // SAFETY: the pointer is to this thread's `errno`, which the interrupted code may yet read.
    let interrupted = unsafe { *errno() };
    let displaced = &DISPLACED[number as usize];
    if displaced.process.load(SeqCst) == process::id() {
        mailbox::deliver(number as usize);
    } else {
        // A forked child has no set, so the signal does what it would have done without one.
        displaced.restore(number);
        // SAFETY: it takes no pointer. The signal stays blocked until this handler returns.
        unsafe { libc::raise(number) };
    }
    // SAFETY: as above.
    unsafe { *errno() = interrupted };
}
