//! Trying a shortcut less often while it keeps failing.

use std::cell::Cell;

const LONGEST_REST: u16 = 255;

/// One thread's record of how its tries have gone. Each failure doubles the number of turns that the next
/// one has it sit out, and each success halves that.
#[derive(Default)]
pub(crate) struct Backoff {
    next_rest: Cell<u16>,
    rest: Cell<u16>,
}

impl Backoff {
    /// Counts a turn, and returns whether to try on this one.
    pub(crate) fn is_due(&self) -> bool {
        self.rest.replace(self.rest.get().saturating_sub(1)) == 0
    }

    pub(crate) fn record(&self, has_succeeded: bool) {
        let rest = self.next_rest.get();
        self.rest.set(if has_succeeded { 0 } else { rest });
        self.next_rest.set(if has_succeeded { rest / 2 } else { (rest * 2 + 1).min(LONGEST_REST) });
    }
}
