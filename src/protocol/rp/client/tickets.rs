//! The ticket that a client's next write carries, and the keys for which it may be too old.

use crate::machine::{Effect, Effects};
use crate::rp::{Clock, Rp, Timer};
use crate::types::{Key, Range, RangeSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tickets {
    highest: Clock,
    /// The keys whose buckets have not reported their clocks recently.
    stale: RangeSet,
    expiring: bool,
}

impl Tickets {
    pub fn none() -> Self {
        Self { stale: RangeSet::of(&Range::ALL), ..Self::fresh(Clock::default()) }
    }

    pub fn fresh(highest: Clock) -> Self {
        Self { highest, stale: RangeSet::default(), expiring: false }
    }

    pub fn clock(&self) -> Clock {
        self.highest
    }

    pub fn is_stale_for(&self, key: &Key) -> bool {
        !self.stale.is_empty() && self.stale.contains(key)
    }

    pub fn record_clock(&mut self, clock: Clock, bucket: Option<&Range>, effects: &mut Effects<Rp>) {
        self.highest = self.highest.max(clock);
        if bucket.is_some_and(|bucket| !self.stale.remove(bucket).is_empty()) && !self.expiring {
            self.expiring = true;
            effects.push(Effect::SetTimer(Timer::Ticket));
        }
    }

    pub fn expire(&mut self) {
        *self = Self { highest: self.highest, ..Self::none() };
    }
}
