//! Signals, which a test sends to a process and which never reach the real system.

use std::io;
use std::sync::Arc;

use super::socket::Socket;
use crate::driver::os::Descriptor;
use crate::sim::kernel::process::Process;

impl Process {
    /// Two sockets by which a signal's handler wakes a context.
    pub(crate) fn doorbell(self: &Arc<Self>) -> io::Result<[Descriptor; 2]> {
        let mut state = self.lock()?;
        let sockets =
            state.connected_pair(self.host).map(|key| Socket::hold(self, key, &mut state));
        Ok(sockets.map(Descriptor::simulating))
    }
}
