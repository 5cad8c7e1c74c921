//! Notices when a group is polled in other cancel scopes than before.

use std::time::{Duration, Instant};

use crate::base::ambient::{self, Trigger};
use crate::base::token::TokenListener;

/// The scopes of the last poll, from the inside out.
#[derive(Default)]
pub(super) struct KnownScopes(Vec<Known>);

enum Known {
    Deadline(Instant, Option<Duration>),
    /// Only names the token, and is never woken.
    Token(TokenListener),
}

impl KnownScopes {
    /// Notes the scopes around the caller, and returns whether any of them is new.
    pub(super) fn refresh(&mut self) -> bool {
        let (mut depth, mut has_changed) = (0, false);
        ambient::for_each_scope(|trigger| {
            if !self.0.get(depth).is_some_and(|known| known.is(trigger)) {
                self.0.truncate(depth);
                self.0.push(match trigger {
                    Trigger::Deadline(deadline) => {
                        Known::Deadline(deadline.started, deadline.after)
                    }
                    Trigger::Token(token) => Known::Token(token.listen()),
                });
                has_changed = true;
            }
            depth += 1;
        });
        self.0.truncate(depth);
        has_changed
    }
}

impl Known {
    fn is(&self, trigger: Trigger<'_>) -> bool {
        match (self, trigger) {
            (&Self::Deadline(started, after), Trigger::Deadline(deadline)) => {
                (started, after) == (deadline.started, deadline.after)
            }
            (Self::Token(listener), Trigger::Token(token)) => token.is_heard_by(listener),
            _ => false,
        }
    }
}
