//! Looks up the successors of a batch. One thread takes all those of a shard, in the order of their
//! chunks, so the first of equal successors is the same for any number of threads.

use super::chunk::{Bucket, Candidate, Chunk};
use super::tree::{Link, UNEXPLORED};
use super::visited::Shard;
use crate::storage::parallel::for_each_mut;
use crate::storage::store::StateId;
use std::io;

/// The prefetch distance, in candidates.
const LOOKAHEAD: usize = 16;

/// Where the results for one chunk's candidates go.
struct Output<'a> {
    new_states: &'a mut Vec<(Link, u32)>,
    edges: &'a mut [(u32, StateId)],
    children: &'a [(Link, u32)],
    first_child_id: usize,
}

struct ShardJob<'a> {
    shard: &'a mut Shard,
    inputs: Vec<&'a [Candidate]>,
    outputs: Vec<Output<'a>>,
    result: io::Result<()>,
}

fn group_by_shard<'a, State>(shards: &'a mut [Shard], chunks: &'a mut [Chunk<State>]) -> Vec<ShardJob<'a>> {
    let create_job = |shard| ShardJob { shard, inputs: Vec::new(), outputs: Vec::new(), result: Ok(()) };
    let mut jobs = Vec::from_iter(shards.iter_mut().map(create_job));
    for Chunk { buckets, children, first_child_id, .. } in chunks {
        for (job, bucket) in jobs.iter_mut().zip(buckets).filter(|(_, bucket)| !bucket.candidates.is_empty()) {
            job.inputs.push(&bucket.candidates);
            job.outputs.push(Output {
                new_states: &mut bucket.new_states,
                edges: &mut bucket.edges,
                children,
                first_child_id: *first_child_id,
            });
        }
    }
    jobs
}

impl ShardJob<'_> {
    #[inline(always)]
    fn probe_candidates(&mut self, mut probe: impl FnMut(&mut Shard, &mut Output, usize, Candidate) -> io::Result<()>) {
        let mut upcoming = self.inputs.iter().copied().flatten();
        upcoming.by_ref().take(LOOKAHEAD).for_each(|candidate| self.shard.prefetch(candidate.fingerprint));
        self.result = self.inputs.iter().zip(&mut self.outputs).try_for_each(|(candidates, output)| {
            candidates.iter().enumerate().try_for_each(|(index, &candidate)| {
                if let Some(later) = upcoming.next() {
                    self.shard.prefetch(later.fingerprint);
                }
                probe(self.shard, output, index, candidate)
            })
        });
    }
}

fn insert_shard_candidates(job: &mut ShardJob) {
    job.probe_candidates(|shard, output, _, candidate| {
        if shard.insert(candidate.fingerprint)? {
            output.new_states.push((candidate.link, candidate.tag));
        }
        Ok(())
    });
}

fn resolve_shard_edges(job: &mut ShardJob) {
    job.probe_candidates(|shard, output, index, candidate| {
        let id = shard.get_id_mut(candidate.fingerprint);
        if *id == UNEXPLORED.0
            && let Ok(offset) = output.children.binary_search_by_key(&{ candidate.link }, |&(link, _)| link)
        {
            *id = (output.first_child_id + offset) as u32;
        }
        output.edges[index].1 = StateId(*id);
        Ok(())
    });
}

fn collect_children(buckets: &[Bucket], children: &mut Vec<(Link, u32)>) {
    buckets.iter().for_each(|bucket| children.extend(&bucket.new_states));
    children.sort_unstable_by_key(|&(link, _)| link);
}

/// Inserts the candidates, and leaves the new ones in each chunk's `children`.
pub fn insert_candidates<State: Send>(
    shards: &mut [Shard],
    chunks: &mut [Chunk<State>],
    thread_count: usize,
) -> io::Result<()> {
    let mut jobs = group_by_shard(shards, chunks);
    for_each_mut(&mut jobs, thread_count, &insert_shard_candidates);
    jobs.into_iter().try_for_each(|job| job.result)?;
    for_each_mut(chunks, thread_count, &|chunk| collect_children(&chunk.buckets, &mut chunk.children));
    Ok(())
}

/// Once the `children` have ids, stores them in the visited set and fills in each chunk's `targets`.
pub fn resolve_edges<State: Send>(shards: &mut [Shard], chunks: &mut [Chunk<State>], thread_count: usize) {
    for_each_mut(&mut group_by_shard(shards, chunks), thread_count, &resolve_shard_edges);
    for_each_mut(chunks, thread_count, &|chunk| {
        for &(index, id) in chunk.buckets.iter().flat_map(|bucket| &bucket.edges) {
            chunk.targets[index as usize] = id;
        }
        for &(index, earlier_index) in &chunk.repeated_edges {
            chunk.targets[index as usize] = chunk.targets[earlier_index as usize];
        }
    });
}
