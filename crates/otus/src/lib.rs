//! A proactor I/O library.
