//! System calls that fail at random.
//!
//! A seccomp filter hands the calls of the test's threads to another of its threads, which fails
//! them, shortens them or lets them through.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, mpsc};
use std::{mem, net, thread};

use fastrand::Rng;
use libc::{
    EAGAIN, EBUSY, ECONNABORTED, EINTR, EMFILE, ENOBUFS, ENOMEM, SYS_accept4, SYS_epoll_pwait,
    SYS_io_uring_enter, SYS_ppoll, SYS_recvfrom, SYS_sendmsg, SYS_sendto, c_long,
};
use otus::Backend;
use otus::net::TcpListener;

use crate::sequences::play_many;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Error(i32),
    ErrorOnce(i32),
    Short,
}
use Fault::{Error, ErrorOnce, Short};

type Plan = Vec<(c_long, Vec<Fault>)>;
type Injected = Arc<Mutex<BTreeSet<(c_long, Fault)>>>;

/// Faults that no operation may report.
fn hiccups(backend: Backend) -> Plan {
    // These two tell an edge-triggered reader to wait for an event, so only the kernel may give them.
    let drained = [Error(EAGAIN), Short].into_iter().filter(|_| backend != Backend::Epoll);
    let blocked = (backend != Backend::Epoll).then_some(Error(EAGAIN));
    vec![
        (SYS_recvfrom, drained.chain([Error(EINTR)]).collect()),
        (SYS_sendto, [Error(EINTR), Short].into_iter().chain(blocked).collect()),
        (SYS_sendmsg, [Error(EINTR)].into_iter().chain(blocked).collect()),
        (SYS_io_uring_enter, [EINTR, EAGAIN, EBUSY, ENOMEM].map(Error).into()),
        (SYS_epoll_pwait, vec![Error(EINTR)]),
        (SYS_ppoll, vec![Error(EINTR)]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_epoll_wait, vec![Error(EINTR)]),
    ]
}

fn listen_for(plan: &Plan) -> io::Result<OwnedFd> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &(call, _) in plan {
        program.push(step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32));
        program.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
    }
    program.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // Without the second, a call that has been made for its thread could be restarted.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the program outlives the call, which returns a new descriptor.
    unsafe {
        match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
            -1 => Err(io::Error::last_os_error()),
            listener => Ok(OwnedFd::from_raw_fd(listener as i32)),
        }
    }
}

/// The test's own transfers, on its peers, do not carry this flag, and its reads are small.
fn is_the_drivers(call: &libc::seccomp_data) -> bool {
    let flags = match c_long::from(call.nr) {
        number if number == SYS_recvfrom || number == SYS_sendto => call.args[3],
        libc::SYS_read => return call.args[2] >= 32 * 1024,
        _ => return true,
    };
    flags & libc::MSG_DONTWAIT as u64 != 0
}

/// Returns the result of a transfer of fewer bytes, or its error.
fn shorten(call: &libc::seccomp_data, random: &mut Rng) -> (i64, i32) {
    let [socket, buffer, len, flags, address, address_len] = call.args;
    let len = random.u64(len.min(1)..=len);
    // SAFETY: the caller, which shares this process's memory, is suspended in the longer call.
    match unsafe {
        libc::syscall(libc::c_long::from(call.nr), socket, buffer, len, flags, address, address_len)
    } {
        -1 => (0, -io::Error::last_os_error().raw_os_error().unwrap()),
        count => (count as _, 0),
    }
}

fn answer_one(listener: &OwnedFd, plan: &Plan, random: &mut Rng, injected: &Injected) {
    // SAFETY: the type is plain integers.
    let mut notice: libc::seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: the request fills a value of this type.
    if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) } < 0
    {
        return;
    }
    let call = notice.data;
    let (number, faults) = plan.iter().find(|(number, _)| *number == call.nr.into()).unwrap();
    // Each fault comes once at the start, so that a short run meets them all.
    let unmet = faults.iter().find(|&&fault| !injected.lock().unwrap().contains(&(*number, fault)));
    let recurs = |fault: &&Fault| !matches!(fault, ErrorOnce(_));
    let fault =
        unmet.or_else(|| random.choice(faults).filter(recurs).filter(|_| random.u8(..4) == 0));
    let fault = fault.filter(|_| is_the_drivers(&call));
    injected.lock().unwrap().extend(fault.map(|&fault| (*number, fault)));
    let ((val, error), flags) = match fault {
        Some(Error(code) | ErrorOnce(code)) => ((0, -code), 0),
        Some(Short) => (shorten(&call, random), 0),
        None => ((0, 0), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let answer = libc::seccomp_notif_resp { id: notice.id, val, error, flags };
    // SAFETY: the request reads a value of this type.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// Runs `test` with a quarter of the planned calls failing, and checks that `witness`, one of those
/// calls, met each of its faults.
fn with_faults(plan: Plan, witness: c_long, test: impl FnOnce() + Send) {
    let (injected, (sender, listener)) = (Injected::default(), mpsc::channel::<OwnedFd>());
    thread::scope(|threads| {
        let (plan, injected) = (&plan, &injected);
        threads.spawn(move || {
            let Ok(listener) = listener.recv() else { return };
            let mut random = Rng::with_seed(0);
            while has_callers(&listener) {
                answer_one(&listener, plan, &mut random, injected);
            }
        });
        let filtered = thread::Builder::new().name(thread::current().name().unwrap().to_owned());
        let body = move || {
            let listener = listen_for(plan).inspect_err(|error| skip(&format!("seccomp: {error}")));
            let Ok(listener) = listener else { return };
            sender.send(listener).unwrap();
            // Threads that hang would keep the listener, and so this process, waiting.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(test)).is_err() {
                std::process::exit(1);
            }
            let faults = &plan.iter().find(|(number, _)| *number == witness).unwrap().1;
            let injected = injected.lock().unwrap().clone();
            assert!(
                faults.iter().all(|&fault| injected.contains(&(witness, fault))),
                "{injected:?}"
            );
        };
        filtered.spawn_scoped(threads, body).unwrap();
    });
}

/// Waits for a call. Returns false once every filtered thread has exited.
fn has_callers(listener: &OwnedFd) -> bool {
    use rustix::event::{PollFd, PollFlags, poll};
    let mut watched = [PollFd::new(listener, PollFlags::IN)];
    poll(&mut watched, None).is_err() || !watched[0].revents().contains(PollFlags::HUP)
}

fn in_child_on_every_backend(test: impl Fn(Backend)) {
    if is_child() {
        backends().iter().copied().for_each(test);
    } else {
        assert_passed(child_command().output().unwrap());
    }
}

#[test]
fn interrupted_refused_and_short_calls_lose_nothing() {
    in_child_on_every_backend(|backend| {
        let witness = if backend == Backend::IoUring { SYS_io_uring_enter } else { SYS_sendto };
        with_faults(hiccups(backend), witness, || play_many(backend, rounds(6, 300), false));
    });
}

#[test]
fn sends_that_lack_memory_report_what_moved() {
    in_child_on_every_backend(|backend| {
        let lacks = || vec![Error(ENOMEM), Error(ENOBUFS), Short];
        let plan = vec![(SYS_sendto, lacks()), (SYS_sendmsg, vec![Error(ENOBUFS)])];
        with_faults(plan, SYS_sendto, || play_many(backend, rounds(6, 300), true));
    });
}

#[test]
fn a_peer_sees_no_clean_end_if_queued_bytes_failed_and_nobody_was_told() {
    in_child_on_every_backend(|backend| {
        for fails_before_the_drop in [false, true] {
            with_faults(vec![(SYS_sendmsg, vec![ErrorOnce(ENOBUFS)])], SYS_sendmsg, || {
                let ctx = shared(backend);
                let (stream, peer) = with_peer(&ctx);
                // Too large to be copied together, so they share a vectored call.
                (0..2).for_each(|_| stream.try_queue(pattern(9000)).unwrap());
                if fails_before_the_drop {
                    ctx.run().unwrap();
                }
                drop(stream);
                ctx.run().unwrap();
                assert_eq!(read_to_end(peer).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
            });
        }
    });
}

#[test]
fn a_receive_that_lacks_memory_is_tried_again() {
    in_child_on_every_backend(|backend| {
        let receive_all = move || {
            // The clock skips the pause that follows a failure.
            let ctx = Ctx::new(backend, false, MANUAL_CLOCK);
            let (stream, mut peer) = with_peer(&ctx);
            for byte in 0..100 {
                let read = submitted(&*ctx, stream.recv());
                io::Write::write_all(&mut peer, &[byte]).unwrap();
                while !ctx.stopped() {
                    ctx.poll();
                    otus::time::advance(&ctx, FOREVER).unwrap();
                }
                assert_eq!(read.recv().unwrap().unwrap().unwrap()[..], [byte]);
                ctx.restart();
            }
        };
        // A ring receives without this call.
        if backend != Backend::IoUring {
            with_faults(
                vec![(SYS_recvfrom, vec![Error(ENOMEM), Error(ENOBUFS)])],
                SYS_recvfrom,
                receive_all,
            );
        }
    });
}

#[test]
fn a_hang_up_that_overtakes_a_terminals_last_bytes_loses_none() {
    use rustix::pty::{self, OpenptFlags};
    in_child_on_every_backend(|backend| {
        with_faults(vec![(libc::SYS_read, vec![ErrorOnce(libc::EIO)])], libc::SYS_read, || {
            let (ctx, flags) = (Ctx::new(backend, false, MANUAL_CLOCK), OpenptFlags::RDWR);
            let master = pty::openpt(flags | OpenptFlags::NOCTTY).unwrap();
            pty::unlockpt(&master).unwrap();
            let slave = pty::ioctl_tiocgptpeer(&master, flags | OpenptFlags::NOCTTY).unwrap();
            rustix::io::write(slave, b"last").unwrap();
            let master = otus::pipe::Device::adopt(&ctx, master).unwrap();
            assert_eq!(ctx.block_on(master.recv()).unwrap().as_deref(), Some(&b"last"[..]));
            assert_eq!(ctx.block_on(master.recv()).unwrap(), None);
        });
    });
}

#[test]
fn failing_accepts_lose_no_connection() {
    const CLIENTS: u8 = 100;
    in_child_on_every_backend(|backend| {
        let errors = [EINTR, ECONNABORTED, EMFILE, ENOBUFS, ENOMEM];
        let accept_all = move || {
            // The clock skips the pause that follows a failure.
            let ctx = Ctx::new(backend, false, MANUAL_CLOCK);
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            for number in 0..CLIENTS {
                let mut client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                let stream = loop {
                    match ctx.block_on(listener.accept()) {
                        Ok((stream, _)) => break stream,
                        Err(error) => assert!(errors[2..].contains(&error.raw_os_error().unwrap())),
                    }
                    otus::time::advance(&ctx, FOREVER).unwrap();
                };
                ctx.block_on(stream.write_all(vec![number])).unwrap();
                let mut got = [0];
                client.read_exact(&mut got).unwrap();
                assert_eq!(got, [number]);
            }
        };
        let plan = vec![(SYS_accept4, errors.map(Error).into())];
        with_faults(plan, SYS_accept4, || watched(backend.to_string(), accept_all));
    });
}
