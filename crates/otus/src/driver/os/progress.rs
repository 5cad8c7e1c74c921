//! Whether a reader is still taking bytes, which only the system knows while a write is waiting.
//!
//! A waiting writer is woken once a third of the send buffer is free. That can be over a megabyte,
//! so the end of a write says little about a slow reader.
#![allow(unsafe_code)]

use std::time::Duration;

use super::{Descriptor, Kind};

impl Descriptor {
    /// How much the system still holds for the reader. For TCP that is all that is unacknowledged.
    pub(in crate::driver) fn bytes_unsent(&self, kind: Kind) -> Option<usize> {
        if_simulated!(self, socket => socket.bytes_unsent().ok());
        cfg_select! {
            target_os = "linux" => {
                use std::os::fd::AsRawFd;

                let mut count: libc::c_int = 0;
                // SAFETY: the request writes one integer.
                let status = unsafe { libc::ioctl(self.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
                if status == 0 {
                    return count.try_into().ok();
                }
                // Both ends of a pipe count the same bytes.
                matches!(kind, Kind::Pipe | Kind::Shared).then(|| self.bytes_waiting())
            }
            _ => None.filter(|_| kind.is_connection()),
        }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn since_last_delivery(&self) -> Option<Duration> {
        if_simulated!(self, _ => None);
        // SAFETY: the structure holds only integers.
        let info: libc::tcp_info = unsafe { self.option((libc::SOL_TCP, libc::TCP_INFO)) }.ok()?;
        // A vanished peer is sent data and acknowledges none. A stalled one acknowledges the probes
        // of its window, and is sent no data.
        Some(Duration::from_millis(info.tcpi_last_data_sent.max(info.tcpi_last_ack_recv).into()))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn since_last_delivery(&self) -> Option<Duration> {
        None
    }
}
