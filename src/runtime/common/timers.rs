//! A machine's timers. Setting or cancelling one is a single hash table probe, since a client does both for every
//! request and almost none expires.

use foldhash::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// The duration of a timer. Up to a quarter is added as jitter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerPolicy {
    /// Always this duration.
    Fixed(Duration),
    /// A retransmission timer: it doubles, up to a second, each time that its own expiry sets it again.
    Backoff(Duration),
}

#[derive(Clone, Copy)]
struct TimerState {
    deadline: Instant,
    consecutive_expiries: u32,
}

pub struct Timers<T> {
    active: HashMap<T, TimerState>,
    /// A lower bound on the deadlines in `active`.
    next_deadline: Option<Instant>,
    expired: Vec<T>,
    /// The timer that is being handled, and its count of consecutive expiries.
    firing: Option<(T, u32)>,
    rng: fastrand::Rng,
}

impl<T: Clone + Eq + Hash> Timers<T> {
    pub fn new() -> Self {
        Self {
            active: HashMap::default(),
            next_deadline: None,
            expired: Vec::new(),
            firing: None,
            rng: fastrand::Rng::new(),
        }
    }

    pub fn set(&mut self, timer: T, policy: TimerPolicy, now: Instant) {
        let consecutive_expiries =
            self.firing.as_ref().filter(|(fired, _)| *fired == timer).map_or(0, |&(_, count)| count);
        let duration = match policy {
            TimerPolicy::Fixed(duration) => duration,
            TimerPolicy::Backoff(initial) => {
                (initial * (1 << consecutive_expiries.min(10))).min(MAX_BACKOFF.max(initial))
            }
        };
        // Jitter keeps the timers that one multicast resets from expiring together.
        let deadline = now + duration + Duration::from_micros(1 + self.rng.u64(..=duration.as_micros() as u64 / 4));
        self.next_deadline = Some(self.next_deadline.map_or(deadline, |next| next.min(deadline)));
        self.active.insert(timer, TimerState { deadline, consecutive_expiries });
    }

    pub fn cancel(&mut self, timer: &T) {
        self.active.remove(timer);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_deadline
    }

    /// Removes an expired timer, which the caller must handle before the next call. Call it until it returns `None`.
    pub fn pop_expired(&mut self, now: Instant) -> Option<T> {
        if self.next_deadline.is_some_and(|next| next <= now) {
            self.next_deadline = self.active.values().map(|state| state.deadline).filter(|&it| it > now).min();
            let expired = self.active.iter().filter(|(_, state)| state.deadline <= now);
            self.expired = expired.map(|(timer, _)| timer.clone()).collect();
        }
        // Handling one timer may have reset or cancelled another.
        let is_still_expired = |timer: &T| self.active.get(timer).is_some_and(|state| state.deadline <= now);
        let timer = std::iter::from_fn(|| self.expired.pop()).find(is_still_expired);
        let removed = timer.as_ref().and_then(|timer| self.active.remove_entry(timer));
        self.firing = removed.map(|(timer, state)| (timer, state.consecutive_expiries.saturating_add(1)));
        timer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_on_consecutive_expiries_and_resets_otherwise() {
        let policy = TimerPolicy::Backoff(Duration::from_millis(100));
        let mut timers = Timers::new();
        let mut now = Instant::now();
        timers.set((), policy, now);
        for min_millis in [100, 200, 400, 800, 1000, 1000] {
            let deadline = timers.next_deadline().unwrap();
            assert!((min_millis..=min_millis * 5 / 4).contains(&(deadline - now).as_millis()));
            now = deadline;
            assert_eq!(timers.pop_expired(now), Some(()));
            timers.set((), policy, now);
            assert_eq!(timers.pop_expired(now), None);
        }
        timers.set((), policy, now);
        assert!(timers.next_deadline().unwrap() - now <= Duration::from_millis(125));
    }
}
