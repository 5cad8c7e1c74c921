//! Installs a handler for a signal while any set has it, and shares the signal with other libraries.
//!
//! The handler calls the one that it displaced. When the last set lets go, that one is put back,
//! unless another library has installed its own since. That library calls ours in turn, so ours
//! stays beneath it. `signal-hook-registry` chains in the same way, but it can never give a signal
//! its default action back, which is what lets a second Ctrl-C end a program.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, mem, process, ptr};

#[cfg(any(target_os = "netbsd", target_os = "openbsd", target_os = "android"))]
use libc::__errno as errno;
#[cfg(any(target_os = "linux", target_os = "dragonfly"))]
use libc::__errno_location as errno;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno;
use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t};
use socket2::{Domain, Socket, Type};

use super::mailbox::{self, NUMBERS};
use super::{Flags, Signal};
use crate::base::mutex::Mutex;
use crate::driver::os::check_status;

pub(crate) const TERMINATION: &[Signal] = &[Signal::INTERRUPT, Signal::TERMINATE];

/// The first two cannot be caught. A handler that returns from the others meets the fault again.
const REFUSED: [c_int; 6] =
    [libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

type PlainHandler = extern "C" fn(c_int);
type InfoHandler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static CAPTURES: Mutex<[Capture; NUMBERS]> = Mutex::new([Capture::NONE; NUMBERS]);
/// The displaced actions again, in a form that the handler can read without a lock.
static EARLIER: [Earlier; NUMBERS] = [const { Earlier::new() }; NUMBERS];

struct Capture {
    /// The process whose sets are counted here.
    process: u32,
    sets: usize,
    /// How many of them asked for `flags`.
    insisting: usize,
    flags: Flags,
    /// The action to put back. It is `Some` while the handler is installed, or is beneath another.
    displaced: Option<libc::sigaction>,
}

impl Capture {
    const NONE: Self =
        Self { process: 0, sets: 0, insisting: 0, flags: Flags::new(), displaced: None };
}

/// Each kind of handler has a place of its own, so that none can be called as the other kind.
struct Earlier {
    plain: AtomicUsize,
    with_info: AtomicUsize,
}

impl Earlier {
    const fn new() -> Self {
        Self { plain: AtomicUsize::new(SIG_DFL), with_info: AtomicUsize::new(SIG_DFL) }
    }

    fn set(&self, action: &libc::sigaction) {
        let handler = action.sa_sigaction;
        let takes_info = is_function(handler) && action.sa_flags & libc::SA_SIGINFO != 0;
        self.plain.store(if takes_info { SIG_IGN } else { handler }, SeqCst);
        self.with_info.store(if takes_info { handler } else { SIG_IGN }, SeqCst);
    }

    fn is_default(&self) -> bool {
        self.plain.load(SeqCst) == SIG_DFL
    }

    fn call(&self, number: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let [plain, with_info] = [&self.plain, &self.with_info].map(|it| it.load(SeqCst));
        let address = ptr::with_exposed_provenance::<()>;
        // SAFETY: the system gave each address as this signal's handler, of that kind.
        unsafe {
            if is_function(plain) {
                mem::transmute::<*const (), PlainHandler>(address(plain))(number);
            } else if is_function(with_info) {
                mem::transmute::<*const (), InfoHandler>(address(with_info))(number, info, context);
            }
        }
    }
}

fn is_function(handler: sighandler_t) -> bool {
    handler != SIG_DFL && handler != SIG_IGN
}

/// Through a static, since a function need not have the same address wherever it is named.
fn own_handler() -> sighandler_t {
    static HANDLER: InfoHandler = handle;
    *std::hint::black_box(&HANDLER) as sighandler_t
}

pub(crate) fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, Type::STREAM, None)
}

pub(crate) fn can_capture(signal: Signal) -> bool {
    (1..NUMBERS as c_int).contains(&signal.as_raw()) && !REFUSED.contains(&signal.as_raw())
}

pub(crate) fn capture(signal: Signal, flags: Option<Flags>) -> io::Result<()> {
    let number = signal.as_raw();
    let mut captures = CAPTURES.lock();
    let capture = &mut captures[number as usize];
    if capture.process != process::id() {
        // They were the sets of the process that forked this one.
        *capture =
            Capture { process: process::id(), displaced: capture.displaced, ..Capture::NONE };
    }
    if capture.insisting > 0 && flags.is_some_and(|flags| flags != capture.flags) {
        let reason = format!("another set has it with {:?}", capture.flags);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    let (present, wanted) = (action_of(number)?, flags.unwrap_or(capture.flags));
    if capture.displaced.is_none() || !is_function(present.sa_sigaction) {
        EARLIER[number as usize].set(&present);
        install(number, wanted)?;
        capture.displaced = Some(present);
    } else if present.sa_sigaction == own_handler() {
        install(number, wanted)?;
    }
    capture.flags = wanted;
    capture.sets += 1;
    capture.insisting += usize::from(flags.is_some());
    Ok(())
}

/// Undoes one `capture` with the same arguments.
pub(crate) fn release(signal: Signal, flags: Option<Flags>) {
    let number = signal.as_raw();
    let mut captures = CAPTURES.lock();
    let capture = &mut captures[number as usize];
    capture.sets -= 1;
    capture.insisting -= usize::from(flags.is_some());
    if capture.insisting == 0 {
        capture.flags = Flags::new();
    }
    if !is_on_top(number) {
        return;
    }
    let must_stay = EARLIER[number as usize].is_default() && lacks_default_action(number);
    match capture.displaced.take_if(|_| capture.sets == 0 && !must_stay) {
        // SAFETY: the action is one that the system gave for this signal.
        Some(displaced) => _ = unsafe { libc::sigaction(number, &displaced, ptr::null_mut()) },
        // The system has accepted a handler for this signal before.
        None => _ = install(number, capture.flags),
    }
}

fn action_of(number: c_int) -> io::Result<libc::sigaction> {
    // SAFETY: zero bytes are a valid action, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        check_status(libc::sigaction(number, ptr::null(), &mut action)).map(|_| action)
    }
}

/// Whether the handler is the one that the system calls.
fn is_on_top(number: c_int) -> bool {
    action_of(number).is_ok_and(|action| action.sa_sigaction == own_handler())
}

/// The system discards a request to stop that would end process 1, as a container's program is.
fn lacks_default_action(number: c_int) -> bool {
    process::id() == 1
        && [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT].contains(&number)
}

fn install(number: c_int, flags: Flags) -> io::Result<()> {
    let flag = |is_set: bool, flag: c_int| if is_set { flag } else { 0 };
    // SAFETY: zero bytes are a valid action, and `handle` makes only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = own_handler();
        action.sa_flags = flag(flags.restart, libc::SA_RESTART)
            | flag(flags.no_child_stop, libc::SA_NOCLDSTOP)
            | flag(flags.no_child_wait, libc::SA_NOCLDWAIT)
            | libc::SA_SIGINFO
            // Runtimes with small stacks, such as Go's, demand it of every handler.
            | libc::SA_ONSTACK;
        libc::sigfillset(&mut action.sa_mask);
        check_status(libc::sigaction(number, &action, ptr::null_mut())).map(drop)
    }
}

extern "C" fn handle(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the pointer is to this thread's `errno`, which the interrupted code may yet read.
    let interrupted = unsafe { *errno() };
    let earlier = &EARLIER[number as usize];
    let was_wanted = mailbox::deliver(number as usize);
    if !earlier.is_default() {
        earlier.call(number, info, context);
    } else if !was_wanted && is_on_top(number) {
        // Nobody listens, as in a forked child, so the signal does what it would with no handler.
        // SAFETY: the calls take no pointer. The signal stays blocked until this handler returns.
        unsafe {
            if lacks_default_action(number) {
                // The status that a shell gives for a program that the signal has ended.
                libc::_exit(128 + number);
            }
            libc::signal(number, SIG_DFL);
            libc::raise(number);
        }
    }
    // SAFETY: as above.
    unsafe { *errno() = interrupted };
}
