//! Tarjan's algorithm for strongly connected components, with an explicit stack.

use crate::limits::Limit;
use crate::limits::monitor::Poller;
use fixedbitset::FixedBitSet;

struct Frame {
    node: u32,
    next_edge: u32,
    /// The lowest rank that this node is known to reach.
    low: u32,
}

/// Passes each component of the graph on nodes `0..len` to `emit`. Edges to other nodes are ignored.
///
/// Roots are tried in descending order. In breadth-first order most edges point forward, so most nodes then find
/// all their successors finished, in a bitmap that fits the CPU cache.
pub fn for_each_component<'a>(
    len: usize,
    targets: impl Fn(u32) -> &'a [u32],
    poller: &Poller,
    mut emit: impl FnMut(&[u32]) -> Result<(), Limit>,
) -> Result<(), Limit> {
    let mut done = FixedBitSet::with_capacity(len);
    // A node's one-based index in `open`, or zero before its visit.
    let mut rank = vec![0u32; len];
    let mut open = Vec::new();
    let mut frames = Vec::<Frame>::new();
    for root in (0..len as u32).rev() {
        let mut entering = (!done[root as usize]).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                poller.tick()?;
                open.push(node);
                rank[node as usize] = open.len() as u32;
                frames.push(Frame { node, next_edge: 0, low: open.len() as u32 });
            }
            let Some(frame) = frames.last_mut() else { break };
            for &target in &targets(frame.node)[frame.next_edge as usize..] {
                frame.next_edge += 1;
                if target as usize >= len || done[target as usize] {
                    continue;
                }
                if rank[target as usize] == 0 {
                    entering = Some(target);
                    break;
                }
                frame.low = frame.low.min(rank[target as usize]);
            }
            if entering.is_some() {
                continue;
            }
            let node = frame.node;
            let low = frame.low;
            frames.pop();
            if low == rank[node as usize] {
                emit(&open[low as usize - 1..])?;
                done.extend(open.drain(low as usize - 1..).map(|member| member as usize));
            } else if let Some(parent) = frames.last_mut() {
                parent.low = parent.low.min(low);
            }
        }
    }
    Ok(())
}
