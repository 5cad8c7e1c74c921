//! Opening and setting up serial ports.

#[cfg(target_os = "linux")]
mod rs485;
mod settings;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

#[cfg(target_os = "linux")]
pub use rs485::Rs485;
#[cfg(target_os = "linux")]
pub(crate) use rs485::{BoardFlags, rs485, set_rs485};
pub(crate) use settings::ModemLines;
pub use settings::{CharacterSize, FlowControl, Parity, Settings, StopBits};
pub(crate) use system::*;
