//! A priority queue of events in virtual time.

use crate::workload::VirtualTime;
use slab::Slab;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Numbers events in order of insertion, which breaks ties among those that are due at the same time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId(u64);

/// The events are stored outside the heap, so that sifting moves only small keys.
pub struct EventQueue<T> {
    now: VirtualTime,
    last_id: EventId,
    heap: BinaryHeap<Reverse<(VirtualTime, EventId, usize)>>,
    events: Slab<T>,
}

impl<T> EventQueue<T> {
    pub fn new() -> Self {
        Self { now: VirtualTime::ZERO, last_id: EventId::default(), heap: BinaryHeap::new(), events: Slab::new() }
    }

    pub fn now(&self) -> VirtualTime {
        self.now
    }

    pub fn schedule_event(&mut self, delay: VirtualTime, event: T) -> EventId {
        self.last_id.0 += 1;
        self.heap.push(Reverse((self.now + delay, self.last_id, self.events.insert(event))));
        self.last_id
    }

    /// Advances the time to the next event, or to `deadline` if that is earlier.
    pub fn pop_event(&mut self, deadline: VirtualTime) -> Option<(EventId, T)> {
        if self.heap.peek().is_none_or(|&Reverse((due, ..))| due > deadline) {
            self.now = self.now.max(deadline);
            return None;
        }
        let Reverse((due, id, slot)) = self.heap.pop()?;
        self.now = due;
        Some((id, self.events.remove(slot)))
    }
}
