//! Capturing signals and console events, which is done for the whole process.

#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(unix, path = "unix.rs")]
pub(crate) mod capture;
mod flags;
mod mailbox;
mod number;

pub use flags::Flags;
pub(crate) use mailbox::Listed;
pub use number::Signal;
