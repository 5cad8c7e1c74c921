//! Waiting for an object's descriptor to be released.

use std::io;

use crate::base::named::operation;
use crate::driver::{Ending, Object};

/// The operation of an object's `closed`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Closed(Ending);

impl Closed {
    pub(crate) fn new(object: &Object) -> Self {
        Self(Ending::new(object))
    }
}

operation!(Closed => io::Result<()>, |this, cx| this.0.poll(cx));
