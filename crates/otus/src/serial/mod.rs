//! Serial ports.
//!
//! ```no_run
//! use otus::IoContext;
//! use otus::serial::{Parity, SerialPort, Settings};
//!
//! let ctx = IoContext::new()?;
//! let port = SerialPort::open(&ctx, "/dev/ttyUSB0", Settings::new(9600).with_parity(Parity::Even))?;
//! ctx.block_on(port.write_all("AT\r"))??;
//! let answer = ctx.block_on(port.recv())??;
//! # std::io::Result::Ok(())
//! ```

mod port;

pub use port::{Control, SerialPort};

#[cfg(target_os = "linux")]
pub use crate::driver::os::serial::Rs485;
pub use crate::driver::os::serial::{CharacterSize, FlowControl, Parity, Settings, StopBits};
