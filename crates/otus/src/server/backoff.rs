//! Pauses that grow while failures go on.

use std::time::Duration;

#[derive(Debug)]
pub(super) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub(super) fn new(first: Duration, longest: Duration) -> Self {
        // Nothing doubled is nothing, and a loop would spin on it.
        let first = first.max(Duration::from_millis(1));
        Self { first, longest: longest.max(first), next: first }
    }

    pub(super) fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.saturating_mul(2).min(self.longest);
        pause
    }

    pub(super) fn longest(&self) -> Duration {
        self.longest
    }

    pub(super) fn reset(&mut self) {
        self.next = self.first;
    }
}
