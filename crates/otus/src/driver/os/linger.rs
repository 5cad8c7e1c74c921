//! Keeping `SO_LINGER` from making a close block.
//!
//! To ask each socket for the option as it closes would cost a short connection a twentieth of its
//! time. Few programs ever set it, so sockets are asked only once that may have happened.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::Socket;

/// For the whole process, since a connection inherits the option from its listener.
static MAY_BE_IN_USE: AtomicBool = AtomicBool::new(false);

fn blocks(linger: Option<Duration>) -> bool {
    linger.is_some_and(|time| !time.is_zero())
}

/// Called when a user gets hold of a socket, and so can set the option unseen.
pub(super) fn note_exposure() {
    MAY_BE_IN_USE.store(true, Relaxed);
}

pub(super) fn note_adoption(socket: &Socket) {
    if socket.linger().is_ok_and(blocks) {
        note_exposure();
    }
}

pub(super) fn set(socket: &Socket, linger: Option<Duration>) -> io::Result<()> {
    if blocks(linger) {
        note_exposure();
    }
    socket.set_linger(linger)
}

/// Without the option, the system sends what is left in the background.
pub(super) fn clear_before_close(socket: &Socket) {
    if MAY_BE_IN_USE.load(Relaxed) && socket.linger().is_ok_and(blocks) {
        // It fails only if the connection is over, and then a close has nothing to wait for.
        _ = socket.set_linger(None);
    }
}
