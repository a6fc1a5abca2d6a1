//! Chooses the increment of the depth bound for each iteration.

use super::worker::Counts;

const FIRST_INCREMENT: u16 = 4;
/// Up to this increment, no state is expanded twice.
const MIN_INCREMENT: u16 = 2;
const MAX_INCREMENT: u16 = 256;
/// An increment is large enough once this many steps are taken for each root, which takes a few steps to rebuild.
const STEPS_PER_ROOT: u64 = 64;
/// A state without heap memory is cheap to rebuild, and a repeated step is not.
const STEPS_PER_INLINE_ROOT: u64 = 24;
/// The increment is halved once an iteration repeats more than one in this many steps.
const STEPS_PER_REPEAT: u64 = 16;
/// The expected growth of the levels in one iteration is at most this factor. So at a time or memory limit, the search
/// is exhaustive to nearly the depth that a breadth-first search would have reached.
const MAX_EXPECTED_GROWTH: f64 = 16.0;

pub struct Schedule {
    steps_per_root: u64,
    increment: u16,
    max_increment: u16,
    has_unequal_paths: bool,
    /// The factor by which the logarithm of the levels' growth falls with each level.
    growth_decay: f64,
}

impl Schedule {
    pub fn new<State>() -> Self {
        Self {
            steps_per_root: if std::mem::needs_drop::<State>() { STEPS_PER_ROOT } else { STEPS_PER_INLINE_ROOT },
            increment: FIRST_INCREMENT,
            max_increment: MAX_INCREMENT,
            has_unequal_paths: false,
            growth_decay: 1.0,
        }
    }

    /// `growth_factor` is the size of the roots' level over that of the level before.
    pub fn get_increment(&self, growth_factor: f64) -> usize {
        let mut log_growth = growth_factor.max(1.0).ln();
        let mut total_log_growth = 0.0;
        let levels = (0..self.increment).take_while(|_| {
            log_growth *= self.growth_decay;
            total_log_growth += log_growth;
            total_log_growth <= MAX_EXPECTED_GROWTH.ln()
        });
        levels.count().max(MIN_INCREMENT.into())
    }

    /// Records an iteration that has expanded `expanded_count` states, and whose last level is at `depth`.
    pub fn record_iteration(&mut self, counts: &Counts, expanded_count: usize, depth: u16) {
        let increment = counts.level_lens.len() as u16 - 1;
        self.has_unequal_paths |= counts.has_unequal_paths;
        if counts.repeated_steps * STEPS_PER_REPEAT > counts.transitions {
            self.max_increment = increment / 2;
        }
        self.growth_decay = 1.0;
        if let [_, .., first, second, third] = counts.level_lens[..]
            && !self.has_unequal_paths
        {
            // No state is likely to be expanded twice, so only the growth limits the increment.
            let [earlier, later] = [(first, second), (second, third)].map(|(from, to)| (to as f64 / from as f64).ln());
            self.growth_decay = if 0.0 < later && later < earlier { later / earlier } else { 1.0 };
            self.increment = depth.saturating_mul(2).min(MAX_INCREMENT);
        } else {
            let useful_increment = self.steps_per_root * expanded_count as u64 / counts.transitions;
            self.increment = self.max_increment.min(useful_increment.min(4 * u64::from(increment)) as u16);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_next_increment(level_lens: [isize; 4], repeated_steps: u64) -> usize {
        let mut schedule = Schedule::new::<Vec<u8>>();
        let has_unequal_paths = repeated_steps > 0;
        let counts =
            Counts { level_lens: level_lens.into(), transitions: 8000, outside: 0, repeated_steps, has_unequal_paths };
        schedule.record_iteration(&counts, 1000, 20);
        schedule.get_increment(level_lens[3] as f64 / level_lens[2] as f64)
    }

    #[test]
    fn the_increment_is_large_only_if_growth_slows_and_the_paths_to_each_state_have_one_length() {
        assert_eq!(get_next_increment([0, 300, 400, 500], 0), 40);
        assert_eq!(get_next_increment([0, 100, 300, 900], 0), 2);
        assert_eq!(get_next_increment([0, 300, 400, 500], 1), 8);
        assert_eq!(get_next_increment([0, 300, 400, 500], 1000), 2);
    }
}
