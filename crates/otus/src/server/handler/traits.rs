//! The hooks.

use std::io;

use super::{Completion, Link};

/// Serves one connection: its hooks start operations on a [`Link`], and are given the results.
///
/// The hooks never overlap, however many threads run the context. Each read and write completes
/// once, and the connection ends when no operation, timer or subscription is left. Then comes
/// [`on_close`](Self::on_close), and the handler is dropped.
///
/// An error from a hook, or a disconnect by the acceptor, cancels whatever is outstanding; those
/// completions still arrive. After a panic, the handler is dropped with no further hook.
///
/// ```
/// use otus::server::{Completion, Link, ServiceHandler};
/// use std::io;
///
/// struct Echo;
///
/// impl ServiceHandler for Echo {
///     type Token = ();
///
///     fn on_open(&mut self, link: &mut Link<()>) -> io::Result<()> {
///         link.read_some(Vec::new(), 4096, ());
///         Ok(())
///     }
///
///     fn on_read(&mut self, link: &mut Link<()>, read: Completion<()>) -> io::Result<()> {
///         let (bytes, ()) = read.into_result()?;
///         if !bytes.is_empty() {
///             link.write_all(bytes, ());
///         }
///         Ok(())
///     }
///
///     fn on_write(&mut self, link: &mut Link<()>, write: Completion<()>) -> io::Result<()> {
///         let (mut buffer, ()) = write.into_result()?;
///         buffer.clear();
///         link.read_some(buffer, 4096, ());
///         Ok(())
///     }
/// }
/// ```
///
/// # The link and the hooks
///
/// | You call, on the link | Otus then calls | In ACE |
/// |---|---|---|
/// | Nothing: the connection is new | `on_open` | `open` |
/// | `read_some(buffer, n, token)`, `read_exact(buffer, n, token)` | `on_read` | `handle_read_stream` |
/// | `write_all(buffer, token)`, `write_chain(chain, token)` | `on_write` | `handle_write_stream` |
/// | `set_timer(delay, token)`, `cancel_timer(id)` | `on_timer` | `handle_time_out` |
/// | `subscribe(receiver)` | `on_event` | `post_completion` |
/// | `cancel(&token)` | `on_read` or `on_write` | `cancel`, for one operation |
/// | `stream::<TcpStream>()`, for the socket | Nothing | `handle` |
/// | Nothing: the server is shutting down | `on_drain`, which closes by default | |
/// | `close()` | `on_close` | The destructor |
///
/// If the answers to earlier events or reads pile up, because the peer is not reading, the link holds
/// further ones back: events at 256 KiB, and reads at 4 MiB.
///
/// # How it ends
///
/// | The connection ends when | Outstanding reads | Outstanding writes | `on_close` gets |
/// |---|---|---|---|
/// | No operation, timer or subscription is left | | | `None` |
/// | A hook calls `close` | Are cancelled | Are finished | `None` |
/// | A hook returns an error, or the acceptor disconnects | Are cancelled | Are cancelled | The first error |
/// | A hook panics | Are dropped | Are dropped | No call |
///
/// A cancelled operation still reaches its hook, with its buffer and count. Timers, events, and
/// anything started once the connection is closing, are dropped. The handler is dropped once, after its
/// last hook.
#[allow(unused_variables, reason = "the defaults keep the names that the docs show")]
pub trait ServiceHandler: Send + 'static {
    /// Given with each operation, and handed back with its result.
    type Token: Send + 'static;

    /// The connection is made.
    fn on_open(&mut self, link: &mut Link<Self::Token>) -> io::Result<()>;

    /// A read has ended. By default its error, if any, ends the connection.
    fn on_read(
        &mut self,
        link: &mut Link<Self::Token>,
        read: Completion<Self::Token>,
    ) -> io::Result<()> {
        read.into_result().map(drop)
    }

    /// A write has ended. By default its error, if any, ends the connection.
    fn on_write(
        &mut self,
        link: &mut Link<Self::Token>,
        write: Completion<Self::Token>,
    ) -> io::Result<()> {
        write.into_result().map(drop)
    }

    /// A timer has fired.
    fn on_timer(&mut self, link: &mut Link<Self::Token>, token: Self::Token) -> io::Result<()> {
        Ok(())
    }

    /// Other code has sent `event` to a channel that the link [subscribes](Link::subscribe) to.
    fn on_event(&mut self, link: &mut Link<Self::Token>, event: Self::Token) -> io::Result<()> {
        Ok(())
    }

    /// The acceptor has begun to shut down. By default this [closes](Link::close) the link.
    fn on_drain(&mut self, link: &mut Link<Self::Token>) -> io::Result<()> {
        link.close();
        Ok(())
    }

    /// The last hook, with the first error if one ended the connection.
    fn on_close(&mut self, error: Option<&io::Error>) {}
}
