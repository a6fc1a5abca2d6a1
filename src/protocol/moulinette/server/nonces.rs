//! A CL's nonces. Each kind of task numbers its own, so that a nonce does not depend on how tasks interleave.

use super::{Server, Step};
use crate::moulinette::{Config, Nonce};
use crate::safeguard::Safeguard;
use alloc::vec::Vec;

/// A reply is matched with a nonce only within the sequence of its request.
#[derive(Clone, Copy)]
pub enum Sequence {
    Election,
    /// Censuses, with their orders and the appointments that start them.
    Census,
    Transfer,
    /// Releases, hand-overs, announcements and scrubs, which ask peers to confirm something.
    Confirmation,
}

/// How many nonces of each sequence a CL has used since it started.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NonceCounts {
    Separate([u64; 4]),
    /// As in traces and recordings of format 1.
    Shared(u64),
}

impl NonceCounts {
    pub fn new(config: &Config) -> Self {
        if config.has(Safeguard::OrdersOnce) { Self::Separate([0; 4]) } else { Self::Shared(0) }
    }
}

/// Numbers `nonces` from 0, in order, and returns how many distinct ones there are.
fn renumber_nonces(nonces: Vec<&mut Nonce>) -> u64 {
    let mut counts = Vec::from_iter(nonces.iter().map(|nonce| nonce.count));
    counts.sort_unstable();
    counts.dedup();
    nonces.into_iter().for_each(|nonce| nonce.count = counts.partition_point(|&count| count < nonce.count) as u64);
    counts.len() as u64
}

impl Server {
    /// Numbers its open nonces from 0 again, in order, so that a model of endless rounds has
    /// finitely many states. Other CLs keep a nonce only to recognize duplicates, so this changes nothing
    /// provided that no message is in flight, and that all CLs are renumbered together.
    pub fn renumber(&mut self) {
        // A scrub's peers compare its nonces for as long as it lasts, and a CL scrubs once for each start.
        if self.scrub.is_some() {
            return;
        }
        self.last_executed.clear();
        let census = self.leader.iter_mut().flat_map(|leader| &mut leader.census).map(|census| &mut census.nonce);
        let releases = self.releases.values_mut().map(|release| &mut release.nonce);
        let sequences: [Vec<_>; 4] = [
            self.election.iter_mut().collect(),
            census.collect(),
            self.transfers.values_mut().map(|transfer| &mut transfer.nonce).collect(),
            releases.chain(self.hand_over.iter_mut().map(|hand_over| &mut hand_over.nonce)).collect(),
        ];
        match &mut self.nonce_counts {
            NonceCounts::Separate(counts) => *counts = sequences.map(renumber_nonces),
            NonceCounts::Shared(count) => *count = renumber_nonces(sequences.into_iter().flatten().collect()),
        }
    }
}

impl Step<'_> {
    /// The nonce that [`Self::take_nonce`] will return next.
    pub(super) fn peek_nonce(&self, sequence: Sequence) -> Nonce {
        let Server { id, store, nonce_counts, .. } = &*self.server;
        let count = match nonce_counts {
            NonceCounts::Separate(counts) => counts[sequence as usize],
            NonceCounts::Shared(count) => *count,
        };
        Nonce { incarnation: store.incarnations().of(*id), boot: store.boots(), count }
    }

    pub(super) fn take_nonce(&mut self, sequence: Sequence) -> Nonce {
        let nonce = self.peek_nonce(sequence);
        match &mut self.server.nonce_counts {
            NonceCounts::Separate(counts) => counts[sequence as usize] += 1,
            NonceCounts::Shared(count) => *count += 1,
        }
        nonce
    }
}
