//! The core names and signatures, which never change. This file passes by compiling.
#![allow(dead_code, reason = "these functions are only type-checked")]

use std::error::Error;
use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use otus::buf::{BufError, BufResult, Chain, Chunk};
use otus::net::{TcpListener, TcpStream};
use otus::time::{self, Elapsed, Timer};
use otus::{
    AnyExecutor, Backend, CancelToken, Executor, FutureExt, Guarded, Handle, IoContext, Job,
    LocalContext, Operation, Service, Strand, Task, TaskError, ThreadPool, WorkGuard,
};

fn is<T>(_: T) {}
fn is_shared<T: Debug + Send + Sync>() {}
fn is_handle<T: Clone + Debug + Send + Sync + 'static>() {}
fn is_error<E: Error + Send + Sync + Into<io::Error>>() {}
fn gives<T>(_: impl Operation<Output = T> + Debug + Unpin) {}

/// If the type had the trait, both impls would apply and the call would be ambiguous.
macro_rules! lacks {
    ($type:ty, $bound:path) => {{
        trait Either<Which> {
            fn check() {}
        }
        impl<T> Either<()> for T {}
        impl<T: $bound> Either<u8> for T {}
        <$type as Either<_>>::check();
    }};
}

macro_rules! runs {
    ($name:ident, $context:ty) => {
        fn $name(ctx: &$context, backend: Backend, borrowed: &Rc<u8>) {
            is::<io::Result<$context>>(<$context>::new());
            is::<io::Result<$context>>(<$context>::builder().backend(backend).build());
            is::<&Handle>(ctx);
            is::<Handle>(ctx.handle());
            is::<[io::Result<usize>; 4]>([ctx.run(), ctx.run_one(), ctx.poll(), ctx.poll_one()]);
            is::<[io::Result<usize>; 2]>([
                ctx.run_for(Duration::ZERO),
                ctx.run_until(Instant::now()),
            ]);
            is::<io::Result<u8>>(ctx.block_on(async { **borrowed }));
            ctx.restart();
        }
    };
}
runs!(shared_context, IoContext);
runs!(local_context, LocalContext);

fn other_contexts(local: &LocalContext, pool: &ThreadPool) {
    is_shared::<IoContext>();
    lacks!(IoContext, Clone);
    lacks!(LocalContext, Send);
    is_shared::<ThreadPool>();
    is::<Task<Rc<u8>>>(local.spawn_local(async { Rc::new(0) }));
    is::<&Handle>(pool);
    is::<io::Result<&'static Handle>>(otus::system());
    is([Backend::IoUring, Backend::Epoll, Backend::Kqueue, Backend::Poll, Backend::Iocp]);
}

fn handle<S: Service + Default>(handle: &Handle) {
    is_handle::<Handle>();
    handle.stop();
    is::<(bool, WorkGuard, Backend)>((handle.stopped(), handle.work_guard(), handle.backend()));
    is::<io::Result<std::sync::Arc<S>>>(handle.service(|_| Ok(S::default())));
}

/// Two methods make an executor.
#[derive(Clone)]
struct Inline;

impl Executor for Inline {
    fn execute(&self, job: Job) {
        is::<bool>(job.is_continuation());
        job.run();
    }

    fn running_in_this_thread(&self) -> bool {
        true
    }
}

fn executor(executor: impl Executor, task: Task<u8>) {
    is::<Option<WorkGuard>>(executor.track_work());
    executor.post(|| ());
    executor.dispatch(|| ());
    executor.defer(|| ());
    is::<Task<u8>>(executor.spawn(async { 0 }));
    task.cancel();
    executor.submit(task, is::<Result<u8, TaskError>>);
    is_error::<TaskError>();
    is_handle::<AnyExecutor>();
    is::<Strand>(Strand::new(AnyExecutor::new(executor)));
}

fn strand(strand: Strand, task: Task<u8>) {
    type OnlySend = std::cell::Cell<u8>;
    is_handle::<Strand>();
    is_handle::<Guarded<OnlySend>>();
    let guarded: Guarded<OnlySend> = strand.guard(OnlySend::new(0));
    guarded.post(|value: &mut OnlySend| value.set(1));
    is::<Task<u8>>(guarded.call(|value| *value.get_mut()));
    is::<u8>(guarded.with(|value| *value.get_mut()));
    executor(strand, task);
}

fn sockets(io: &Handle, address: SocketAddr, listener: TcpListener, stream: TcpStream) {
    is_handle::<TcpListener>();
    is_handle::<TcpStream>();
    is::<io::Result<TcpListener>>(TcpListener::bind(io, address));
    is::<io::Result<SocketAddr>>(listener.local_addr());
    gives::<io::Result<(TcpStream, SocketAddr)>>(listener.accept());
    gives::<io::Result<TcpStream>>(TcpStream::connect(io, address));
    gives::<io::Result<Option<Chunk>>>(stream.recv());
    gives::<BufResult<usize, Vec<u8>>>(stream.read_some(Vec::new()));
    gives::<BufResult<usize, Vec<u8>>>(stream.read_exact(Vec::new(), 1));
    macro_rules! writes {
        ($($buffer:ty),*) => {$(
            gives::<Result<(usize, $buffer), BufError<$buffer>>>(stream.write_some(<$buffer>::default()));
            gives::<BufResult<usize, $buffer>>(stream.write_all(<$buffer>::default()));
        )*};
    }
    writes!(Vec<u8>, Bytes, &'static [u8], String, Chunk, Chain);
    listener.cancel();
    listener.close();
    gives::<io::Result<()>>(listener.closed());
    stream.cancel();
    stream.close();
    gives::<io::Result<()>>(stream.closed());
    gives::<io::Result<(std::net::TcpStream, Vec<u8>)>>(stream.into_std());
}

fn buffer_error<B: Send + Sync>(error: BufError<B>) {
    is_error::<BufError<B>>();
    is::<(io::ErrorKind, usize, B)>((error.kind(), error.transferred(), error.into_buffer()));
}

async fn timers_and_scopes(io: &Handle, after: Duration, token: &CancelToken) {
    is_handle::<Timer>();
    is_handle::<CancelToken>();
    is_error::<Elapsed>();
    gives::<io::Result<()>>(time::sleep(io, after));
    is::<Result<u8, Elapsed>>(time::timeout(io, after, async { 0 }).await);
    let timer = Timer::after(io, after);
    is::<usize>(timer.cancel());
    gives::<io::Result<()>>(timer.wait().cancel_after(after).with_cancel(token).shield());
    is::<io::Result<u8>>(
        async { io::Result::Ok(0) }.cancel_after(after).with_cancel(token).shield().await,
    );
    is::<fn(&io::Error) -> bool>(otus::is_cancelled);
}

/// A crate that compares `i32` with a type of its own would make this ambiguous.
fn integers_are_inferred(numbers: &[i32]) -> bool {
    numbers[0] == "1".parse().unwrap()
}
