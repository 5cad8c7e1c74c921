//! The pool for calls that can only block.
