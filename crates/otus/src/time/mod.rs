//! Timers.
//!
//! They never fire early, are not rounded, and cost the same to arm or cancel however many there
//! are. A wait ends only while some thread is inside its context.

mod clock;
mod interval;
mod sleep;
mod timeout;
mod timer;
mod wall_clock;
mod wall_timer;

pub use clock::{advance, now};
pub use interval::{Interval, Tick};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Elapsed, Timeout, timeout};
pub use timer::{Timer, Wait};
pub use wall_clock::WallClock;
pub use wall_timer::{WallTimer, WallWait};
