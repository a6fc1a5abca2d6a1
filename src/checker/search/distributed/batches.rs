//! Batches of states that an exchange delivers to their owner.
//!
//! Archives and caches rely on adjacent states in the queue being similar, and hash partitioning scatters them
//! further at every level. The owner therefore sorts received states before storing them.

use crate::space::translation::Translation;
use crate::storage::layout::{Layout, with_constant_width};
use serde::{Deserialize, Serialize};

/// The maximum number of states sorted together. Smaller fragments compress worse.
const FRAGMENT_LEN: usize = 1 << 18;

/// States in transit to their owner, in the sender's codes.
#[derive(Serialize, Deserialize)]
pub struct StateBatch {
    pub layout: Layout,
    #[serde(with = "words")]
    pub states: Vec<u64>,
}

/// Serializes words as raw bytes, which is much faster than one at a time.
mod words {
    pub fn serialize<S: serde::Serializer>(words: &[u64], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::cast_slice(words))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<u64>, D::Error> {
        serde::Deserialize::deserialize(from).map(|bytes: &[u8]| bytemuck::pod_collect_to_vec(bytes))
    }
}

/// The unit of sorting work: the same fraction of every batch.
#[derive(Clone, Copy)]
pub struct Fragment {
    number: usize,
    of: usize,
}

/// The batches received from each process.
pub struct ReceivedBatches(pub Vec<Vec<StateBatch>>);

impl ReceivedBatches {
    pub fn split_into_fragments(&self, threads: usize) -> Vec<Fragment> {
        let states: usize = self.0.iter().flatten().map(|it| it.states.len() / it.layout.words).sum();
        let of = states.div_ceil(FRAGMENT_LEN).next_multiple_of(threads);
        (0..of).map(|number| Fragment { number, of }).collect()
    }

    /// A fragment's states, sorted, in the local codes and layout, or `None` if a code is unknown.
    pub fn unpack(
        &self,
        Fragment { number, of }: Fragment,
        rank: usize,
        translations: &[Translation],
        local: &Layout,
    ) -> Option<Vec<u64>> {
        let mut all = Vec::new();
        let mut some = Vec::new();
        for (from, batches) in self.0.iter().enumerate() {
            for StateBatch { layout, states } in batches {
                let [start, end] = [number, number + 1].map(|it| states.len() / layout.words * it / of * layout.words);
                if from != rank {
                    translations[from].repack(layout, &states[start..end], local, &mut some)?;
                    all.extend(&some);
                } else if layout == local {
                    all.extend(&states[start..end]);
                } else {
                    some.resize(local.words, 0);
                    for state in states[start..end].chunks_exact(layout.words) {
                        local.pack(layout.unpack(state), &mut some).ok()?;
                        all.extend(&some);
                    }
                }
            }
        }
        Some(sort_states(&all, local.words))
    }
}

/// Sorts by the first word, which holds the widest fields.
fn sort_states(states: &[u64], words: usize) -> Vec<u64> {
    let mut order = Vec::from_iter(states.iter().copied().zip(0usize..).step_by(words));
    order.sort_unstable_by_key(|&(first, _)| first);
    let mut sorted = Vec::with_capacity(states.len());
    with_constant_width!(words, |words| for &(_, start) in &order {
        sorted.extend_from_slice(&states[start..][..words]);
    });
    sorted
}
