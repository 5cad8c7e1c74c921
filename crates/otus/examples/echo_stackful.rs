//! An echo server on stackful coroutines.
fn main() {}
