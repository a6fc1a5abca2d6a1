//! Cached digests, with which a leader skips the healthy shards of the table.
//!
//! The digests are computed from the listings that were evaluated, not taken from the CLs. So
//! whenever the CLs show the same digests again, they hold a placement that was found healthy.

use super::census::Answers;
use crate::moulinette::{CopyMetadata, Digests, Shard};
use crate::types::{Key, ServerId};
use alloc::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DigestCache {
    digests: BTreeMap<ServerId, Digests>,
    /// The shards that needed a correction.
    unhealthy: BTreeSet<Shard>,
}

impl DigestCache {
    pub fn new(answers: &Answers) -> Self {
        Self { digests: answers.keys().map(|&it| (it, Digests::default())).collect(), unhealthy: BTreeSet::new() }
    }

    /// A placement is healthy only for the set of CLs that was evaluated.
    pub fn has_same_members(&self, answers: &Answers) -> bool {
        self.digests.keys().eq(answers.keys())
    }

    /// Removes the shards that have to be listed again, and returns them.
    pub fn take_changed_shards(&mut self, answers: &Answers) -> BTreeSet<Shard> {
        let mut changed_shards = core::mem::take(&mut self.unhealthy);
        for (known, answer) in self.digests.values().zip(answers.values()) {
            changed_shards.extend(known.list_differences(&answer.digests));
        }
        self.digests.values_mut().for_each(|digests| digests.remove_shards(|shard| changed_shards.contains(shard)));
        changed_shards
    }

    pub fn record(&mut self, key: &Key, holders: &[(ServerId, CopyMetadata)], is_healthy: bool) {
        self.unhealthy.extend((!is_healthy).then(|| Shard::of(key)));
        for &(holder, copy) in holders {
            self.digests.entry(holder).or_default().toggle(key, copy);
        }
    }

    /// `None` if the next round could skip no shard.
    pub fn finish(mut self) -> Option<Self> {
        self.digests.values_mut().for_each(|digests| digests.remove_shards(|shard| self.unhealthy.contains(shard)));
        self.digests.values().any(|digests| !digests.is_empty()).then_some(self)
    }
}
