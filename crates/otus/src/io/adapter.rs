//! A layer on top of any stream, and the layer that changes nothing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;

use super::feeder::Chunks;
use super::stream::{object_methods, read_methods, write_methods};
use super::traits::{Native, ReadStream, Receiving, Stream, WriteStream};
use crate::base::lock::Lock;
use crate::buf::Chain;
use crate::driver::layer::{Encoder, Inlet, Layer, Outlet, Pieces};
use crate::driver::stream::Intake;
use crate::executor::Handle;

/// A stream of your own, with all that Otus's streams have: a write queue, one order for all reads,
/// `cancel` and `close`, and the delivery of accepted bytes after a drop.
///
/// Your stream then only has to supply chunks and to take writes. The adapter makes one call at a time
/// in each direction, never cancels one, and never calls `unread`.
///
/// ```
/// use otus::io::{Adapter, Stream};
///
/// async fn count(io: &otus::Handle, radio: impl Stream) -> std::io::Result<()> {
///     let radio = Adapter::new(io, radio);
///     for number in 0..1000_u32 {
///         // These reach the radio in one write.
///         radio.queue_slice(&number.to_be_bytes()).await?;
///     }
///     radio.flush().await
/// }
/// ```
#[derive(Clone)]
pub struct Adapter<S> {
    object: Layer,
    stream: S,
}

impl<S: Stream> Adapter<S> {
    /// Wraps `stream`. The context of `handle` sends what is queued.
    pub fn new(handle: &Handle, stream: S) -> Self {
        let inlet = Receiving::new(stream.clone());
        Self {
            object: layer_on(handle, stream.clone(), inlet, Arc::new(Unchanged::default())),
            stream,
        }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }
}

read_methods!(Adapter<S>, S: Stream);
write_methods!(Adapter<S>, S: Stream);
object_methods!(Adapter<S>, S: Stream);

impl<S: fmt::Debug> fmt::Debug for Adapter<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").field("stream", &self.stream).finish_non_exhaustive()
    }
}

/// A layer that writes what `encoder` makes to `stream`.
pub(crate) fn layer_on(
    handle: &Handle,
    stream: impl WriteStream,
    inlet: impl Inlet + 'static,
    encoder: Arc<dyn Encoder>,
) -> Layer {
    let beneath = stream.native_output().map(|Native(it)| Box::new(it.to_owner()) as _);
    Layer::new(&handle.core, inlet, encoder, Writing { flight: None, stream }, beneath)
}

impl<S: ReadStream> Inlet for Receiving<S> {
    fn poll_supply(&mut self, intake: &Arc<Intake>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match ready!(self.poll_next(cx))? {
            Some(chunk) => intake.supply_foreign(chunk.into_shared()),
            // It may go on after an end, as a terminal does, so each read asks it again.
            None => intake.supply([], Some(false)),
        }
        Poll::Ready(Ok(()))
    }

    fn stop(&mut self) {
        Chunks::stop(self);
    }
}

/// A stream, with the operation that is under way on it.
struct Writing<S: WriteStream> {
    flight: Option<Flight<S>>,
    stream: S,
}

enum Flight<S: WriteStream> {
    Piece(S::WriteAll<Bytes>),
    Pieces(S::WriteAll<Chain>),
    Shutdown(S::Shutdown),
}

impl<S: WriteStream> Outlet for Writing<S> {
    fn start_write(&mut self, mut pieces: Pieces) {
        self.flight = match pieces.len() {
            0 => None,
            1 => Some(Flight::Piece(self.stream.write_all(pieces.remove(0)))),
            _ => Some(Flight::Pieces(self.stream.write_all(Chain::from_iter(pieces)))),
        };
    }

    fn start_shutdown(&mut self) {
        self.flight = Some(Flight::Shutdown(self.stream.shutdown()));
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = match &mut self.flight {
            None => Ok(()),
            Some(Flight::Piece(it)) => ready!(Pin::new(it).poll(cx)).map(drop).map_err(Into::into),
            Some(Flight::Pieces(it)) => ready!(Pin::new(it).poll(cx)).map(drop).map_err(Into::into),
            Some(Flight::Shutdown(it)) => ready!(Pin::new(it).poll(cx)),
        };
        self.flight = None;
        Poll::Ready(result)
    }

    fn stop(&mut self) {
        self.flight = None;
    }

    fn reset(&self) {
        self.stream.reset();
    }
}

/// The encoder that only joins messages.
#[derive(Default)]
pub(crate) struct Unchanged(Lock<Vec<u8>>);

impl Encoder for Unchanged {
    fn encode(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        io::Write::write_vectored(&mut *self.0.lock(), slices)
    }

    fn marks_end(&self) -> bool {
        false
    }

    fn has_output(&self) -> bool {
        !self.0.lock().is_empty()
    }

    fn take_output(&self) -> Pieces {
        Pieces::from_iter([mem::take(&mut *self.0.lock()).into()])
    }
}
