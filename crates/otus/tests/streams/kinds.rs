//! Every kind of stream, as an end to read and an end to write.

use std::collections::VecDeque;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use otus::buf::{BufResult, Chunk, Contents, WriteBuf};
use otus::io::{ReadStream, WriteStream};

/// A stream of a user's, which only supplies chunks. Each write is one, and comes back as input.
#[derive(Clone, Default)]
pub(crate) struct Wire(Arc<Mutex<WireState>>);

#[derive(Default)]
struct WireState {
    chunks: VecDeque<Chunk>,
    has_ended: bool,
    readers: Vec<Waker>,
}

impl Wire {
    fn change(&self, change: impl FnOnce(&mut WireState)) {
        let mut state = self.0.lock().unwrap();
        change(&mut state);
        // Under the lock, as a user's stream may.
        state.readers.drain(..).for_each(Waker::wake);
    }

    /// How many writes have not been read.
    pub(crate) fn writes(&self) -> usize {
        self.0.lock().unwrap().chunks.len()
    }
}

pub(crate) struct NextChunk(Wire);

impl Future for NextChunk {
    type Output = io::Result<Option<Chunk>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.0.0.lock().unwrap();
        if state.chunks.is_empty() && !state.has_ended {
            state.readers.push(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(state.chunks.pop_front()))
    }
}

impl ReadStream for Wire {
    type Recv = NextChunk;

    fn recv(&self) -> NextChunk {
        NextChunk(self.clone())
    }

    fn unread(&self, chunk: Chunk) {
        self.change(|state| state.chunks.push_front(chunk));
    }
}

impl WriteStream for Wire {
    type WriteAll<B: Contents> = Ready<BufResult<usize, B>>;
    type Shutdown = Ready<io::Result<()>>;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        let bytes = buffer.pieces().collect::<Vec<_>>().concat();
        let count = bytes.len();
        self.change(|state| state.chunks.extend((count > 0).then(|| bytes.into())));
        ready(Ok((count, buffer)))
    }

    fn shutdown(&self) -> Self::Shutdown {
        self.change(|state| state.has_ended = true);
        ready(Ok(()))
    }
}

#[cfg(feature = "_tls")]
pub(crate) fn tls_pair(ctx: &crate::support::Ctx) -> (impl ReadStream, impl WriteStream) {
    use otus::tls::TlsStream;

    let (authority, (near, far)) =
        (crate::authority::Authority::new("ca"), crate::support::tcp_pair(ctx));
    let (client, server) = ctx.block_on(futures_util::future::join(
        TlsStream::connect(ctx, &authority.client().build().unwrap(), "db.test", near),
        TlsStream::accept(ctx, &authority.server("db.test").build().unwrap(), far),
    ));
    (client.unwrap(), server.unwrap())
}

/// Runs `$check(&ctx, reading, writing)` on every context with a new pair of each of Otus's kinds of
/// stream whose reader can wait for its writer.
macro_rules! on_every_live_stream {
    ($check:expr) => {
        on_every_context(|ctx| {
            let (near, far) = tcp_pair(&ctx);
            $check(&ctx, near, far);
            let wire = $crate::kinds::Wire::default();
            $check(
                &ctx,
                otus::io::Adapter::new(&ctx, wire.clone()),
                otus::io::Adapter::new(&ctx, wire),
            );
            #[cfg(feature = "_tls")]
            {
                let (client, server) = $crate::kinds::tls_pair(&ctx);
                $check(&ctx, client, server);
            }
            if !is_simulated() {
                let (reading, writing) = otus::pipe::pair(&ctx).unwrap();
                $check(&ctx, reading, writing);
                #[cfg(unix)]
                {
                    let (near, far) = otus::net::UnixStream::pair(&ctx).unwrap();
                    $check(&ctx, near, far);
                }
            }
        })
    };
}
pub(crate) use on_every_live_stream;

/// Runs `$check(&ctx, stream)` for each kind of stream, a file and a user's own included. The stream
/// gives `$input` and then ends. That is written 1, 10 and all bytes at a time.
macro_rules! on_every_stream_with {
    ($input:expr, $check:expr) => {{
        fn fed<R: ReadStream>(ctx: &Ctx, reading: R, writing: impl WriteStream, size: usize) -> R {
            let io = ctx.handle();
            otus::Executor::spawn(&ctx.handle(), async move {
                for piece in $input.chunks(size) {
                    writing.write_all(piece.to_vec()).await?;
                    // A turn of the loop, so that the reader gets this piece alone.
                    otus::time::sleep(&io, std::time::Duration::from_nanos(1)).await?;
                }
                writing.shutdown().await
            });
            reading
        }
        fn live(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream, size: usize) {
            ctx.block_on($check(fed(ctx, reading, writing, size)));
        }
        $crate::kinds::on_every_live_stream!(|ctx, reading, writing| live(
            ctx, reading, writing, 1
        ));
        $crate::kinds::on_every_live_stream!(|ctx, reading, writing| live(
            ctx, reading, writing, 10
        ));
        $crate::kinds::on_every_live_stream!(|ctx, reading, writing| live(
            ctx,
            reading,
            writing,
            usize::MAX
        ));
        on_every_context(|ctx| {
            let folder = tempfile::tempdir().unwrap();
            let path = if is_simulated() { "input".into() } else { folder.path().join("input") };
            ctx.block_on(otus::fs::write(&ctx, &path, $input.to_vec())).unwrap();
            for size in [1, 10, usize::MAX] {
                let wire = $crate::kinds::Wire::default();
                live(&ctx, wire.clone(), wire, size);
                let file = ctx.block_on(otus::fs::File::open(&ctx, &path)).unwrap();
                // A file gives all at once, so its pieces are made by putting them back.
                let (_, bytes) = ctx.block_on(file.read_exact(Vec::new(), $input.len())).unwrap();
                for piece in bytes.chunks(size).rev() {
                    file.unread(piece.to_vec().into());
                }
                ctx.block_on($check(file));
            }
        });
    }};
}
pub(crate) use on_every_stream_with;
