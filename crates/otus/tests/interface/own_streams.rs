//! Code that is generic over streams, and streams that a user writes.

use std::future::{Ready, ready};
use std::io;
use std::sync::{Arc, Mutex};

use bytes::{Bytes, BytesMut};
use otus::buf::{BufResult, Chain, Chunk, Contents, WriteBuf};
use otus::io::{WriteStream, shutdown_and_wait};
use otus::{Executor, FutureExt, Handle, Task};

use crate::support::*;

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<u8>>>);

impl WriteStream for Recorder {
    type WriteAll<B: Contents> = Ready<BufResult<usize, B>>;
    type Shutdown = Ready<io::Result<()>>;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        self.0.lock().unwrap().extend(buffer.pieces().flatten());
        let count = buffer.pieces().map(<[u8]>::len).sum();
        ready(Ok((count, buffer)))
    }

    fn shutdown(&self) -> Self::Shutdown {
        ready(Err(otus::cancelled_error()))
    }
}

fn spawn_alphabet(io: &Handle, stream: impl WriteStream) -> Task<io::Result<()>> {
    io.spawn(async move {
        stream.write_all(b"a").await?;
        stream.write_all("b").cancel_after(FOREVER).await?;
        stream.write_all(&b"c"[..]).await?;
        stream.write_all(b"d".to_vec()).await?;
        stream.write_all(String::from("e")).await?;
        stream.write_all(Bytes::from("f")).await?;
        stream.write_all(BytesMut::from("g")).await?;
        stream.write_all(Chunk::from(b"h".to_vec())).await?;
        stream.write_all(Chain::from_iter(["i", "j"])).await?;
        stream.shutdown().await
    })
}

#[test]
fn a_task_can_write_every_kind_of_buffer_to_a_generic_stream() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        ctx.block_on(spawn_alphabet(&ctx, stream)).unwrap().unwrap();
        assert_eq!(read_to_end(peer).unwrap(), b"abcdefghij");
    });
}

#[test]
fn a_stream_of_the_users_can_read_every_kind_of_buffer_and_report_a_cancel() {
    on_every_context(|ctx| {
        let recorder = Recorder::default();
        let error = ctx.block_on(spawn_alphabet(&ctx, recorder.clone())).unwrap().unwrap_err();
        assert!(otus::is_cancelled(&error));
        assert_eq!(*recorder.0.lock().unwrap(), b"abcdefghij");
    });
}

#[test]
fn shutdown_and_wait_ends_only_when_the_peer_does() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.block_on(far.write_all("unwanted")).unwrap();
        let ending = ctx.spawn(async move { shutdown_and_wait(&near).await });
        assert!(ctx.block_on(far.recv()).unwrap().is_none());
        ctx.poll();
        assert!(!ending.is_finished());
        ctx.block_on(far.shutdown()).unwrap();
        ctx.block_on(ending).unwrap().unwrap();
    });
}
