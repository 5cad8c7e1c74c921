//! Waiting for an object's descriptor to be released.

use std::io;

use crate::base::named::operation;
use crate::driver::WaitClosed;

/// The operation of an object's `closed`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Closed(pub(crate) WaitClosed);

operation!(Closed => io::Result<()>, |this, cx| this.0.poll(cx));
