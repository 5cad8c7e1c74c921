//! Frames over a stream: the two directions of a connection, as both ends use them.

mod inbound;
mod outbound;

pub(crate) use inbound::{Inbound, InboundError};
pub(crate) use outbound::Outbound;

use std::time::Duration;

pub(crate) const DEFAULT_FRAME_TIMEOUT: Duration = Duration::from_secs(60);

/// Frames that one poll of a connection takes before it lets other tasks run.
pub(crate) const FRAMES_PER_TURN: usize = 512;

/// How long a connection that has failed or been abandoned waits for its peer.
pub(crate) const LINGER: Duration = Duration::from_secs(1);
