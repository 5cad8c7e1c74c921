//! The generator behind every choice. It is SplitMix64, written out here because a seed must give
//! the same run on every platform and with every version of the dependencies.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) struct Random(pub(crate) u64);

/// Spreads each bit of `value` over the whole result.
fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// At most 146 years, so that adding a few such times cannot overflow.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().min(1 << 62) as u64
}

impl Random {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    /// A number less than `end`, or zero if that is zero.
    pub(crate) fn below(&mut self, end: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(end)) >> 64) as u64
    }

    pub(crate) fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && ((self.next() >> 11) as f64) < probability * (1_u64 << 53) as f64
    }

    /// In nanoseconds.
    pub(crate) fn time_within(&mut self, range: &RangeInclusive<Duration>) -> u64 {
        let (least, most) = (nanos(*range.start()), nanos(*range.end()));
        least + self.below(most - least + 1)
    }
}
