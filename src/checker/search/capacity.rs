//! Grows the store: more states, wider fields, and spilling to disk at the memory limit.

use super::explored::ExploredSpace;
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::storage::store::{MAX_CAPACITY, SPAN_LEN};
use std::path::PathBuf;

pub struct CapacityManager<'a> {
    pub monitor: &'a LimitMonitor,
    /// The slot sizes at the last layout change.
    pub layout_sizes: Vec<usize>,
    /// The directory to which states may be spilled.
    pub spill: Option<PathBuf>,
    /// Prefer lower memory use to speed, as a distributed search does.
    pub prefers_low_memory: bool,
    /// The error of the last failed attempt to spill or repack the states.
    pub storage_error: Option<std::io::Error>,
}

impl CapacityManager<'_> {
    /// Spills the states to disk if `limit` is the memory limit and they are not spilled yet. Otherwise fails
    /// with `limit`.
    pub fn spill_states(&mut self, explored: &mut ExploredSpace, limit: Limit) -> Result<(), Limit> {
        let directory = self.spill.take_if(|_| matches!(limit, Limit::Memory(_))).ok_or(limit)?;
        if let Err(error) = explored.store.spill(directory) {
            self.storage_error = Some(error);
            return Err(limit);
        }
        self.monitor.exclude_file_pages();
        Ok(())
    }

    /// Grows the table if it is nearly full, and the layout if a code has `overflowed` it.
    pub fn ensure_capacity(&mut self, explored: &mut ExploredSpace, overflowed: bool) -> Result<(), Limit> {
        let store = &explored.store;
        let threads = explored.workers.len();
        let mut capacity = store.capacity();
        // A table that is nearly full grows along with the layout, rather than soon after it.
        let margin = if overflowed { capacity / 16 } else { 0 };
        if store.id_bound() + margin.max(SPAN_LEN * threads) > capacity {
            if capacity == MAX_CAPACITY && !overflowed {
                return Err(Limit::States(store.len() as u64));
            }
            capacity = self.get_next_capacity(explored);
        } else if !overflowed {
            return Ok(());
        }
        self.rebuild(explored, capacity)
    }

    pub fn rebuild(&mut self, explored: &mut ExploredSpace, capacity: usize) -> Result<(), Limit> {
        let sizes = explored.space.slot_sizes();
        let layout = explored.store.layout().refit(&sizes, &self.layout_sizes);
        while let Err(limit) = self.monitor.reserve(explored.store.estimate_rebuild_bytes(&layout, capacity)) {
            self.spill_states(explored, limit)?;
        }
        let is_new = layout != *explored.store.layout();
        self.layout_sizes = sizes;
        if let Err(error) = explored.store.rebuild(layout, capacity, explored.workers.len()) {
            self.storage_error = Some(error);
            explored.mark_states_lost();
            return Err(self.monitor.memory_limit());
        }
        if is_new {
            explored.broadcast_layout();
        }
        Ok(())
    }

    /// The next capacity. Growing rehashes every state, and unused capacity wastes memory, so the increment
    /// follows the frontier's trend, within the memory limit.
    fn get_next_capacity(&self, explored: &ExploredSpace) -> usize {
        let store = &explored.store;
        let depth = explored.depth();
        let width = |depth| explored.level(depth).iter().map(|span| span.len()).sum::<usize>();
        let now = width(depth);
        let before = width(depth.saturating_sub(1));
        let capacity = store.capacity();
        let least = capacity / if self.prefers_low_memory { 16 } else { 4 };
        let more = match capacity {
            ..1_000_000 => 3 * capacity,
            // While the frontier grows, less than half of the states are found.
            1_000_000..2_000_000 if now > before => 3 * capacity,
            _ if now > before + before / 4 => 2 * capacity,
            1_000_000..8_000_000 => capacity,
            _ if now > before && !self.prefers_low_memory => capacity / 2,
            _ => least,
        };
        let preferred = MAX_CAPACITY.min(capacity + more.min(self.monitor.get_remaining_states(capacity)));
        let minimum = MAX_CAPACITY.min(capacity + least);
        let fits = self.monitor.reserve(store.estimate_bytes(preferred) - store.estimate_bytes(capacity)).is_ok();
        if fits { preferred.max(minimum) } else { minimum }
    }
}
