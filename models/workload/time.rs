//! Virtual time.

use std::time::Duration;

/// An instant or a duration of virtual time, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VirtualTime(pub u64);

impl VirtualTime {
    /// The start of a run, or no delay.
    pub const ZERO: Self = Self(0);

    /// Converts milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1000)
    }

    /// Converts to seconds.
    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// A random duration from a thousandth of this one up to all of it, about log-uniformly distributed.
    pub fn sample_fraction(self, rng: &mut fastrand::Rng) -> Self {
        let maximum = self.0 >> rng.u32(..10);
        Self(rng.u64(maximum / 2..=maximum))
    }
}

impl From<Duration> for VirtualTime {
    fn from(duration: Duration) -> Self {
        Self(duration.as_micros() as u64)
    }
}

impl std::ops::Add for VirtualTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}
