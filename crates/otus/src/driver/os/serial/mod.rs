//! Opening and setting up serial ports.

mod settings;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(crate) use settings::ModemLines;
pub use settings::{CharacterSize, FlowControl, Parity, Settings, StopBits};
pub(crate) use system::*;
