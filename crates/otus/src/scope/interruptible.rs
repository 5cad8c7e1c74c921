//! The outputs that can carry a scope's error.

use std::io;
use std::pin::Pin;

use crate::base::error::Abort;
use crate::buf::BufError;
use crate::scheduler::task::TaskError;

/// A future that a [cancel scope](super::FutureExt) can end whatever it is waiting for, because its
/// output can carry the scope's error. This trait is implemented for you, by these outputs:
///
/// | Output | If the scope has to drop the future |
/// |---|---|
/// | `Result<T, E>`, where `E` is a [`ScopeError`] | `Err` |
/// | `Option<Result<T, E>>`, as from a stream's `next` | `Some(Err)` |
/// | That of a [`race`](crate::group::race) whose first member gives one of those, or whose second does after a `()` | That member wins with the error |
/// | That of another [group](crate::group) of interruptible members | Each unfinished member has the error |
/// | That of [`TaskGroup::join`](crate::group::TaskGroup::join) | It is not dropped: it cancels its tasks |
///
/// For any other future, use [`time::timeout`](crate::time::timeout).
///
/// ```compile_fail,E0277
/// use otus::FutureExt;
/// std::future::pending::<u32>().cancel_after(std::time::Duration::ZERO);
/// ```
#[diagnostic::on_unimplemented(
    message = "this future's output cannot carry the error of a deadline or a cancel: use `otus::time::timeout`",
    label = "a cancel scope needs a future that gives a `Result` whose error is `From<io::Error>`",
    note = "`otus::time::timeout(&io, duration, future)` takes any future",
    note = "for a token, wrap the future first: `future.cancellable().with_cancel(&token)`"
)]
pub trait Interruptible: Future {
    /// The output of a future that is about to be dropped.
    #[doc(hidden)]
    fn interrupt(self: Pin<&mut Self>, cause: Cause) -> Self::Output;
}

#[diagnostic::do_not_recommend]
impl<F: Future<Output: Outcome<F, InScope>>> Interruptible for F {
    fn interrupt(self: Pin<&mut Self>, cause: Cause) -> Self::Output {
        Outcome::interrupted(self, cause)
    }
}

/// An error type that can say that a scope has fired. That is every type that is `From<io::Error>`,
/// and the errors of Otus's own operations.
///
/// ```
/// use otus::{FutureExt, IoContext, scope::ScopeError};
/// use std::{future, io, time::Duration};
///
/// #[derive(Debug, PartialEq)]
/// struct GaveUp;
///
/// impl ScopeError for GaveUp {
///     fn from_scope(_: io::Error) -> Self {
///         GaveUp
///     }
/// }
///
/// let wait = future::pending::<Result<(), GaveUp>>().cancel_after(Duration::from_millis(1));
/// assert_eq!(IoContext::new()?.block_on(wait)?, Err(GaveUp));
/// # io::Result::Ok(())
/// ```
pub trait ScopeError {
    /// The error of a future that a scope has dropped. `error` is what an operation would have got.
    fn from_scope(error: io::Error) -> Self;
}

impl<E: From<io::Error>> ScopeError for E {
    fn from_scope(error: io::Error) -> Self {
        error.into()
    }
}

impl<B> ScopeError for BufError<B> {
    fn from_scope(error: io::Error) -> Self {
        Self::without_buffer(error)
    }
}

impl ScopeError for TaskError {
    fn from_scope(error: io::Error) -> Self {
        Self::interrupted(error)
    }
}

/// An output that can be made for the unfinished future `F`. `Role` tells who asks for it.
pub trait Outcome<F, Role> {
    fn interrupted(future: Pin<&mut F>, cause: Cause) -> Self;
}

/// The role of a future in a scope of the program's own.
#[derive(Debug)]
pub enum InScope {}

/// Why a scope has fired.
#[derive(Clone, Copy, Debug)]
pub struct Cause(pub(crate) Abort);

/// An output that can be made of the error alone.
pub trait Carrier {
    fn carrying(cause: Cause) -> Self;
}

impl<F, Role, O: Carrier> Outcome<F, Role> for O {
    fn interrupted(_: Pin<&mut F>, cause: Cause) -> Self {
        Self::carrying(cause)
    }
}

impl<T, E: ScopeError> Carrier for Result<T, E> {
    fn carrying(cause: Cause) -> Self {
        Err(E::from_scope(cause.0.into()))
    }
}

impl<T, E: ScopeError> Carrier for Option<Result<T, E>> {
    fn carrying(cause: Cause) -> Self {
        Some(Result::carrying(cause))
    }
}
