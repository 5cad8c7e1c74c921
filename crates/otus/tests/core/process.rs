//! Tests that count or change what a whole process shares.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use otus::net::{TcpListener, TcpStream, UnixStream};
use otus::{Backend, Executor, Handle, IoContext, LocalContext, ThreadPool, time};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::seccomp::filter;
use crate::support::*;
use crate::tools::*;

fn lower_limit(resource: Resource, to: u64) -> Rlimit {
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(to), ..before }).unwrap();
    before
}

fn assert_works(ctx: &IoContext) {
    let (near, far) = tcp_pair(ctx);
    ctx.spawn(near.write_all("works"));
    assert_eq!(ctx.block_on(far.read_exact(Vec::new(), 5)).unwrap().unwrap().1, b"works");
}

/// Has many threads inside the context at once, each of which waits for I/O and for a timer.
fn assert_works_on_many_threads(handle: &Handle) {
    const THREADS: usize = 16;
    let all_inside = Barrier::new(THREADS);
    let converse = async || {
        let (near, far) = tcp_pair(handle);
        all_inside.wait();
        for _ in 0..20 {
            let read = started(far.read_exact(Vec::new(), 5));
            time::sleep(handle, MS).await.unwrap();
            near.write_all("works").await.unwrap();
            assert_eq!(read.await.unwrap().1, b"works");
        }
    };
    thread::scope(|threads| {
        for _ in 0..THREADS {
            threads.spawn(|| handle.wait_for(converse()).unwrap());
        }
    });
}

#[test]
fn a_denied_ring_gives_epoll_and_the_reason() {
    if !is_child() {
        return assert_passed(child_command().output().unwrap());
    }
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter] {
        for (errno, reason) in [
            (libc::EPERM, "not permitted"),
            (libc::ENOSYS, "not implemented"),
            (libc::ENOMEM, "RLIMIT_MEMLOCK"),
        ] {
            if errno == libc::ENOMEM && call != libc::SYS_io_uring_setup {
                continue;
            }
            watched(format!("call {call}, error {errno}"), move || {
                let had_ring = backends().contains(&Backend::IoUring);
                filter(call, libc::SECCOMP_RET_ERRNO | errno as u32);
                let ctx = IoContext::new().unwrap();
                assert_eq!(ctx.backend(), Backend::Epoll);
                assert!(!had_ring || ctx.fallback_reason().unwrap().to_string().contains(reason));
                assert_works(&ctx);
                assert!(IoContext::builder().backend(Backend::IoUring).build().is_err());
            });
        }
    }
}

#[test]
fn a_kernel_that_is_too_old_gives_epoll_and_the_reason() {
    /// Makes `uname` report Linux 2.6 to this thread.
    const UNAME26: libc::c_ulong = 0x002_0000;
    in_child_process(|| {
        if cfg!(target_pointer_width = "32") {
            return skip("no 32-bit target has io_uring");
        }
        // SAFETY: it takes no pointer.
        if unsafe { libc::personality(UNAME26) } < 0 {
            return skip("the kernel's version cannot be disguised");
        }
        let ctx = IoContext::new().unwrap();
        assert_eq!(ctx.backend(), Backend::Epoll);
        assert!(ctx.fallback_reason().unwrap().to_string().contains("needs Linux 6.1"));
        assert_works(&ctx);
    });
}

#[test]
fn a_ring_works_without_the_buffers_that_it_was_refused_and_says_so() {
    in_child_process(|| {
        if !backends().contains(&Backend::IoUring) {
            return skip("there is no io_uring");
        }
        filter(libc::SYS_io_uring_register, libc::SECCOMP_RET_ERRNO | libc::ENOMEM as u32);
        let ctx = IoContext::new().unwrap();
        assert_eq!(ctx.backend(), Backend::IoUring);
        assert!(ctx.backend_features().all(|(_, reason)| reason.is_some()));
        assert_works(&ctx);
    });
}

#[test]
fn threads_that_cannot_have_rings_share_one() {
    in_child_process(|| {
        if !backends().contains(&Backend::IoUring) {
            return skip("there is no io_uring");
        }
        let ctx = shared(Backend::IoUring);
        filter(libc::SYS_io_uring_setup, libc::SECCOMP_RET_ERRNO | libc::ENOMEM as u32);
        assert_works_on_many_threads(&ctx);
        // Once with a runner that sleeps in the ring, which is then not the guests' to reap.
        let _work = ctx.work_guard();
        thread::scope(|threads| {
            threads.spawn(|| ctx.run().unwrap());
            assert_works_on_many_threads(&ctx);
            ctx.stop();
        });
    });
}

#[test]
fn a_context_that_lacks_descriptors_is_refused_and_keeps_none() {
    in_child_process(|| {
        let backends = backends();
        lower_limit(Resource::Nofile, 64);
        let hoard_all = || Vec::from_iter(std::iter::from_fn(|| fs::File::open("/dev/null").ok()));
        for (&backend, local) in backends.iter().flat_map(|it| [(it, false), (it, true)]) {
            let mut hoard = hoard_all();
            for free in 0.. {
                let built = match local {
                    true => LocalContext::builder().backend(backend).build().map(drop),
                    false => IoContext::builder().backend(backend).build().map(drop),
                };
                assert_eq!(hoard_all().len(), free, "{backend}");
                let Err(error) = built else { break };
                let cause = std::io::Error::from_raw_os_error(libc::EMFILE).to_string();
                assert!(error.to_string().contains(&cause), "{backend}: {error}");
                hoard.pop().unwrap();
            }
        }
    });
}

#[test]
fn the_variable_replaces_the_automatic_choice_and_no_ring_call_is_made() {
    if !is_child() {
        return assert_passed(child_command().env("OTUS_BACKEND", "epoll").output().unwrap());
    }
    filter(libc::SYS_io_uring_setup, libc::SECCOMP_RET_KILL_PROCESS);
    let ctx = IoContext::new().unwrap();
    assert_eq!(ctx.backend(), Backend::Epoll);
    assert_works(&ctx);
    assert_eq!(
        IoContext::builder().backend(Backend::Iocp).build().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn contexts_work_under_a_small_limit_on_locked_memory() {
    in_child_process(|| {
        lower_limit(Resource::Memlock, 64 * 1024);
        // The limit does not bind a thread that may lock memory.
        let mut capabilities = rustix::thread::capabilities(None).unwrap();
        capabilities.effective.remove(rustix::thread::CapabilitySet::IPC_LOCK);
        rustix::thread::set_capabilities(None, capabilities).unwrap();
        assert_works_on_many_threads(&ThreadPool::new(16).unwrap());
        let contexts: Vec<_> = (0..32).map(|_| IoContext::new().unwrap()).collect();
        contexts.iter().for_each(assert_works);
    });
}

#[test]
fn a_shortage_of_descriptors_is_reported_paced_and_outlived() {
    in_child_process(|| {
        on_every_context(|ctx| {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let _queued = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
            let (near, far) = tcp_pair(&ctx);
            ctx.spawn(echo(far));
            let before = lower_limit(Resource::Nofile, 64);
            let hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
            ctx.block_on(async {
                let started = Instant::now();
                for _ in 0..4 {
                    assert_eq!(
                        listener.accept().await.unwrap_err().raw_os_error(),
                        Some(libc::EMFILE)
                    );
                    near.write_all("x").await.unwrap();
                    near.recv().await.unwrap();
                }
                assert!(started.elapsed() >= 150 * MS);
                drop(hoard);
                listener.accept().await.unwrap();
            });
            setrlimit(Resource::Nofile, before).unwrap();
        });
    });
}

#[test]
fn resets_and_abandoned_operations_leak_no_descriptor() {
    in_child_process(|| {
        backends();
        let before = open_descriptors();
        on_every_context(|ctx| {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let address = listener.local_addr().unwrap();
            let with_context = open_descriptors();
            for _ in 0..200 {
                let accept = started(listener.accept());
                let client = BlockingPeer::connect(address).unwrap();
                ctx.poll();
                drop(accept);
                let (stream, _) = ctx.block_on(listener.accept()).unwrap();
                let served = ctx.spawn(echo(stream));
                reset(client);
                ctx.block_on(served).unwrap().unwrap_err();
            }
            assert_eq!(open_descriptors(), with_context);
            _ = poll_once(&mut TcpStream::connect(&ctx, address));
            ctx.submit(listener.accept(), drop);
            ctx.wait_for(time::sleep(&ctx, MS)).unwrap().unwrap();
        });
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn a_launched_program_inherits_no_descriptor() {
    in_child_process(|| {
        let listing = || Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout;
        let before = listing();
        on_every_context(move |ctx| {
            let listener = TcpListener::bind(&ctx, loopback()).unwrap();
            let _client =
                ctx.block_on(TcpStream::connect(&ctx, listener.local_addr().unwrap())).unwrap();
            let _server = ctx.block_on(listener.accept()).unwrap();
            let _file = ctx.block_on(otus::fs::File::open(&ctx, "/dev/null")).unwrap();
            let _signals = otus::signal::SignalSet::termination(&ctx).unwrap();
            if let Ctx::Local(local) = &ctx {
                assert_eq!(local.host_descriptor().is_ok(), ctx.backend() != Backend::Poll);
            }
            assert_eq!(listing(), before);
        });
    });
}

#[test]
fn writing_to_a_closed_peer_is_an_error_and_not_a_signal() {
    in_child_process(|| {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        on_every_context(|ctx| {
            let (stream, peer) = with_peer(&ctx);
            reset(peer);
            while ctx.block_on(stream.write_all("x")).is_ok() {}
            assert_eq!(
                ctx.block_on(stream.write_all("x")).unwrap_err().kind(),
                ErrorKind::BrokenPipe
            );
            let chain = otus::buf::Chain::from_iter(["a", "b"]);
            assert_eq!(
                ctx.block_on(stream.write_all(chain)).unwrap_err().kind(),
                ErrorKind::BrokenPipe
            );
        });
    });
}

#[test]
fn signals_cut_no_wait_short() {
    extern "C" fn ignore(_: libc::c_int) {}
    in_child_process(|| {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGUSR1, ignore as extern "C" fn(_) as libc::sighandler_t) };
        on_every_context(|ctx| {
            // On musl it is a pointer, which another thread could not borrow.
            // SAFETY: it has no conditions.
            let runner = unsafe { libc::pthread_self() } as usize;
            let (near, far) = tcp_pair(&ctx);
            let (started, done) = (Instant::now(), AtomicBool::new(false));
            ctx.submit(near.write_all(pattern(TOO_MUCH)), |written| _ = written.unwrap());
            let read = submitted(&*ctx, far.read_exact(Vec::new(), TOO_MUCH));
            ctx.submit(time::sleep(&ctx, 50 * MS), move |_| assert!(started.elapsed() >= 50 * MS));
            let ran = thread::scope(|threads| {
                threads.spawn(|| {
                    while !done.load(SeqCst) && started.elapsed() < PATIENCE {
                        // SAFETY: the thread outlives this scope.
                        unsafe { libc::pthread_kill(runner as libc::pthread_t, libc::SIGUSR1) };
                        thread::sleep(MS);
                    }
                });
                (ctx.run(), done.store(true, SeqCst)).0
            });
            assert!(ran >= 3 && read.try_recv().unwrap().unwrap().1 == pattern(TOO_MUCH));
        });
    });
}

/// How often the thread has gone to sleep, if it is asleep now.
fn sleeps(thread: i32) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap();
    let switches = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches"));
    status.contains("State:\tS").then(|| switches.unwrap().to_owned())
}

#[test]
fn an_idle_context_never_wakes() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let (stream, mut peer) = with_peer(&ctx);
        // A duplicate must not keep a closed socket's events coming.
        let (closed, mut closed_peer) = with_peer(&ctx);
        let _duplicate = closed.try_clone_to_std().unwrap();
        drop(closed);
        ctx.spawn(echo(stream));
        ctx.spawn(time::sleep(&ctx, FOREVER));
        let (sender, ids) = std::sync::mpsc::channel();
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| {
                    sender.send(rustix::thread::gettid().as_raw_pid()).map(|()| ctx.run())
                });
            }
            let ids: Vec<_> = ids.iter().take(3).collect();
            round_trip(&mut peer);
            // A context that woke at all would never show two equal samples.
            let mut last = None;
            loop {
                closed_peer.write_all(b"x").unwrap();
                thread::sleep(100 * MS);
                let sample: Option<Vec<_>> = ids.iter().map(|&id| sleeps(id)).collect();
                if sample.is_some() && sample == last {
                    break ctx.stop();
                }
                last = sample;
            }
        });
    });
}

#[test]
fn a_write_completes_while_a_thousand_other_sockets_wait_to_read() {
    in_child_process(|| {
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
        on_every_context_with(Settings { ring_entries: Some(8), ..DEFAULTS }, |ctx| {
            let pairs: Vec<_> = (0..500).map(|_| UnixStream::pair(&ctx).unwrap()).collect();
            let streams = pairs.iter().flat_map(|(near, far)| [near, far]);
            let _reads: Vec<_> = streams.map(|stream| started(stream.recv())).collect();
            ctx.poll();
            let (stream, mut peer) = with_peer(&ctx);
            ctx.block_on(stream.write_all("through")).unwrap();
            assert_eq!(io::Read::read(&mut peer, &mut [0; 8]).unwrap(), 7);
        });
    });
}
