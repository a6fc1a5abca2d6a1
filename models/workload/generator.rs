//! Generates the requests of simulated users.

use fastrand::Rng;
use rpstar_properties::History;
use rpstar_protocol::{Bound, Key, Operation, Range, Termination, Value, Write, WriteKind};

/// A monitor skips a key with more open requests than this: checking linearizability is exponential in their number.
pub const MAX_OPEN_REQUESTS: usize = 6;
/// The default ratio of requests to new keys in a mixed workload.
pub const REQUESTS_PER_KEY: u32 = 4;
/// The approximate maximum number of keys in a range query of a mixed workload.
const MAX_SCANNED_KEYS: u32 = 50;

/// The key at `position` in the key space: eight hexadecimal digits, so that keys and positions have the same order.
pub fn create_key(position: u32) -> Key {
    let get_digit = |index| b"0123456789abcdef"[(position >> (28 - 4 * index) & 15) as usize];
    std::array::from_fn::<u8, 8, _>(get_digit)[..].into()
}

/// A seeded generator of requests.
pub struct Workload {
    rng: Rng,
    offset: u32,
    /// The number of keys used so far.
    pub key_count: u32,
    write_count: u64,
    has_conditional_writes: bool,
}

impl Workload {
    /// Without `has_conditional_writes`, every insert and update is a put.
    pub fn new(mut rng: Rng, has_conditional_writes: bool) -> Self {
        Self { offset: rng.u32(..), rng, key_count: 0, write_count: 0, has_conditional_writes }
    }

    /// MurmurHash3's finalizer, which is a bijection.
    fn get_position(&self, key_index: u32) -> u32 {
        let mix = |bits: u32, shift: u32, factor| (bits ^ bits >> shift).wrapping_mul(factor);
        mix(mix(mix(key_index.wrapping_add(self.offset), 16, 0x85eb_ca6b), 13, 0xc2b2_ae35), 16, 1)
    }

    /// Every write has a unique value.
    fn generate_write(&mut self, key: Key, create_kind: fn(Value) -> WriteKind) -> Operation {
        self.write_count += 1;
        let create_kind = if self.has_conditional_writes { create_kind } else { WriteKind::Put };
        Operation::Write(Write { key, kind: create_kind(self.write_count.to_string()[..].into()) })
    }

    /// An insert of a new key.
    pub fn generate_insert(&mut self) -> Operation {
        self.key_count += 1;
        self.generate_write(create_key(self.get_position(self.key_count - 1)), WriteKind::Insert)
    }

    /// A get of a key that has been used.
    pub fn generate_get(&mut self) -> Operation {
        let key_index = self.rng.u32(..self.key_count.max(1));
        Operation::Get(create_key(self.get_position(key_index)))
    }

    /// A range around the position `center`, with about `key_count` keys.
    pub fn create_range(&self, center: u32, key_count: u32) -> Range {
        let radius = (u32::MAX / self.key_count.max(1)).saturating_mul(key_count) / 2;
        let [low, high] =
            [center.saturating_sub(radius), center.saturating_add(radius)].map(create_key).map(Bound::Key);
        Range { low, high }
    }

    /// The next request of a simulation's load phase: of any kind if it `has_faults`, and otherwise an insert.
    pub fn generate_load_operation(&mut self, history: &History, has_faults: bool) -> Operation {
        match has_faults {
            true => self.generate_mixed_operation(|key| history.count_open_requests(key), REQUESTS_PER_KEY),
            false => self.generate_insert(),
        }
    }

    /// A request of any kind. One in `requests_per_key` is for a new key, and most others are for the latest keys, so
    /// that they race.
    pub fn generate_mixed_operation(
        &mut self,
        count_open_requests: impl Fn(&Key) -> usize,
        requests_per_key: u32,
    ) -> Operation {
        let first_index = if self.rng.u8(..4) == 0 { 0 } else { self.key_count.saturating_sub(2) };
        let key_index = self.rng.u32(first_index..self.key_count.max(1));
        let position = self.get_position(key_index);
        let key = create_key(position);
        if self.key_count == 0
            || self.rng.u32(..requests_per_key) == 0
            || count_open_requests(&key) + 1 >= MAX_OPEN_REQUESTS
        {
            return self.generate_insert();
        }
        match self.rng.u8(..12) {
            0..3 => self.generate_write(key, WriteKind::Put),
            3 => self.generate_write(key, WriteKind::Insert),
            4 => self.generate_write(key, WriteKind::Update),
            5 | 6 => Operation::Write(Write { key, kind: WriteKind::Delete }),
            7 | 8 => {
                let key_count = self.rng.u32(1..=MAX_SCANNED_KEYS);
                Operation::Scan(self.create_range(position, key_count), Termination::Deterministic)
            }
            _ => Operation::Get(key),
        }
    }
}
