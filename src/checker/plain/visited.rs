//! The visited set: fingerprints in ordered linear-probing tables (Amble and Knuth, 1974).
//!
//! A shard has one writer at a time, so it needs no atomics. Its entries are in descending order, so
//! a probe is short even at a high load, and growth is one sequential copy.

use super::fingerprint::Fingerprint;
use crate::storage::pages::prefetch;
use crate::storage::store::StateId;
use memmap2::MmapMut;
use std::io;

pub const SHARD_COUNT: usize = 32;
const INITIAL_HOME_COUNT: f64 = 128.0;
/// Small steps keep the load high. Shards are staggered, so they do not all grow at once.
const GROWTH_FACTOR: f64 = 1.3;
/// While the table is small, time matters more than memory.
const FAST_GROWTH_BELOW: usize = 1 << 13;
const MAX_LOAD_PERCENT: usize = 88;
/// Slots after the last home slot, since a probe does not wrap around.
const OVERFLOW_SLOTS: usize = 128;
/// Slots that a probe compares without a branch.
const WINDOW: usize = 4;

pub struct Shard {
    slots: MmapMut,
    /// The id of each slot's state. Empty unless the search records edges.
    ids: Vec<u32>,
    home_count: usize,
    len: usize,
}

#[inline]
pub fn get_shard_index(fingerprint: Fingerprint) -> usize {
    fingerprint.bits() as usize % SHARD_COUNT
}

pub fn create_shards(has_ids: bool) -> io::Result<Vec<Shard>> {
    let stagger = |index| GROWTH_FACTOR.powf(index as f64 / SHARD_COUNT as f64);
    (0..SHARD_COUNT).map(|index| Shard::new((INITIAL_HOME_COUNT * stagger(index)) as usize, has_ids)).collect()
}

impl Shard {
    fn new(home_count: usize, has_ids: bool) -> io::Result<Self> {
        let slot_count = home_count + OVERFLOW_SLOTS + WINDOW;
        let slots = MmapMut::map_anon(slot_count * size_of::<u128>())?;
        // Random probes miss the TLB on small pages. The call is advisory, so its failure is ignored.
        #[cfg(target_os = "linux")]
        let _ = slots.advise(memmap2::Advice::HugePage);
        Ok(Self { slots, ids: vec![0; if has_ids { slot_count } else { 0 }], home_count, len: 0 })
    }

    #[inline]
    fn slots(&self) -> &[u128] {
        bytemuck::cast_slice(&self.slots)
    }

    #[inline]
    fn get_home(&self, bits: u128) -> usize {
        (((!bits >> 64) * self.home_count as u128) >> 64) as usize
    }

    #[inline]
    pub fn prefetch(&self, fingerprint: Fingerprint) {
        let home = self.get_home(fingerprint.bits());
        let slot = self.slots.as_ptr().cast::<u128>().wrapping_add(home);
        prefetch(slot);
        prefetch(slot.wrapping_add(WINDOW));
        if !self.ids.is_empty() {
            prefetch(self.ids.as_ptr().wrapping_add(home + 1));
        }
    }

    /// The slot that holds `bits`, or at which it belongs.
    #[inline]
    fn find_slot(&self, bits: u128) -> usize {
        let slots = self.slots();
        let mut index = self.get_home(bits);
        loop {
            // Entries after an empty slot have a later home, and are therefore smaller.
            let greater_count = slots[index..index + WINDOW].iter().filter(|&&slot| slot > bits).count();
            index += greater_count;
            if greater_count < WINDOW {
                return index;
            }
        }
    }

    /// Returns whether `fingerprint` is new.
    #[inline]
    pub fn insert(&mut self, fingerprint: Fingerprint) -> io::Result<bool> {
        let index = self.find_slot(fingerprint.bits());
        if self.slots()[index] == fingerprint.bits() {
            return Ok(false);
        }
        let slots: &mut [u128] = bytemuck::cast_slice_mut(&mut self.slots);
        let mut end = index;
        let mut carried = std::mem::replace(&mut slots[index], fingerprint.bits());
        while carried != 0 {
            end += 1;
            carried = std::mem::replace(&mut slots[end], carried);
        }
        if !self.ids.is_empty() {
            self.ids[index..=end].iter_mut().fold(0, |carried, id| std::mem::replace(id, carried));
        }
        self.len += 1;
        while self.len * 100 > self.home_count * MAX_LOAD_PERCENT
            || self.slots()[self.home_count + OVERFLOW_SLOTS - 1] != 0
        {
            self.grow()?;
        }
        Ok(true)
    }

    /// The id of an inserted state, which is zero until it is assigned.
    #[inline]
    pub fn get_id_mut(&mut self, fingerprint: Fingerprint) -> &mut u32 {
        let index = self.find_slot(fingerprint.bits());
        &mut self.ids[index]
    }

    pub fn find_id(&self, fingerprint: Fingerprint) -> Option<StateId> {
        let index = self.find_slot(fingerprint.bits());
        (self.slots()[index] == fingerprint.bits()).then(|| StateId(self.ids[index]))
    }

    pub fn list_fingerprints(&self) -> impl Iterator<Item = u128> {
        self.slots().iter().copied().filter(|&bits| bits != 0)
    }

    #[cold]
    fn grow(&mut self) -> io::Result<()> {
        let factor = GROWTH_FACTOR.powi(if self.home_count < FAST_GROWTH_BELOW { 4 } else { 1 });
        let mut grown = Self::new((self.home_count as f64 * factor) as usize, !self.ids.is_empty())?;
        let mut next_free = 0;
        for (old_index, &bits) in self.slots().iter().enumerate() {
            // An empty slot is copied to `next_free`, and then overwritten: that avoids a branch.
            let is_used = bits != 0;
            let index = next_free.max(grown.get_home(bits) * usize::from(is_used));
            bytemuck::cast_slice_mut(&mut grown.slots)[index] = bits;
            if let Some(&id) = self.ids.get(old_index) {
                grown.ids[index] = id;
            }
            next_free = index + usize::from(is_used);
        }
        *self = Self { len: self.len, ..grown };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_and_ids_survive_growth() {
        let fingerprint = |number: u32| Fingerprint::of(&number);
        let mut shard = create_shards(true).unwrap().swap_remove(0);
        for number in 1..=50_000 {
            assert!(shard.insert(fingerprint(number)).unwrap());
            assert_eq!(std::mem::replace(shard.get_id_mut(fingerprint(number)), number), 0);
            assert!(!shard.insert(fingerprint(number.div_ceil(2))).unwrap());
        }
        assert!((1..=50_000).all(|number| shard.find_id(fingerprint(number)) == Some(StateId(number))));
        assert!((50_001..60_000).all(|number| shard.find_id(fingerprint(number)).is_none()));
    }
}
