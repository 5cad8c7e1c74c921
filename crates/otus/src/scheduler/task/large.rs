//! Keeps large futures off the stack.
//!
//! Without optimisation, each call that takes a future by value makes a copy of it. So a public
//! call boxes a large one at once, and the calls beneath it pass a pointer.

/// Whether a future is worth an allocation of its own.
pub(crate) const fn is_large<F>() -> bool {
    size_of::<F>() > if cfg!(debug_assertions) { 2048 } else { 16 * 1024 }
}

/// Evaluates `$body`, in which `$future` has been boxed if its type `$type` is large.
macro_rules! box_if_large {
    ($future:ident: $type:ty => $body:expr) => {
        // A constant, so that the other branch takes no room in the stack frame.
        if const { $crate::scheduler::task::is_large::<$type>() } {
            let $future = Box::pin($future);
            $body
        } else {
            $body
        }
    };
}
pub(crate) use box_if_large;
