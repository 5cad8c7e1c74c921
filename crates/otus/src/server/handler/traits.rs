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
