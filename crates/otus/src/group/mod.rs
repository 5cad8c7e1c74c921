//! Waiting for several futures.
