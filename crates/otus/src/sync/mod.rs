//! Channels, events and semaphores.
